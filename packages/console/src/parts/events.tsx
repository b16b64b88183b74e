import type { LoggedEvent, Page } from "@foldwork/engine";
import type { JSX } from "preact";
import { timeOf } from "../words.ts";
import { Link, Stream } from "./links.tsx";
import { Table } from "./table.tsx";
import { jsonView } from "./values.tsx";

interface Props {
  readonly of: Page<LoggedEvent>;
  readonly cursor: string;
  /** Set if the events are all from one stream, which hides the Stream column. */
  readonly isHistory?: boolean;
}

export function Events({ of, cursor, isHistory }: Props): JSX.Element {
  return (
    <div class="events">
      <Table
        of={of}
        cursor={cursor}
        keyOf={({ seq }) => seq}
        none="No events match."
        columns={{
          Seq: ({ seq, transactionEnd }) => <Link to={{ at: String(transactionEnd) }}>{seq}</Link>,
          ...(!isHistory && { Stream: ({ stream }: LoggedEvent) => <Stream stream={stream} /> }),
          Event: ({ type, data, meta, actor, at }) => (
            <details>
              <summary>
                <span class="type">{type}</span> {actor && <small>by {actor}</small>}
              </summary>
              <small>{timeOf(at)}</small>
              {jsonView(data)}
              {jsonView(meta)}
            </details>
          ),
          Time: ({ at }) => timeOf(at),
        }}
      />
    </div>
  );
}
