// The same tables by hand on the bare driver, as durable as Foldwork's: no checks and no hash chain.
import Database from "better-sqlite3";
import { dataOf } from "./workload.js";

export const taskTables = [
  "create table if not exists tasks (id text primary key, state text, owner text, position integer, row text)",
  "create index if not exists tasks_state on tasks (state, id)",
  "create index if not exists tasks_owner on tasks (owner, id)",
  "create index if not exists tasks_position on tasks (position, id)",
];

export function openRaw(path) {
  const db = new Database(path);
  db.exec(`
    pragma journal_mode = wal;
    pragma synchronous = full;
    pragma wal_autocheckpoint = 10000;
    create table if not exists events (seq integer primary key, at text, stream text, type text, data text);
    create index if not exists events_stream on events (stream);
    ${taskTables.join(";")}
  `);
  const insert = db.prepare("insert into events (at, stream, type, data) values (?, ?, ?, ?)");
  const upsert = db.prepare(`
    insert into tasks values (?, ?, ?, ?, ?) on conflict (id) do update
    set state = excluded.state, owner = excluded.owner, position = excluded.position, row = excluded.row
  `);
  const page = db.prepare("select * from events where seq > ? order by seq limit 1000").raw();
  const raw = {
    db,
    insert: (data) =>
      insert.run(new Date().toISOString(), data.id, "task.moved", JSON.stringify(data)),
    upsert: (id, row) => upsert.run(id, row.state, row.owner, row.index, JSON.stringify(row)),
    eventsAfter: (after) =>
      page.all(after).map(([seq, at, stream, type, data]) => ({
        seq,
        at,
        stream,
        type,
        data: JSON.parse(data),
      })),
    commit: db.transaction((work) => work()).immediate,
    fill(count) {
      for (let from = 0; from < count; from += 1000) {
        raw.commit(() => {
          for (let index = from; index < Math.min(count, from + 1000); index++)
            raw.insert(dataOf(index));
        });
      }
    },
  };
  return raw;
}
