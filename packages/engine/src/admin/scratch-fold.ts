// Folds projections from the log into private tables, to compare them with the stored ones. `verify`,
// a rehearsal and the check of changed code all do so. Nothing here writes to the store.
import type { Definition } from "@foldwork/projections";
import { forgottenIn } from "../log/forgotten.ts";
import { Halt, replay } from "../projections/replay.ts";
import { scratchTable, type Table } from "../projections/table.ts";
import type { TableReader } from "../store/port.ts";
import {
  type Connection,
  type Scratch,
  type State,
  type StoreSnapshot,
  type StubbedLog,
  stateOf,
} from "../store/port.ts";

/** A comparison of the store with its log. */
export interface Comparison<Result> {
  /** Does the work up to this state. It is called again with a later state. */
  advance(log: StubbedLog, state: State): Promise<void>;
  /** Compares, after `advance` has reached the snapshot. */
  finish(snapshot: StoreSnapshot): Promise<Result>;
}

/** Runs a comparison. Most of the work is done outside a snapshot, since a long one keeps the store from reclaiming space. */
export async function compareWithLog<Result>(
  connection: Connection,
  begin: (scratch: Scratch) => Comparison<Result>,
): Promise<Result> {
  const scratch = await connection.scratch();
  try {
    const early = await stateOf(connection);
    const ahead = begin(scratch);
    await ahead.advance(connection, early);
    return await connection.read(async (snapshot) => {
      // If events were removed or redacted meanwhile, start over inside the snapshot, which
      // further changes cannot affect.
      const isCurrent = forgottenIn(snapshot.state).seq === forgottenIn(early).seq;
      const comparison = isCurrent ? ahead : begin(scratch);
      await comparison.advance(snapshot, snapshot.state);
      return comparison.finish(snapshot);
    }, "long");
  } finally {
    await scratch.close();
  }
}

interface Listeners {
  /** Called after each page with the `seq` reached. It may throw to stop. */
  onPage(seq: number): void;
  /** Called for each event that a projection cannot fold. */
  onHalt?(halt: Halt): void;
}

/** Private tables of some projections. */
export class ScratchFold {
  /** The first event that each projection could not fold. Its rows then mean nothing. */
  readonly halts = new Map<Definition, Halt>();
  readonly #tables = new Map<Definition, Table>();
  readonly #scratch: Scratch;
  readonly #listeners: Listeners;

  constructor(scratch: Scratch, listeners: Listeners) {
    this.#scratch = scratch;
    this.#listeners = listeners;
  }

  /** Folds each projection up to its `seq`. Without `onHalt`, a projection stops at its first failure. */
  async advance(
    log: StubbedLog,
    goals: readonly (readonly [Definition, through: number])[],
  ): Promise<void> {
    for (const [definition, through] of goals) {
      const table = this.#tables.get(definition);
      if (!table || table.checkpoint > through)
        this.#tables.set(definition, await scratchTable(this.#scratch, definition));
    }
    // In ascending order, so that the tables share each read of the log.
    for (const through of [...new Set(goals.map(([, seq]) => seq))].sort((a, b) => a - b)) {
      const tables = goals.flatMap(
        ([definition, seq]) => (seq >= through && this.#tables.get(definition)) || [],
      );
      await this.#replay(log, tables, through);
    }
  }

  /** Returns a projection's rows as far as they are folded. Throws its error if it has halted. */
  async rowsOf(definition: Definition): Promise<TableReader> {
    const table = this.#tables.get(definition);
    if (!table) throw new Error(`projection ${definition.name} was read before it was folded`);
    const halt = this.halts.get(definition);
    if (halt) throw halt.error;
    await table.flush();
    return table.openStore();
  }

  async #replay(log: StubbedLog, all: readonly Table[], through: number): Promise<void> {
    const { onPage, onHalt } = this.#listeners;
    const note = (halt: Halt): void => {
      const { definition } = halt.table;
      if (halt.seq < (this.halts.get(definition)?.seq ?? Number.POSITIVE_INFINITY))
        this.halts.set(definition, halt);
      onHalt?.(halt);
    };
    const tables = all.filter(({ definition }) => onHalt || !this.halts.has(definition));
    await replay(log, tables, through, { onPage, onHalt: onHalt && note }).catch(
      (error: unknown) => {
        if (!(error instanceof Halt)) throw error;
        note(error);
        return this.#replay(log, all, through);
      },
    );
  }
}
