import { field, type JsonInput } from "@foldwork/events";
import { listRows, order, pageOf } from "@foldwork/machines";
import {
  checkTuple,
  type Page,
  type PageOptions,
  type Report,
  Rows,
  reportKey,
  reportSchema,
  reports,
  type Selection,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { liveEntry } from "../projections/registry.ts";
import { emptyTable, sourceOf, sourceWith } from "../read/reads.ts";
import { engineOperation, type Host } from "../write/host.ts";

/** The input of `telemetry.report`. */
export interface NewReport {
  /** What the report is about: an item's id, a run's id, or any other id. */
  readonly subject: string;
  /** The source of the report, such as an attempt or an execution. */
  readonly generation: string | number;
  /** Reports with the same subject, generation and id share one row. */
  readonly id: string;
  /** Orders the reports that share a row: a lower sequence never overwrites a higher one. */
  readonly sequence?: number;
  readonly payload: JsonInput;
}

interface GenerationOptions {
  readonly generation?: string | number;
}

/**
 * Progress reports. Reports are stored outside the log, so they advance no `seq`, wake no feed, and
 * are not exported.
 */
export interface Telemetry {
  /** Writes one row. `stored` is false if the row already had a higher `sequence`. */
  report(report: NewReport): Promise<{ readonly stored: boolean }>;
  /** Lists a subject's rows, ordered by when each was last written. */
  list(
    subject: string,
    options?: GenerationOptions & PageOptions & { readonly order?: "asc" | "desc" },
  ): Promise<Page<Report>>;
  /** How many rows a subject has. */
  count(subject: string, options?: GenerationOptions): Promise<number>;
}

const generation = z.union([field.id, z.int()]).describe("the attempt or execution that reports");
const countQuery = z.strictObject({ subject: field.id, generation: generation.optional() });

export const telemetryOperations = {
  report: engineOperation({
    name: "telemetry.report",
    kind: "command",
    right: "work",
    exposure: "reportedItem",
    summary: "Write a progress report, outside the log",
    outsideLog: true,
    input: z.strictObject({
      subject: field.id,
      generation,
      id: field.id.describe("reports with the same subject, generation and id share a row"),
      sequence: z
        .number()
        .nullable()
        .default(null)
        .describe("a lower one never overwrites a higher one"),
      payload: field.json.describe("your own JSON"),
    }),
    output: z.object({ stored: z.boolean() }),
    cli: { positionals: ["subject"] },
    run({ recorder, access }, report) {
      // Reports share a commit, so reject one that is too large for its key or an index here,
      // before it can fail the others.
      checkTuple([...reportKey(report), 0], "a report's subject, generation and id together");
      return recorder.add(access.scope, report);
    },
  }),
  list: engineOperation({
    name: "telemetry.list",
    kind: "query",
    right: "read",
    summary: "List a subject's reports, by when each was last written",
    args: ["subject"],
    input: countQuery.extend({ ...field.page, order }),
    output: pageOf(reportSchema),
    run: (host, input) =>
      readReports(host, (rows) =>
        listRows(rows, reports, input, [{ ...rangeOf(input), descending: input.order === "desc" }]),
      ),
  }),
  count: engineOperation({
    name: "telemetry.count",
    kind: "query",
    right: "read",
    summary: "Count a subject's reports",
    args: ["subject"],
    input: countQuery,
    output: whole,
    run: (host, input) => readReports(host, (rows) => rows.count(reports, rangeOf(input))),
  }),
};

export function readReports<T>(
  { runtime, access }: Host,
  answer: (rows: Rows) => Promise<T>,
): Promise<T> {
  return runtime.connection.read((snapshot) => {
    const entry = liveEntry(snapshot.state.catalog, reports);
    const table = entry ? sourceOf(snapshot.table(entry)) : emptyTable;
    return answer(new Rows(sourceWith(table), access));
  });
}

function rangeOf({ subject, generation }: z.output<typeof countQuery>): Selection {
  return generation === undefined
    ? { index: "subject", equals: [subject] }
    : { index: "generation", equals: [subject, generation] };
}
