// A consumer that is idle or in a long handler makes no write that would reveal a reset, a removal
// or a takeover. So an engine polls its consumers' rows, with one read for all of them.

import type { Scope } from "@foldwork/events";
import { rowId } from "@foldwork/projections";
import { leaseCheckMs } from "../async/keep-alive.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import type { Connection, StoredConsumer } from "../store/port.ts";

interface Watcher {
  readonly id: string;
  see(row: StoredConsumer | undefined): void;
}

const watching = new WeakMap<Connection, { all: Set<Watcher>; life: AbortController }>();

/** Calls the callback with the consumer's stored row at each poll, until the signal aborts. */
export function watchLease(
  connection: Connection,
  { name, ...scope }: Scope & { readonly name: string },
  see: Watcher["see"],
  signal: AbortSignal,
): void {
  if (signal.aborted) return;
  const { all, life } = watching.get(connection) ?? { all: new Set(), life: childOf() };
  const watcher = { id: rowId(scope, name), see };
  watching.set(connection, { all: all.add(watcher), life });
  if (all.size === 1) void poll(connection, all, life.signal);
  signal.addEventListener("abort", () => {
    all.delete(watcher);
    if (all.size > 0) return;
    watching.delete(connection);
    life.abort(null);
  });
}

async function poll(connection: Connection, all: Set<Watcher>, signal: AbortSignal): Promise<void> {
  for (await sleep(leaseCheckMs, signal); !signal.aborted; await sleep(leaseCheckMs, signal)) {
    // Copy the watchers first: one added during the read may have taken its lease after the
    // snapshot.
    const watchers = [...all];
    const rows = await connection.read((snapshot) => snapshot.consumers()).catch(() => undefined);
    if (!rows) continue;
    const byId = new Map(rows.map((row) => [rowId(row, row.name), row]));
    for (const { id, see } of watchers) see(byId.get(id));
  }
}
