// Reads one stream from the state that a view or a transaction sees.

import { field, type LoggedEvent, limits, upcaster, validateNow } from "@foldwork/events";
import type { View } from "@foldwork/machines";
import type { Query, Rows } from "@foldwork/projections";
import { matcher } from "../log/filter.ts";
import { feedFilter, storeFilter } from "./filter.ts";

const streamOptions = feedFilter
  .pick({ stream: true, types: true })
  .required({ stream: true })
  .extend({ after: field.seq.default(0) });

const eventsPerPage = 128;

/**
 * Creates the `events` method of a view or a `tx`. Each page is a separate read, so the caller's
 * loop body may use the view or the `tx` too.
 */
export function streamReader(query: Query): View["events"] {
  async function* events(given: unknown): AsyncGenerator<LoggedEvent, void> {
    const options = validateNow(streamOptions, given, "events");
    const lift = upcaster((event) => event, options.types);
    let { after } = options;
    // Stop at the head as of the first page. Otherwise a loop that appends events might never end.
    let through: number | undefined;
    const nextPage = async (rows: Rows): Promise<{ page: LoggedEvent[]; reached: number }> => {
      through ??= rows.source.head;
      const matches = matcher(storeFilter(rows, options));
      const page: LoggedEvent[] = [];
      let bytes = 0;
      const visible = rows.root ? undefined : rows.scope;
      for await (const event of rows.source.stream(rows.scope, options.stream, after, visible)) {
        if (event.seq > through) break;
        if (!matches(event)) continue;
        bytes += JSON.stringify(event.data).length;
        if (page.push(event) === eventsPerPage || bytes >= limits.pageBytes)
          return { page, reached: event.seq };
      }
      return { page, reached: through };
    };
    while (through === undefined || after < through) {
      const { page, reached } = await query(nextPage);
      for (const event of page) yield lift(event);
      after = reached;
    }
  }
  // The filter lets through only the types that it names, which the compiler cannot follow.
  return events as View["events"];
}
