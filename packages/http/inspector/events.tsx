import type { LoggedEvent } from "@foldwork/engine";
import type { JSX } from "preact";
import { timeOf } from "./words.ts";

interface Props {
  readonly events: readonly LoggedEvent[];
  /** Without it, the events are all of one stream, which is not shown. */
  onSelect?(id: string): void;
  onTravel(seq: number): void;
}

/** The newest first. */
export function Events({ events, onSelect, onTravel }: Props): JSX.Element {
  if (events.length === 0) return <p class="none">No recent events.</p>;
  return (
    <table class="events">
      <tbody>
        {events.toReversed().map(({ seq, at, type, stream, data, transactionEnd }) => (
          <tr key={seq}>
            <td class="seq">
              <button
                type="button"
                class="link"
                title="Go to this moment"
                onClick={() => onTravel(transactionEnd)}
              >
                {seq}
              </button>
            </td>
            <td class="time">{timeOf(at)}</td>
            <td class="type">{type}</td>
            {onSelect && (
              <td class="stream">
                {stream.startsWith("item/") ? (
                  <button type="button" class="link" onClick={() => onSelect(stream.slice(5))}>
                    {stream}
                  </button>
                ) : (
                  stream
                )}
              </td>
            )}
            <td class="data" title={JSON.stringify(data).slice(0, 1000)}>
              {onSelect && JSON.stringify(data).slice(0, 200)}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
