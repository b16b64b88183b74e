// The tables of raw.js on the bare `pg` driver. A commit is one prepared statement and one round
// trip: no lock, no read of a row, no checks and no hash chain.
import pg from "pg";
import { initial, reduce } from "./workload.js";

const logTables = `
  create table events (seq bigserial primary key, at text, stream text collate "C", type text, data text);
  create index on events (stream, seq);`;

export const taskTables = `
  create table tasks (id text collate "C" primary key, state text collate "C", owner text collate "C", position integer, "row" text);
  create index on tasks (state, id);
  create index on tasks (owner, id);
  create index on tasks (position, id);`;

const text = `
  with logged as (
    insert into events (at, stream, type, data)
    select $1, stream, 'task.moved', data from unnest($2::text[], $3::text[]) given (stream, data)
  )
  insert into tasks select * from unnest($4::text[], $5::text[], $6::text[], $7::int[], $8::text[])
  on conflict (id) do update
  set state = excluded.state, owner = excluded.owner, position = excluded.position, "row" = excluded.row`;

export async function openRawPostgres(url) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query(logTables + taskTables);
  return {
    /** Takes the data of each event. */
    commit(batch) {
      const byId = new Map();
      for (const data of batch) {
        if (!byId.has(data.id)) byId.set(data.id, initial());
        reduce(byId.get(data.id), { data });
      }
      const rows = [...byId.values()];
      const values = [
        new Date().toISOString(),
        batch.map(({ id }) => id),
        batch.map((data) => JSON.stringify(data)),
        [...byId.keys()],
        ...["state", "owner", "index"].map((field) => rows.map((row) => row[field])),
        rows.map((row) => JSON.stringify(row)),
      ];
      return client.query({ name: "commit", text, values });
    },
    count: async () => Number((await client.query("select count(*) from events")).rows[0].count),
    close: () => client.end(),
  };
}
