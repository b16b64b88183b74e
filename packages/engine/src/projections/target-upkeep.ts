// Synchronizes typed tables with the rows of their projections. Only the rows that differ are
// written, so the application's foreign keys stay valid.

import type { FoldworkError } from "@foldwork/events";
import { isStoreFailure } from "../async/outages.ts";
import type { CatalogEntry, Connection, Transaction } from "../store/port.ts";
import type { Target, Values } from "./target.ts";
import { hasLostRows, mismatches } from "./target-mismatches.ts";
import { recordWriter, refusalOfTakeOver } from "./target-writers.ts";

const insertSize = 200;
const maxDeferred = 100_000;

export interface Upkeep {
  readonly target: Target;
  /** The projection's table that is to write the typed table. */
  readonly entry: CatalogEntry;
  /**
   * "take over" refuses to change rows in a table that Foldwork has never written, and "rebuild"
   * changes them. "refill" is for the version that writes the table already: it does nothing unless
   * rows are lost, and leaves out those that a foreign key refuses, since a cascade may have deleted
   * them on purpose.
   */
  readonly reason: "take over" | "rebuild" | "refill";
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
 * Synchronizes the typed tables together, and makes each entry its table's writer. Returns an error
 * for each table that a refill has left short. Any error names its table in `details.table`.
 */
export async function synchronize(
  connection: Connection,
  transaction: Transaction,
  upkeeps: readonly Upkeep[],
): Promise<Map<Target, FoldworkError>> {
  const writes = new RetryingWrites();
  for (const upkeep of upkeeps) {
    await correct(connection, transaction, upkeep, writes).catch((cause: unknown) => {
      throw upkeep.target.failure(cause);
    });
  }
  const leftShort = await writes.finish();
  for (const { target, entry, reason } of upkeeps)
    if (reason !== "refill") await recordWriter(transaction, target, entry);
  return leftShort;
}

async function correct(
  connection: Connection,
  transaction: Transaction,
  upkeep: Upkeep,
  writes: RetryingWrites,
): Promise<void> {
  const { target, entry, reason } = upkeep;
  const rows = transaction.table(entry);
  if (reason === "refill" && !(await hasLostRows(transaction, target, rows))) return;
  const refusal = refusalOfTakeOver(target, transaction.state, false);
  if (refusal) throw new Error(refusal);
  const refusalOfChange =
    reason !== "rebuild" && refusalOfTakeOver(target, transaction.state, true);
  const insert = (values: Values[]): Promise<void> =>
    target.insert(transaction, values).catch(async () => {
      for (const row of values) await writes.add(upkeep, () => target.insert(transaction, [row]));
    });
  const missing: Values[] = [];
  for await (const { expected, actual } of mismatches(connection, transaction, target, rows)) {
    if (!actual) {
      if (expected && missing.push(expected) === insertSize) await insert(missing.splice(0));
    } else if (refusalOfChange) {
      throw new Error(refusalOfChange);
    } else if (expected) {
      const given = Object.fromEntries(Object.keys(expected).map((name) => [name, actual[name]]));
      await writes.add(upkeep, () => target.update(transaction, given, expected));
    } else {
      await writes.add(upkeep, () => target.delete(transaction, actual));
    }
  }
  await insert(missing);
}

interface RefusedWrite {
  readonly upkeep: Upkeep;
  readonly write: () => Promise<unknown>;
  readonly cause: unknown;
}

const mayStayOut = ({ upkeep: { target, reason }, cause }: RefusedWrite): boolean =>
  reason === "refill" && target.violatesForeignKey(cause);

/**
 * Runs writes, and retries the refused ones at the end. A unique or foreign key may refuse a write
 * only until another write has been made, in the same table or in another.
 */
class RetryingWrites {
  readonly #deferred: RefusedWrite[] = [];

  async add(upkeep: Upkeep, write: RefusedWrite["write"]): Promise<void> {
    try {
      await write();
    } catch (cause) {
      if (isStoreFailure(cause)) throw cause;
      const refused = { upkeep, write, cause };
      if (this.#deferred.length < maxDeferred) this.#deferred.push(refused);
      else if (!mayStayOut(refused)) throw cause;
    }
  }

  /** Throws if a write is still refused, unless its row may stay out. Returns the errors of those. */
  async finish(): Promise<Map<Target, FoldworkError>> {
    for (let before = Number.POSITIVE_INFINITY; this.#deferred.length < before; ) {
      before = this.#deferred.length;
      for (const { upkeep, write } of this.#deferred.splice(0).reverse())
        await this.add(upkeep, write);
    }
    const leftShort = new Map<Target, FoldworkError>();
    for (const refused of this.#deferred) {
      const { target } = refused.upkeep;
      if (!mayStayOut(refused)) throw target.failure(refused.cause);
      if (!leftShort.has(target))
        leftShort.set(target, target.failure(refused.cause, " in full, and left some rows out"));
    }
    return leftShort;
  }
}
