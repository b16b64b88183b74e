import type { LoggedEvent, Scope } from "@foldwork/engine";
import type { ComponentChildren, JSX } from "preact";
import { type Address, changed, hrefOf, opened } from "../address.ts";
import { useScene } from "../scene.ts";
import { isSameScope } from "../server.ts";

interface Props {
  readonly to: Address;
  readonly children: ComponentChildren;
  readonly class?: string;
  readonly isCurrent?: boolean;
}

/**
 * A link to another page if `to` names one, and otherwise to this page with `to` applied as
 * changes.
 */
export function Link({ to, isCurrent, ...rest }: Props): JSX.Element {
  const { address } = useScene();
  const href = hrefOf(to.page ? opened(address, to) : changed(address, to));
  return <a href={href} aria-current={isCurrent ? "true" : undefined} {...rest} />;
}

/**
 * A link that opens a row's detail panel. If the row's page is already open, the list keeps its
 * filters and cursor.
 */
export function Open(props: {
  page: string;
  id: string;
  children?: ComponentChildren;
}): JSX.Element {
  const { page, id, children = id } = props;
  const { address } = useScene();
  const isHere = address.page === page;
  return (
    <Link to={isHere ? { id } : { page, id }} isCurrent={isHere && address.id === id}>
      {children}
    </Link>
  );
}

export const pagesOfStreams = new Map([
  ["item", "items"],
  ["run", "runs"],
  ["schedule", "schedules"],
  ["task", "outbox"],
  ["mailbox", "mailboxes"],
  ["consumer", "consumers"],
]);

/**
 * A link to the item, run or other subject of a stream, or else to the stream's events in the log.
 */
export function Stream({ of: { stream, realm, namespace } }: { of: LoggedEvent }): JSX.Element {
  const scope = useScopeOf({ realm, namespace });
  const [, kind = "", id] = /^(\w+)\/(.+)$/s.exec(stream) ?? [];
  const page = pagesOfStreams.get(kind);
  return (
    <Link to={{ ...scope, ...(page ? { page, id } : { page: "log", stream }) }}>{stream}</Link>
  );
}

/** The part of an address that leads to a scope, which is empty for the current one and for the whole store. */
export function useScopeOf({ realm, namespace }: Partial<Scope>): Address {
  const { caller } = useScene();
  return realm === undefined || isSameScope({ realm, namespace }, caller)
    ? {}
    : { realm, namespace };
}
