// Migrates a store from an older format to this release's. The store's own schema migrations have
// already run. Every step is a transaction that leaves the store consistent, and only the last
// raises the format number. So if a migration is killed or races with another, the next process to
// open the store finishes it.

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
    // Not before now, since the older release could still move a checkpoint without its checksum.
    for (const row of await transaction.consumers()) await transaction.putConsumer(row);
    await transaction.setFormat(format);
  };
  await new TableSet(connection, definitions).write({ needs: () => true }, finish).catch(explain);

  function explain(cause: unknown): never {
    if (!isFoldworkError(cause)) throw cause;
    const message = `the store could not be moved from format ${connection.foundFormat} to ${format}: ${cause.message}`;
    throw new FoldworkError(cause.code, message, cause.details, { cause });
  }
}
