// Loads the page that the address names, and keeps it up to date.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { type Address, hrefOf } from "./address.ts";
import { Header } from "./header.tsx";
import { pages } from "./pages/index.ts";
import { type Action, ActionDialog, AskContext } from "./parts/action.tsx";
import { usePolled } from "./polling.ts";
import { SceneContext, type ViewState } from "./scene.ts";
import { detailsOf, isRefusal, serverOf } from "./server.ts";
import { SignIn } from "./sign-in.tsx";
import { TimeBar } from "./time-bar.tsx";

/** A server that has not answered within this time is shown as disconnected. */
const statusTimeoutMs = 4000;
/**
 * How often a live page reloads even without new events, since time alone can make an item ready or
 * expire a lease.
 */
const refreshMs = 5000;

interface Shown {
  readonly scene: ViewState;
  readonly content: JSX.Element;
}

async function show(address: Address, signal: AbortSignal): Promise<Shown> {
  const server = serverOf(address, signal);
  const [status, caller] = await Promise.all([server.status(), server.client.caller()]);
  const present = { seq: status.head, now: status.now, address, caller, isPast: false };
  let scene: ViewState = present;
  try {
    const isPast = address.at !== undefined;
    if (isPast) scene = { ...present, ...(await server.moment(Number(address.at))), isPast };
    const view = isPast ? server.client.at({ seq: Number(address.at) }) : server.client;
    const page = pages.get(address.page ?? "overview");
    const content = await page?.({ ...scene, view, server, status });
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

export function Shell(): JSX.Element {
  const { query, url } = useLocation();
  const address: Address = Object.fromEntries(Object.entries(query).filter(([, value]) => value));
  const [action, ask] = useState<Action>();
  const [actionsDone, setActionsDone] = useState(0);
  const every = (ms: number): number => Math.floor(performance.now() / ms);
  const heartbeat = usePolled(
    (signal) =>
      serverOf(address, AbortSignal.any([signal, AbortSignal.timeout(statusTimeoutMs)])).status(),
    JSON.stringify([address.realm, address.namespace]),
    () => every(1000),
  );
  const isConnected = !heartbeat.error || isRefusal(heartbeat.error);
  const shown = usePolled(
    (signal) => show(address, signal),
    `${url} ${actionsDone} ${isConnected}`,
    () => address.at ?? `${heartbeat.value?.head} ${every(refreshMs)}`,
  );
  const { scene, content } = shown.value ?? {};
  const page = scene?.address.page ?? "overview";
  useEffect(() => {
    document.title = `${scene?.address.id ?? page} · Foldwork`;
  }, [page, scene?.address.id]);
  // Close the action's dialog on navigation, since the action belongs to the view that offered it.
  useEffect(() => ask(undefined), [url]);

  if (detailsOf(heartbeat.error)?.unauthorized) return <SignIn />;
  const errorMessage = isConnected
    ? shown.error?.message
    : "The server does not answer. Trying again.";
  return (
    <div class="shell">
      <header class={scene?.isPast ? "top past" : "top"}>
        <Header address={scene?.address ?? address} caller={scene?.caller} />
        {scene && (
          <TimeBar
            scene={scene}
            wanted={address}
            present={heartbeat.value}
            link={isConnected ? (shown.error ? "stale" : "live") : "lost"}
          />
        )}
        {errorMessage && (
          <p class="banner" role="alert">
            {errorMessage}
          </p>
        )}
      </header>
      <main key={page} aria-label={page} aria-busy={!shown.isCurrent}>
        <SceneContext.Provider value={scene}>
          <AskContext.Provider value={ask}>
            {content ?? <p class="notice">Loading…</p>}
          </AskContext.Provider>
        </SceneContext.Provider>
      </main>
      {action && (
        <ActionDialog
          action={action}
          onClose={() => ask(undefined)}
          onDone={() => setActionsDone((done) => done + 1)}
        />
      )}
    </div>
  );
}
