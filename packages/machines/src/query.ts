// What the queries of every built-in module share.
import { field, type LoggedEvent, type Schema, validateNow } from "@foldwork/events";
import { type Page, type PageOptions, Pager, type Query, type Rows } from "@foldwork/projections";
import { z } from "zod";

/** What every built-in list takes. */
export interface ListOptions extends PageOptions {
  /** Every namespace of this realm. */
  readonly allNamespaces?: boolean;
  /** Pass over unreadable rows and report them in `faults`, instead of throwing. */
  readonly skipFaults?: boolean;
}

export const listOptions = z.strictObject({
  ...field.page,
  allNamespaces: field.reach.allNamespaces,
  skipFaults: z.boolean().optional(),
});

/** Checks a query's input, then reads from one state. */
export async function ask<Valid, Result>(
  query: Query,
  name: string,
  schema: Schema<unknown, Valid>,
  input: unknown,
  read: (rows: Rows, input: Valid) => Promise<Result>,
): Promise<Result> {
  const valid = validateNow(schema, input, name);
  return query((rows) => read(rows, valid));
}

export function historyOf(
  rows: Rows,
  stream: string,
  page: PageOptions,
): Promise<Page<LoggedEvent>> {
  const pager = new Pager("history", page, /^\d{1,15}$/);
  const events = rows.source.stream(rows.scope, stream, Number(pager.after ?? 0));
  async function* hits(): AsyncGenerator<{ position: string; event: LoggedEvent }> {
    for await (const event of events) yield { position: String(event.seq), event };
  }
  return pager.take(hits(), ({ event }) => event);
}
