// Keeps the index of items' words. A search builds it and catches it up, so a store that is never
// searched pays nothing, and neither does any write. A search that may not write uses the index as far
// as it goes.

import { type Event, itemStream, type Scope } from "@foldwork/events";
import { definitionOf, itemWords, remove, stepsOf } from "@foldwork/projections";
import { isStoreFailure } from "../async/outages.ts";

import { forgottenIn } from "../log/forgotten.ts";
import { readEach } from "../log/read.ts";
import { liveEntry } from "../projections/registry.ts";
import { Table } from "../projections/table.ts";
import { TableSet } from "../projections/table-set.ts";
import type { Runtime } from "../runtime.ts";
import { requireFormat, type State, type StoreSnapshot, type Transaction } from "../store/port.ts";

/** A shorter log is searched quickly enough without an index. */
const minEvents = 5000;
/** A search reads this many events past the index before it catches the index up. */
const maxLag = 500;

const definition = definitionOf(itemWords);

export function isWorthIndexing({ head, catalog, fence }: State): boolean {
  return (
    !fence && head >= minEvents && head - (liveEntry(catalog, definition)?.checkpoint ?? 0) > maxLag
  );
}

/** Does nothing if the store cannot be written now. */
export async function catchUpItemWords(runtime: Runtime): Promise<void> {
  const options = {
    needs: () => true,
    signal: runtime.closing,
    admit: ({ state }: Transaction) => requireFormat(state.format),
  };
  await new TableSet(runtime.connection, [definition])
    .write(options, async () => {})
    .catch((error: unknown) => {
      if (!isStoreFailure(error)) throw error;
    });
}

/** Returns the ids of a scope's items whose words have changed since the index was folded, or `undefined` if there is no index. */
export async function changedSinceIndexed(
  snapshot: StoreSnapshot,
  scope: Scope,
): Promise<string[] | undefined> {
  const { state } = snapshot;
  const entry = liveEntry(state.catalog, definition);
  if (!entry || entry.checkpoint > state.head || forgottenIn(state).stale.includes(entry.id))
    return undefined;
  const range = {
    ...scope,
    types: [...definition.layout.events.keys()],
    after: entry.checkpoint,
    through: state.head,
  };
  const ids = new Set<string>();
  for await (const { stream } of readEach(snapshot, range))
    ids.add(stream.slice(itemStream("").length));
  return [...ids];
}

/** Removes from the index what these events put there, when a compaction removes them. */
export async function unindex(
  transaction: Transaction,
  eventsOf: () => readonly Event[],
): Promise<void> {
  const entry = liveEntry(transaction.state.catalog, definition);
  if (!entry) return;
  const table = new Table(definition, entry.checkpoint, () => transaction.table(entry));
  const steps = eventsOf().flatMap((event) => stepsOf(definition, event));
  await table.load(steps);
  for (const step of steps)
    await table.apply({ ...step, reducer: { ...step.reducer, reduce: () => remove } });
  await table.flush();
}
