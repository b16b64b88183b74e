// Reads the page that an address names: once for the past, and through a watch for the present.
import type { View } from "@foldwork/engine";
import type { JSX } from "preact";
import { map, type Observable } from "rxjs";
import { type Address, hrefOf } from "./address.ts";
import { abortable } from "./follow.ts";
import { pages } from "./pages/index.ts";
import type { ViewState } from "./scene.ts";
import { isRefusal, type Server, serverOf } from "./server.ts";

export interface Shown {
  readonly scene: ViewState;
  readonly content: JSX.Element;
}

/** On a busy store, a page changes at most this often. */
const paceMs = 500;

export function reading(address: Address): Observable<Shown> {
  return abortable((signal) => {
    const server = serverOf(address, signal);
    if (address.at !== undefined)
      return read(address, server, server.client.at({ seq: Number(address.at) }));
    let nextAt = 0;
    // A watch compares its values as JSON, so each is wrapped in a function, which always counts as new.
    const paced = async (view: View): Promise<() => Shown> => {
      if (nextAt > performance.now())
        await new Promise((wake) => setTimeout(wake, nextAt - performance.now()));
      const shown = await read(address, server, view);
      return () => {
        nextAt = performance.now() + paceMs;
        return shown;
      };
    };
    return server.client.watch(paced).pipe(map((unwrap) => unwrap()));
  });
}

async function read(address: Address, server: Server, view: View): Promise<Shown> {
  const [caller, present] = await Promise.all([server.client.caller(), server.moment()]);
  let scene: ViewState = { ...present, address, caller, isPast: false };
  try {
    if (address.at !== undefined)
      scene = { ...scene, ...(await server.moment(address.at)), isPast: true };
    const content = await pages.get(address.page ?? "overview")?.({ ...scene, view, server });
    return { scene, content: content ?? <p class="notice">There is no such page.</p> };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    const { realm, namespace, page } = address;
    const content = (
      <p class="notice">
        <span class="error">{error.message}</span>
        <a href={hrefOf({ realm, namespace, page })}>Open this page afresh</a>
      </p>
    );
    return { scene, content };
  }
}
