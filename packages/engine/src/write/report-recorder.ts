import type { EventDefinition, Scope } from "@foldwork/events";
import { nextTurn } from "@foldwork/events";
import { first } from "@foldwork/machines";
import {
  collect,
  definitionOf,
  progressGeneration,
  type Report,
  Reported,
  Rows,
  reportKey,
  reports,
  rowId,
  type Selection,
  stepsOf,
  Trimmed,
} from "@foldwork/projections";
import { z } from "zod";
import { type Deferred, defer } from "../async/defer.ts";
import { liveEntry } from "../projections/registry.ts";
import { Table } from "../projections/table.ts";
import { sourceWith } from "../read/reads.ts";
import { rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import type { Transaction } from "../store/port.ts";
import { writeCheckOf } from "./fence.ts";

/** How many of the newest telemetry reports are kept. */
export interface TelemetryOptions {
  /** The maximum for each generation of a subject; 200 by default. */
  readonly perGeneration?: number;
  /** The maximum for each subject; 50,000 by default. */
  readonly perSubject?: number;
}

export const telemetryOptions = z
  .strictObject({
    perGeneration: z.int().positive().default(200),
    perSubject: z.int().positive().default(50_000),
  })
  .prefault({});

interface QueuedReport extends Deferred<{ stored: boolean }> {
  readonly scope: Scope;
  readonly report: Omit<Report, "at" | "ordinal">;
  admit(transaction: Transaction): void;
}

const maxReportsPerCommit = 1000;

/**
 * Writes queued telemetry reports, many to a commit, and removes the oldest ones beyond the limits.
 */
export class Recorder {
  readonly #runtime: Runtime;
  readonly #bounds: Required<TelemetryOptions>;
  readonly #waiting: QueuedReport[] = [];
  #loop: Promise<void> | undefined;

  constructor(runtime: Runtime, bounds: Required<TelemetryOptions>) {
    this.#runtime = runtime;
    this.#bounds = bounds;
  }

  add(scope: Scope, report: QueuedReport["report"]): Promise<{ stored: boolean }> {
    const waiting: QueuedReport = { ...defer(), scope, report, admit: writeCheckOf(this.#runtime) };
    this.#waiting.push(waiting);
    this.#loop ??= this.#drain();
    return waiting.promise;
  }

  /** Resolves when the queue is empty. */
  async idle(): Promise<void> {
    await this.#loop;
  }

  async #drain(): Promise<void> {
    for (await nextTurn(); this.#waiting.length > 0; await nextTurn()) {
      const taken = this.#waiting.splice(0, maxReportsPerCommit);
      try {
        const stored = await this.#runtime.connection.write((transaction) =>
          this.#write(transaction, taken),
        );
        for (const waiting of taken) waiting.resolve({ stored: stored.has(waiting) });
      } catch (error) {
        for (const waiting of taken) waiting.reject(error);
      }
    }
    this.#loop = undefined;
  }

  async #write(
    transaction: Transaction,
    taken: readonly QueuedReport[],
  ): Promise<Set<QueuedReport>> {
    const stored = new Set<QueuedReport>();
    const admitted = taken.filter((waiting) => admits(waiting, transaction));
    if (admitted.length === 0) return stored;
    const table = await openTable(transaction);
    await table.load(
      admitted.map(({ scope, report }) => ({ id: rowId(scope, reportKey(report)) })),
    );
    const at = this.#runtime.time.of(transaction.state);
    for (const group of bySubject(admitted)) {
      const [
        {
          scope,
          report: { subject },
        },
      ] = group;
      const rows = new Rows(sourceWith(table), { scope, root: false });
      const whole = { index: "subject", equals: [subject] };
      const newest = await first(rows.scan(reports, { ...whole, descending: true, expected: 1 }));
      let ordinal = newest?.row.ordinal ?? 0;
      for (const waiting of group) {
        const { report } = waiting;
        const known = (await rows.get(reports, reportKey(report)))?.sequence ?? null;
        if (known !== null && report.sequence !== null && report.sequence < known) continue;
        const sequence = report.sequence ?? known;
        await fold(table, scope, Reported, [{ ...report, sequence, at, ordinal: ++ordinal }]);
        stored.add(waiting);
      }
      for (const generation of new Set(group.map(({ report }) => report.generation))) {
        if (generation === progressGeneration) continue;
        const range = { index: "generation", equals: [subject, generation] };
        await trim(table, rows, range, this.#bounds.perGeneration);
      }
      await trim(table, rows, whole, this.#bounds.perSubject);
    }
    await table.flush();
    return stored;
  }
}

/** Removes the reports of these subjects. */
export async function dropReports(
  transaction: Transaction,
  subjects: readonly (Scope & { subject: string })[],
): Promise<void> {
  if (subjects.length === 0 || !liveEntry(transaction.state.catalog, reports)) return;
  const table = await openTable(transaction);
  for (const { subject, ...scope } of subjects)
    await trim(
      table,
      new Rows(sourceWith(table), { scope, root: false }),
      { index: "subject", equals: [subject] },
      0,
    );
  await table.flush();
}

/** Removes one batch of a realm's reports, and returns whether there were any. */
export async function dropSomeReports(transaction: Transaction, realm: string): Promise<boolean> {
  if (!liveEntry(transaction.state.catalog, reports)) return false;
  const table = await openTable(transaction);
  const rows = new Rows(sourceWith(table), { scope: { realm, namespace: "default" }, root: false });
  const hits = await collect(
    rows.scan(reports, { reach: "realm", expected: maxReportsPerCommit }),
    maxReportsPerCommit,
  );
  for (const { namespace, row } of hits) await fold(table, { realm, namespace }, Trimmed, [row]);
  await table.flush();
  return hits.length > 0;
}

/** Removes, of one page of all reports, those last written before a time. Returns where the next page begins. */
export async function dropOldReports(
  transaction: Transaction,
  before: string,
  after: string | undefined,
): Promise<string | undefined> {
  if (!liveEntry(transaction.state.catalog, reports)) return undefined;
  const table = await openTable(transaction);
  const rows = new Rows(sourceWith(table), rootAccess);
  const hits = await collect(
    rows.scan(reports, { reach: "store", after, expected: maxReportsPerCommit }),
    maxReportsPerCommit,
  );
  for (const { realm, namespace, row } of hits)
    if (row.at < before) await fold(table, { realm, namespace }, Trimmed, [row]);
  await table.flush();
  return hits.length === maxReportsPerCommit ? hits.at(-1)?.position : undefined;
}

function admits(waiting: QueuedReport, transaction: Transaction): boolean {
  try {
    waiting.admit(transaction);
    return true;
  } catch (error) {
    waiting.reject(error);
    return false;
  }
}

async function openTable(transaction: Transaction): Promise<Table> {
  const { name, version } = reports;
  let entry = liveEntry(transaction.state.catalog, reports);
  if (!entry) {
    entry = await transaction.createTable({ name, version, shadow: false });
    await transaction.setView(name, entry);
  }
  const store = transaction.table(entry);
  return new Table(definitionOf(reports), 0, () => store);
}

function bySubject(all: readonly QueuedReport[]): Iterable<[QueuedReport, ...QueuedReport[]]> {
  const groups = new Map<string, [QueuedReport, ...QueuedReport[]]>();
  for (const waiting of all) {
    const key = rowId(waiting.scope, waiting.report.subject);
    if (!groups.get(key)?.push(waiting)) groups.set(key, [waiting]);
  }
  return groups.values();
}

async function trim(table: Table, rows: Rows, range: Selection, max: number): Promise<void> {
  const excess = (await rows.count(reports, range)) - max;
  if (excess <= 0) return;
  const oldest = await collect(
    rows.scan(reports, { ...range, expected: Math.min(excess, 1000) }),
    excess,
  );
  await fold(
    table,
    rows.scope,
    Trimmed,
    oldest.map(({ row }) => row),
  );
}

async function fold(
  table: Table,
  scope: Scope,
  { type, version }: Pick<EventDefinition, "type" | "version">,
  changed: readonly Report[],
): Promise<void> {
  const steps = changed.flatMap((report) =>
    stepsOf(table.definition, {
      ...scope,
      seq: 0,
      at: report.at,
      stream: "",
      type,
      version,
      data: { ...report },
    }),
  );
  await table.load(steps);
  for (const step of steps) table.apply(step);
}
