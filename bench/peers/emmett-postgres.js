// Emmett with a pool of connections, and a projection in plain SQL on the table of raw-postgres.js.
import assert from "node:assert/strict";
import { getPostgreSQLEventStore } from "@event-driven-io/emmett-postgresql";
import pg from "pg";
import { timeCalls } from "../measure.js";
import { taskTables } from "../raw-postgres.js";
import { dataOf, firstRowOf } from "../workload.js";

const type = "task.moved";

/** Folds in SQL, which spares it the read of the row. */
const text = `
  insert into tasks values ($1, $2, $3, $4, $5) on conflict (id) do update
  set state = excluded.state, owner = excluded.owner, position = excluded.position,
    "row" = jsonb_set(excluded."row"::jsonb, '{moves}', to_jsonb((tasks."row"::jsonb -> 'moves')::int + 1))`;

/** With a name, it would take a lock in a round trip of its own at each append. */
const tasks = {
  canHandle: [type],
  async handle(events, { connection }) {
    for (const { data } of events) {
      const values = [
        data.id,
        data.state,
        data.owner,
        data.index,
        JSON.stringify(firstRowOf(data)),
      ];
      await connection.client.query({ name: "upsert", text, values });
    }
  },
};

export async function append(url, callers, count) {
  const pool = new pg.Pool({ connectionString: url, max: 10 });
  await pool.query(taskTables);
  const store = getPostgreSQLEventStore(url, {
    connectionOptions: { pool },
    projections: [{ type: "inline", projection: tasks }],
  });
  await store.schema.migrate();
  // Appends to one stream conflict if they overlap, so they take turns, which beats a retry.
  const turns = new Map();
  const { figures, calls } = await timeCalls(callers, count, (index) => {
    const data = dataOf(index);
    const before = turns.get(data.id) ?? Promise.resolve();
    const turn = before.then(() => store.appendToStream(data.id, [{ type, data }]));
    turns.set(data.id, turn);
    return turn;
  });
  const { rows } = await pool.query(`
    select sum(("row"::jsonb -> 'moves')::int)::int as moves,
      (select count(*) from emt_messages)::int as events
    from tasks`);
  assert.deepEqual(rows, [{ moves: calls, events: calls }]);
  await store.close();
  await pool.end();
  return figures;
}
