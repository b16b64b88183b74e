import type { LoggedEvent, Page } from "@foldwork/engine";
import type { ComponentChildren, JSX } from "preact";
import { timeOf } from "../words.ts";
import { Link, useScopeOf } from "./links.tsx";
import { Table } from "./table.tsx";
import { jsonView } from "./values.tsx";

interface Props {
  readonly of: Page<LoggedEvent>;
  readonly cursor: string;
}

/** The events of one stream, oldest first. */
export function History({ of, cursor }: Props): JSX.Element {
  return (
    <div class="events">
      <Table
        of={of}
        cursor={cursor}
        keyOf={({ seq }) => seq}
        columns={{
          Seq: seqView,
          Event: (event) => (
            <details>
              <summary>{typeView(event)}</summary>
              <small>{timeOf(event.at)}</small> <Why of={event}>Why?</Why>
              {jsonView(event.data)}
              {jsonView(event.meta)}
            </details>
          ),
        }}
      />
    </div>
  );
}

export function seqView({ seq, transactionEnd }: LoggedEvent): JSX.Element {
  return <Link to={{ at: String(transactionEnd) }}>{seq}</Link>;
}

export function typeView({ type, actor }: LoggedEvent): JSX.Element {
  return (
    <>
      <span class="type">{type}</span> {actor && <small>by {actor}</small>}
    </>
  );
}

/** A link to an event and its causes, in the log of the event's own scope. */
export function Why({
  of,
  children,
}: {
  of: LoggedEvent;
  children: ComponentChildren;
}): JSX.Element {
  const seq = String(of.seq);
  return <Link to={{ ...useScopeOf(of), page: "log", id: seq, after: seq }}>{children}</Link>;
}
