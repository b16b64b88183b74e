// Corrects the typed tables of the projections that a rebuild has folded.

import { hasCode } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { Relatives } from "../projections/target-relatives.ts";
import { synchronize, type Upkeep } from "../projections/target-upkeep.ts";
import { isCurrent, recordOrphan, recordWriter } from "../projections/target-writers.ts";
import type { Runtime } from "../runtime.ts";
import type { Transaction } from "../store/port.ts";
import { writeCheckOf } from "../write/fence.ts";

/**
 * Synchronizes the rebuilt projections' typed tables, in the transaction that makes them live. One
 * that a foreign key links to a table that is behind is corrected as far as the keys allow, so that
 * it keeps nothing that was forgotten. It stays out of step, and its projection is returned, for
 * `keepUpTargets`.
 */
export async function correctTargets(
  { connection, tables, report }: Runtime,
  transaction: Transaction,
  rebuilt: readonly Upkeep[],
): Promise<Definition[]> {
  const all = [...tables.targets.values()];
  const behind = all
    .filter(({ name }) => !rebuilt.some(({ target }) => target.name === name))
    .filter(({ name }) => !isCurrent(name, transaction.state))
    .map((target) => ({ target }));
  const relatives = await Relatives.read(transaction, rebuilt.length > 0 ? all : []);
  const left = rebuilt.filter(({ target }) => relatives.of(target, behind).length > 0);
  try {
    await synchronize(connection, transaction, left, relatives, "replace");
    for (const { target, entry } of left)
      await recordWriter(transaction, target, entry, { isOutOfStep: true });
  } catch (error) {
    if (!hasCode(error, "projection_failed")) throw error;
    for (const { target } of left) await recordOrphan(transaction, target);
  }
  const now = rebuilt.filter((one) => !left.includes(one));
  for (const [{ definition }, error] of await synchronize(
    connection,
    transaction,
    now,
    relatives,
    "replace",
  ))
    report(error, { kind: "projection", name: definition.name });
  return left.map(({ target }) => target.definition);
}

/**
 * Catches up every typed table, since foreign keys may link them, and synchronizes those that are
 * due. Throws if one of these projections halts.
 */
export function keepUpTargets(
  runtime: Runtime,
  definitions: readonly Definition[],
  signal: AbortSignal | undefined,
): Promise<void> {
  const { tables } = runtime;
  return tables.write(
    {
      needs: ({ definition }) => tables.targets.has(definition),
      signal,
      admit: writeCheckOf(runtime),
    },
    async () => {
      for (const definition of definitions) tables.table(definition);
    },
  );
}
