import type { ComponentChildren, JSX } from "preact";
import { type Address, changed, hrefOf, opened } from "../address.ts";
import { useScene } from "../scene.ts";

interface Props {
  readonly to: Address;
  readonly children: ComponentChildren;
  readonly class?: string;
  readonly isCurrent?: boolean;
}

/** To another page if it names one, and otherwise to this page with these changes. */
export function Link({ to, isCurrent, ...rest }: Props): JSX.Element {
  const { address } = useScene();
  const href = hrefOf(to.page ? opened(address, to) : changed(address, to));
  return <a href={href} aria-current={isCurrent ? "true" : undefined} {...rest} />;
}

/** To one thing's panel. On its own page, the list beside it stays as it is. */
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

const pagesOfStreams = new Map([
  ["item", "items"],
  ["run", "runs"],
  ["schedule", "schedules"],
  ["task", "outbox"],
  ["mailbox", "mailboxes"],
]);

/** To the thing that a stream is about, or else to its events. */
export function Stream({ stream }: { stream: string }): JSX.Element {
  const [, kind = "", id] = /^(\w+)\/(.+)$/s.exec(stream) ?? [];
  const page = pagesOfStreams.get(kind);
  return <Link to={page ? { page, id } : { page: "log", stream }}>{stream}</Link>;
}
