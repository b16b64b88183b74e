// Schemas and helpers shared by the queries of every built-in module.

import { type Awaitable, type Frozen, field, type LoggedEvent } from "@foldwork/events";
import type { Positioned, ReachOptions } from "@foldwork/projections";
import {
  type AnyProjection,
  collect,
  groupRealms,
  type Key,
  merge,
  type Page,
  type PageOptions,
  Pager,
  type Projection,
  type RowFault,
  type Rows,
  reachOf,
  type Scan,
  scanRealms,
  scopeShape,
  type Tuple,
  text,
  titled,
  where,
  whole,
} from "@foldwork/projections";
import { z } from "zod";

/** The options of every built-in list query. */
export interface ListOptions extends PageOptions, ReachOptions {
  /** Skip unreadable rows and report them in `faults`, instead of throwing. */
  readonly skipFaults?: boolean;
}

export const listOptions = z.strictObject({
  ...field.page,
  ...field.reach,
  skipFaults: z.boolean().optional().describe("skip unreadable rows, and report them"),
});

/** The options of a list that can be read in reverse order. */
export interface OrderOptions {
  readonly order?: "asc" | "desc";
}

export const order = z.enum(["asc", "desc"]).optional().describe("the sort order");

/** A filter on one status or several. */
export function statusFilter<const Status extends string>(
  statuses: readonly [Status, ...Status[]],
): z.ZodType<Status[]> {
  return field.oneOrMany(z.enum(statuses)).describe("only these");
}

export const faultSchema: z.ZodType<RowFault> = z.object({
  key: z.unknown(),
  message: text,
  code: z.literal("projection_failed").optional(),
});

export function pageOf<Row>(row: z.ZodType<Row>): z.ZodType<Page<Row>> {
  return titled("Page", {
    rows: z.array(row),
    next: text.optional(),
    seq: whole.optional(),
    faults: z.array(faultSchema).optional(),
  });
}

export function countsOf<Status extends string>(
  statuses: readonly [Status, ...Status[]],
): z.ZodType<Record<Status, number>> {
  return z.record(z.enum(statuses), whole);
}

export const loggedEventSchema: z.ZodType<LoggedEvent> = titled("LoggedEvent", {
  seq: whole,
  at: text,
  ...scopeShape,
  stream: text,
  type: text,
  version: whole,
  data: field.storedJson,
  actor: text.optional(),
  meta: field.storedJson.optional(),
  imported: z.literal(true).optional(),

  cause: whole.optional(),
  transactionEnd: whole,
});

export const historySchema: z.ZodType<Page<LoggedEvent>> = pageOf(loggedEventSchema);

/** Merges some ranges of one index, and returns a page of the rows that `keep` accepts. */
export function listRows<Row, Indexes, K extends Key>(
  rows: Rows,
  projection: Projection<Row, Indexes, K>,
  options: ListOptions & OrderOptions,
  ranges: readonly Scan[],
  keep: (row: Frozen<Row>) => Awaitable<boolean> = () => true,
): Promise<Page<Frozen<Row>>> {
  const descending = options.order === "desc";
  const list = `${projection.name}.${ranges[0]?.index ?? ""}${descending ? ".desc" : ""}`;
  const pager = new Pager(list, options);
  const faults: RowFault[] | undefined = options.skipFaults ? [] : undefined;
  const reach = reachOf(rows, options);
  const scans = ranges.map((range) =>
    scanRealms(rows, projection, { descending, ...range, ...pager.scan, reach, faults }),
  );
  const hits = scans.length === 1 && scans[0] ? scans[0] : merge(scans, descending);
  return pager.take(
    where(hits, ({ row }) => keep(row)),
    ({ row }) => row,
    faults,
  );
}

/** Returns one index range per status, for an index in which the status follows `prefix`. */
export function byStatus(index: string, statuses: readonly string[], ...prefix: Tuple): Scan[] {
  return [...new Set(statuses)].map((status) => ({ index, equals: [...prefix, status] }));
}

/** Which namespaces a count covers. */
export interface CountOptions extends ReachOptions {}

export const countOptions = z.strictObject(field.reach);

/** Whether a query spans several namespaces. Most indexes cannot serve such a query. */
export function isWide({ allNamespaces, allRealms }: ReachOptions): boolean {
  return allNamespaces === true || allRealms === true;
}

/** Counts the rows in each status, from the stored counts of a projection's `status` index. */
export async function countStatuses<Status extends string>(
  rows: Rows,
  projection: AnyProjection,
  statuses: readonly Status[],
  options: CountOptions,
): Promise<Record<Status, number>> {
  const reach = reachOf(rows, options);
  const groups = await collect(groupRealms(rows, projection, { index: "status", reach }));
  const countOf = (status: Status): number => groups.find(({ key }) => key === status)?.count ?? 0;
  return Object.fromEntries(statuses.map((status) => [status, countOf(status)])) as Record<
    Status,
    number
  >;
}

export function historyOf(
  rows: Rows,
  stream: string,
  page: PageOptions,
): Promise<Page<LoggedEvent>> {
  const pager = new Pager("history", page, /^\d{1,15}$/);
  const events = rows.source.stream(rows.scope, stream, Number(pager.after ?? 0));
  async function* hits(): AsyncGenerator<Positioned & { event: LoggedEvent }> {
    for await (const event of events)
      yield { position: String(event.seq), event, bytes: JSON.stringify(event).length };
  }
  return pager.take(hits(), ({ event }) => event);
}
