// The layout of a page: a list, and beside it a detail panel for the row that the address names.
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { changed, hrefOf } from "../address.ts";
import { useKeys } from "../keys.ts";
import { type PageContext, useScene } from "../scene.ts";
import { isRefusal } from "../server.ts";
import { Link } from "./links.tsx";

/** Loads the detail panel's content, or a message that says why there is none. */
export async function detailOf(
  context: PageContext,
  detail: (context: PageContext, id: string) => Promise<JSX.Element | undefined>,
): Promise<JSX.Element | undefined> {
  const { id } = context.address;
  if (id === undefined) return undefined;
  const missing = (
    <p class="none">
      There is no “{id}” {context.isPast ? "at this moment" : "here"}.
    </p>
  );
  return detail(context, id).then(
    (content) => content ?? missing,
    (error: unknown) =>
      isRefusal(error) ? <p class="bad">{error.message}</p> : Promise.reject(error),
  );
}

export function Split(props: { detail?: JSX.Element; children: ComponentChildren }): JSX.Element {
  return (
    <div class="split">
      <div class="list">{props.children}</div>
      {props.detail && <Panel>{props.detail}</Panel>}
    </div>
  );
}

/**
 * The detail panel. It takes the focus when it opens, and returns the focus
 * to the list when it closes.
 */
function Panel({ children }: { children: ComponentChildren }): JSX.Element {
  const { address } = useScene();
  const { route } = useLocation();
  const panel = useRef<HTMLElement>(null);
  const opener = useRef<HTMLElement | null>(null);
  useKeys({ Escape: () => route(hrefOf(changed(address, { id: undefined }))) });
  useLayoutEffect(() => {
    const focused = document.querySelector<HTMLElement>(".list :focus");
    if (focused) opener.current = focused;
    panel.current?.focus({ preventScroll: true });
    panel.current?.scrollTo(0, 0);
  }, [address.id]);
  // Restore the focus in the next frame, when the list is back in its place.
  useLayoutEffect(() => () => void requestAnimationFrame(() => opener.current?.focus()), []);
  return (
    <section class="panel" aria-label="Details" tabIndex={-1} ref={panel}>
      <Link class="button close" to={{ id: undefined }}>
        Close
      </Link>
      {children}
    </section>
  );
}
