// Looks for damage that neither the hash chain nor a replay would show.
import { setImmediate } from "node:timers/promises";
import type { Database } from "better-sqlite3";

type WithConnection = <T>(look: (client: Database) => T) => Promise<T>;

const smallTables = ["foldwork_store", "foldwork_catalog", "foldwork_consumers", "foldwork_facts"];
const eventsPerQuery = 5000;

/**
 * Finds an event in a range that is missing from the stream index. SQLite's `integrity_check` would
 * block the event loop for a time proportional to the whole log.
 */
const unindexed = `
  select seq from foldwork_events as event where seq > ? and seq <= ? and not exists (
    select 1 from foldwork_events indexed by foldwork_events_stream
    where stream = event.stream and realm = event.realm and namespace = event.namespace
      and seq between event.seq and event.seq
  ) limit 1`;

export async function* findDamage(
  through: number,
  look: WithConnection,
): AsyncGenerator<string, void> {
  for (const table of smallTables) {
    const found = await look((db) => db.pragma(`integrity_check(${table})`, { simple: true }));
    if (found !== "ok") yield `the table ${table} is damaged: ${found}`;
  }
  for (let after = 0; after < through; after += eventsPerQuery) {
    const seq = await look((db) =>
      db
        .prepare(unindexed)
        .pluck()
        .get(after, after + eventsPerQuery),
    );
    if (seq !== undefined) return yield `the index of streams has lost event ${seq}`;
    await setImmediate();
  }
}
