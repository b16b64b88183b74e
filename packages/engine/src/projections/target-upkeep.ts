// Synchronizes typed tables with the rows of their projections. Only the rows that differ are
// written, so the application's foreign keys stay valid.

import { type FoldworkError, quote } from "@foldwork/events";
import { isStoreFailure } from "../async/outages.ts";
import type { CatalogEntry, Connection, Transaction } from "../store/port.ts";
import type { Target, Values } from "./target.ts";
import { type Mismatch, mismatches } from "./target-mismatches.ts";
import type { Relatives } from "./target-relatives.ts";
import { recordWriter, refusalOfTakeOver, writingVersionOf } from "./target-writers.ts";

const insertSize = 200;
const maxDeferred = 100_000;

export interface Upkeep {
  readonly target: Target;
  /** The projection's table that is to write the typed table. */
  readonly entry: CatalogEntry;
}

/**
 * Returns the targets in the order of their projections, in which a referenced table comes first.
 * Of the versions that share a table, the highest comes first.
 */
export function inUpkeepOrder(targets: Iterable<Target>): Target[] {
  const listed = [...targets];
  const placeOf = ({ name }: Target): number => listed.findIndex((other) => other.name === name);
  return listed.toSorted(
    (a, b) => placeOf(a) - placeOf(b) || b.definition.version - a.definition.version,
  );
}

/**
 * Synchronizes the typed tables together, and makes each entry its table's writer. `othersRows` says
 * what happens to rows in a table that Foldwork has never written: to keep them, it throws.
 *
 * A version that has written its table before leaves out what a foreign key refuses, since a cascade
 * may have removed it on purpose. Returns an error for each table that is left short in that way.
 * Any error names its table in `details.table`.
 */
export async function synchronize(
  connection: Connection,
  transaction: Transaction,
  upkeeps: readonly Upkeep[],
  relatives: Relatives,
  othersRows: "keep" | "replace",
): Promise<Map<Target, FoldworkError>> {
  const { state } = transaction;
  const writes = new RetryingWrites(
    transaction,
    upkeeps.flatMap(({ target, entry }) =>
      writingVersionOf(target.name, state) === entry.version ? target : [],
    ),
  );
  const requireAllowed = (target: Target, changesRows: boolean): void => {
    const refusal = refusalOfTakeOver(target, state, changesRows);
    if (refusal) throw new Error(refusal);
  };
  for (const { target, entry } of upkeeps) {
    try {
      requireAllowed(target, false);

      const missing: Mismatch[] = [];
      for await (const one of mismatches(
        connection,
        transaction,
        target,
        transaction.table(entry),
      )) {
        if (one.actual && othersRows === "keep") requireAllowed(target, true);
        // A deletion could cascade to rows that are about to refer to another row.
        if (relatives.isReferenced(target) && !one.expected) await writes.postpone(target, one);
        else if (one.actual) await writes.add(target, one);
        else if (missing.push(one) === insertSize) await writes.insert(target, missing.splice(0));
      }
      await writes.insert(target, missing);
    } catch (cause) {
      throw target.failure(cause);
    }
  }
  const leftShort = await writes.finish();
  for (const { target, entry } of upkeeps) await recordWriter(transaction, target, entry);
  return leftShort;
}

interface Deferred {
  readonly target: Target;
  readonly mismatch: Mismatch;
  /** Why the write was refused, if it has been tried. */
  readonly cause?: unknown;
}

/**
 * Corrects mismatches, and retries the refused writes at the end. A unique or foreign key may refuse
 * a write only until another write has been made, in the same table or in another.
 */
class RetryingWrites {
  readonly #transaction: Transaction;
  /** The tables that may be left short of what a foreign key refuses. */
  readonly #lenient: readonly Target[];
  readonly #deferred: Deferred[] = [];
  readonly #leftShort = new Map<Target, FoldworkError>();

  constructor(transaction: Transaction, lenient: readonly Target[]) {
    this.#transaction = transaction;
    this.#lenient = lenient;
  }

  async insert(target: Target, missing: readonly Mismatch[]): Promise<void> {
    const rows = missing.map(({ expected }) => expected).filter((row) => row !== undefined);
    await target.insert(this.#transaction, rows).catch(async () => {
      for (const one of missing) await this.add(target, one);
    });
  }

  async add(target: Target, mismatch: Mismatch): Promise<void> {
    try {
      await this.#write(target, mismatch);
    } catch (cause) {
      if (isStoreFailure(cause)) throw cause;
      if (this.#deferred.length < maxDeferred) this.#deferred.push({ target, mismatch, cause });
      else await this.#giveUp({ target, mismatch, cause });
    }
  }

  /** Keeps a write for the end, while that leaves room for refused ones. */
  async postpone(target: Target, mismatch: Mismatch): Promise<void> {
    if (this.#deferred.length < maxDeferred / 2) this.#deferred.push({ target, mismatch });
    else await this.add(target, mismatch);
  }

  /** Returns an error for each table that is left short. */
  async finish(): Promise<Map<Target, FoldworkError>> {
    for (let before = Number.POSITIVE_INFINITY; this.#deferred.length < before; ) {
      before = this.#deferred.length;
      for (const { target, mismatch } of this.#deferred.splice(0).reverse())
        await this.add(target, mismatch);
    }
    for (const refused of this.#deferred) await this.#giveUp(refused);
    return this.#leftShort;
  }

  async #write(target: Target, { expected, actual }: Mismatch): Promise<void> {
    if (expected && actual) {
      const given = Object.fromEntries(Object.keys(expected).map((name) => [name, actual[name]]));
      if (await target.update(this.#transaction, given, expected)) return;
    }
    if (expected) await target.insert(this.#transaction, [expected]);
    else if (actual) await target.delete(this.#transaction, actual);
  }

  /**
   * Leaves out a row that a foreign key refuses, or else throws. A row that is there keeps its nulls,
   * as after `on delete set null`, but no other old value.
   */
  async #giveUp({
    target,
    mismatch: { expected, actual, origin },
    cause,
  }: Deferred): Promise<void> {
    const where = origin ? ` at key ${quote(origin.key)}` : "";
    if (!expected || !this.#lenient.includes(target) || !target.violatesForeignKey(cause))
      throw target.failure(cause, where);
    if (actual) {
      const withNulls: Values = Object.fromEntries(
        Object.entries(expected).map(([name, value]) => [
          name,
          actual[name] === null ? null : value,
        ]),
      );
      await this.#write(target, { expected: withNulls, actual }).catch((again: unknown) => {
        throw target.failure(again, where);
      });
    }
    if (!this.#leftShort.has(target))
      this.#leftShort.set(target, target.failure(cause, `${where}, and went on without that`));
  }
}
