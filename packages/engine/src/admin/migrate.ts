// Moves a store of an older release to this release's format. The store has added its own columns
// by now. Every step is a transaction that leaves a sound store, and the format rises in the last,
// so a migration that is killed or raced is finished by the next process to open the store.

import { FoldworkError, isFoldworkError } from "@foldwork/events";
import { builtInProjections, definitionOf } from "@foldwork/projections";
import { TableSet } from "../projections/table-set.ts";
import type { CatalogEntry } from "../store/checkpoint-tracker.ts";
import type { Connection, Transaction } from "../store/port.ts";
import { format } from "../store/port.ts";
import { dropWhere } from "./rebuild.ts";

/** Does nothing to a store that is in this release's format. */
export async function migrateStore(connection: Connection): Promise<void> {
  if (connection.foundFormat === format) return;
  const definitions = builtInProjections.map(definitionOf);
  const isSuperseded = (entry: CatalogEntry): boolean =>
    definitions.some(({ name, version }) => entry.name === name && entry.version < version);
  const finish = async (transaction: Transaction): Promise<void> => {
    if (transaction.state.format === format) return;
    await dropWhere(transaction, isSuperseded);
    await transaction.setFormat(format);
  };
  await new TableSet(connection, definitions).write({ needs: () => true }, finish).catch(explain);

  function explain(cause: unknown): never {
    if (!isFoldworkError(cause)) throw cause;
    const message = `the store could not be moved from format ${connection.foundFormat} to ${format}: ${cause.message}`;
    throw new FoldworkError(cause.code, message, cause.details, { cause });
  }
}
