// Folds projections with the new code, and compares them with the tables that are in use.

import { formatPath, messageOf, propertyOf, quote, validateNow } from "@foldwork/events";
import type { Definition, Mutable } from "@foldwork/projections";
import { isBuiltInName, parseRow, unreadable } from "@foldwork/projections";
import { provenanceOf } from "../../projections/fingerprints.ts";
import { isLiveProjection } from "../../projections/registry.ts";
import type { Halt } from "../../projections/replay.ts";
import { replay } from "../../projections/replay.ts";
import { scratchTable } from "../../projections/table.ts";
import { pagesOf } from "../../projections/target-mismatches.ts";
import type { Runtime } from "../../runtime.ts";
import type { CatalogEntry } from "../../store/checkpoint-tracker.ts";
import type {
  Connection,
  Scratch,
  State,
  StoreSnapshot,
  StubbedLog,
  TableReader,
} from "../../store/port.ts";
import { fieldDifferences, placeOf, unequalRows } from "../compare.ts";
import { maxExamples } from "../misfits.ts";
import type { Comparison } from "../scratch-fold.ts";
import { compareWithLog, ScratchFold } from "../scratch-fold.ts";
import type { ProjectionChange, RehearsalReport, RowSample } from "./report.ts";
import { counted, ProblemList } from "./report.ts";
import { tryTypedTable } from "./typed-table.ts";

type Outcome = Pick<RehearsalReport, "seq" | "projections" | "problems">;

/** A sample, with what is needed to find its event. */
interface Traced {
  readonly sample: Mutable<RowSample>;
  readonly id: string;
  readonly path: readonly string[];
}

export async function rehearseProjections(
  runtime: Runtime,
  definitions: readonly Definition[],
  onPage: (seq: number) => void,
): Promise<Outcome> {
  const { traced, ...outcome } = await compareWithLog(
    runtime.connection,
    (scratch) => new RowRehearsal(runtime, definitions, scratch, onPage),
  );
  for (const [definition, samples] of traced)
    await findFirstEvents(runtime.connection, definition, samples, outcome.seq, () => onPage(0));
  return outcome;
}

/** The table that serves a projection now, whatever its version. One that was built ahead of its deploy does not. */
function tableInUse(state: State, { name }: Definition): CatalogEntry | undefined {
  const isAhead = (entry: CatalogEntry): number =>
    Number(provenanceOf(state, entry)?.isAhead ?? false);
  return state.catalog
    .filter((entry) => entry.name === name && isLiveProjection(entry))
    .sort(
      (a, b) => isAhead(a) - isAhead(b) || b.checkpoint - a.checkpoint || b.version - a.version,
    )[0];
}

class RowRehearsal implements Comparison<Outcome & { traced: Map<Definition, Traced[]> }> {
  readonly #runtime: Runtime;
  readonly #definitions: readonly Definition[];
  readonly #scratch: Scratch;
  readonly #fold: ScratchFold;
  readonly #problems = new ProblemList();
  /** The last event at which each projection failed, since one event may fail at several keys. */
  readonly #lastFailed = new Map<Definition, number>();

  constructor(
    runtime: Runtime,
    definitions: readonly Definition[],
    scratch: Scratch,
    onPage: (seq: number) => void,
  ) {
    this.#runtime = runtime;
    this.#definitions = definitions;
    this.#scratch = scratch;
    this.#fold = new ScratchFold(scratch, { onPage, onHalt: (halt) => this.#noteHalt(halt) });
  }

  advance(log: StubbedLog, state: State): Promise<void> {
    const goalOf = (definition: Definition): number =>
      Math.min(state.head, tableInUse(state, definition)?.checkpoint ?? state.head);
    return this.#fold.advance(
      log,
      this.#definitions.map((definition) => [definition, goalOf(definition)]),
    );
  }

  async finish(snapshot: StoreSnapshot): Promise<Outcome & { traced: Map<Definition, Traced[]> }> {
    const { state } = snapshot;
    const projections: ProjectionChange[] = [];
    const traced = new Map<Definition, Traced[]>();
    for (const definition of this.#definitions) {
      // The config may keep the old version beside the new one, which is the one that will serve.
      const isSuperseded = this.#definitions.some(
        ({ name, version }) => name === definition.name && version > definition.version,
      );
      if (isSuperseded || this.#fold.halts.has(definition)) continue;
      const entry = tableInUse(state, definition);
      const { samples, ...counts } = await compareRows(
        await this.#fold.rowsOf(definition),
        entry && snapshot.table(entry),
      );
      if (counts.added + counts.removed + counts.changed === 0) continue;
      projections.push({
        name: definition.name,
        ...counts,
        samples: samples.map(({ sample }) => sample),
      });
      if (entry) traced.set(definition, samples);
    }
    // A table that lags was compared where it stands, but the new code must fold the rest too.
    await this.#fold.advance(
      snapshot,
      this.#definitions.map((definition) => [definition, state.head]),
    );
    for (const definition of this.#definitions) {
      if (this.#fold.halts.has(definition)) continue;
      await this.#checkSchema(definition);
      const target = this.#runtime.tables.targets.get(definition);
      if (!target) continue;
      await tryTypedTable(
        this.#runtime,
        snapshot,
        target,
        await this.#fold.rowsOf(definition),
        this.#scratch,
        this.#problems,
      );
    }
    return { seq: state.head, projections, problems: this.#problems.all, traced };
  }

  async #checkSchema(definition: Definition): Promise<void> {
    const { name, options } = definition;
    if (!options.schema || isBuiltInName(name)) return;
    for await (const page of pagesOf(await this.#fold.rowsOf(definition)))
      for (const stored of page) {
        try {
          validateNow(options.schema, parseRow(stored.row), "the row");
        } catch (error) {
          const { key } = placeOf(stored);
          this.#problems.add(
            { kind: "constraint", name },
            "schema",
            key,
            (count) =>
              `${counted(count, "row")} of projection ${quote(name)} would not fit its schema, and could not be read. At key ${quote(key)}: ${messageOf(error)}; change the reducer or the schema`,
          );
        }
      }
  }

  #noteHalt({ table: { definition }, seq, error }: Halt): void {
    // An event that does not fit its definition is reported as that, once for all projections.
    if (error.details.type !== undefined || this.#lastFailed.get(definition) === seq) return;
    if (error.code === "corrupt") throw error;
    this.#lastFailed.set(definition, seq);
    this.#problems.add(
      { kind: "reducer_throws", name: definition.name },
      "",
      seq,
      (count) =>
        `${error.message}. It cannot fold ${counted(count, "event")}, and would halt at the first; make its reducers, keys and indexes accept every stored event`,
    );
  }
}

const maxFieldsOfRow = 5;

async function compareRows(
  replayed: TableReader,
  stored: TableReader | undefined,
): Promise<Omit<ProjectionChange, "name" | "samples"> & { samples: Traced[] }> {
  const counts = { added: 0, removed: 0, changed: 0 };
  const samples: Record<keyof typeof counts, Traced[]> = { changed: [], added: [], removed: [] };
  for await (const { one, expected, actual } of unequalRows(replayed, stored)) {
    const [after, before] = [expected, actual].map((side) => {
      const row = parseRow(side?.row);
      return row === unreadable ? side?.row : row;
    });
    const fields = [...fieldDifferences(after, before, [])];
    if (fields.length === 0) continue;
    const kind = !actual ? "added" : !expected ? "removed" : "changed";
    counts[kind]++;
    for (const { path, ...values } of fields.slice(
      0,
      Math.min(maxFieldsOfRow, maxExamples - samples[kind].length),
    )) {
      const field = path.length > 0 ? { field: formatPath(path) } : {};
      samples[kind].push({
        id: one.id,
        path,
        sample: { ...placeOf(one), ...field, before: values.actual, after: values.expected },
      });
    }
  }
  // Each kind of difference gets its share of the samples.
  const kinds = Object.values(samples).filter((some) => some.length > 0);
  return { ...counts, samples: kinds.flatMap((some) => some.slice(0, maxExamples / kinds.length)) };
}

/**
 * Sets the `seq` of each sample for which it can be known without the old code: only one event
 * reaches the row, or the old row lacks the field that an event adds.
 */
async function findFirstEvents(
  connection: Connection,
  definition: Definition,
  samples: readonly Traced[],
  through: number,
  onPage: () => void,
): Promise<void> {
  const scratch = await connection.scratch();
  try {
    const table = await scratchTable(scratch, definition);
    const reached = new Map<string, number[]>();
    table.onFold = ({ id, event: { seq } }, row) => {
      reached.set(id, [...(reached.get(id) ?? []).slice(0, 1), seq]);
      for (const { sample, path } of samples.filter(
        (one) => one.id === id && one.sample.before === undefined,
      ))
        if (path.length > 0 && path.reduce(propertyOf, row) !== undefined) sample.seq ??= seq;
    };
    await replay(connection, [table], through, {
      rows: new Set(samples.map(({ id }) => id)),
      onPage,
      onHalt() {},
    });
    for (const { sample, id } of samples) {
      const [seq, another] = reached.get(id) ?? [];
      if (seq !== undefined && another === undefined) sample.seq = seq;
    }
  } finally {
    await scratch.close();
  }
}
