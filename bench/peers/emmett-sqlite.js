// Emmett on one shared connection, with the pragmas of raw.js. Left to itself it opens a
// connection for each call.
import assert from "node:assert/strict";
import {
  getSQLiteEventStore,
  readMessagesBatch,
  readProcessorCheckpoint,
  SQLiteConnectionPool,
  sqliteConnection,
  sqliteProjection,
} from "@event-driven-io/emmett-sqlite";
import { timeCalls, timeReading } from "../measure.js";
import { taskTables } from "../raw.js";
import { dataOf, firstRowOf } from "../workload.js";

const type = "task.moved";

/** Folds in SQL, which spares it the read of the row. */
const upsert = `
  insert into tasks values (?, ?, ?, ?, ?) on conflict (id) do update
  set state = excluded.state, owner = excluded.owner, position = excluded.position,
    row = json_set(excluded.row, '$.moves', (row ->> 'moves') + 1)`;

const tasks = sqliteProjection({
  name: "tasks",
  canHandle: [type],
  async handle(events, { connection }) {
    for (const { data } of events) {
      const row = JSON.stringify(firstRowOf(data));
      await connection.command(upsert, [data.id, data.state, data.owner, data.index, row]);
    }
  },
});

export async function append(path, callers, count) {
  const { store, connection } = await open(path, [{ type: "inline", projection: tasks }]);
  await connection.batchCommand(taskTables);
  // Callers take turns. Calls that overlap on one connection share a transaction, and are
  // acknowledged before it commits.
  let turn = Promise.resolve();
  const { figures, calls } = await timeCalls(callers, count, (index) => {
    const data = dataOf(index);
    turn = turn.then(() => store.appendToStream(data.id, [{ type, data }]));
    return turn;
  });
  const stored = await connection.querySingle(
    "select sum(row ->> 'moves') as moves, (select count(*) from emt_messages) as events from tasks",
  );
  assert.deepEqual(stored, { moves: calls, events: calls });
  connection.close();
  return figures;
}

/** The paged read that its consumers use, without their pauses and checkpoints. */
export async function catchUp(path, count) {
  const { connection } = await openFilled(path, count);
  const figures = await timeReading(count, async (see) => {
    let page = { currentGlobalPosition: 0n, areEventsLeft: true };
    while (page.areEventsLeft) {
      const after = page.currentGlobalPosition;
      page = await readMessagesBatch(connection, { after, batchSize: 1000 });
      for (const event of page.messages) see(event);
    }
  });
  connection.close();
  return figures;
}

/** One batch takes the whole log, so there is one commit and no pause. */
export async function consume(path, count) {
  const { store, connection } = await openFilled(path, count);
  const processorId = "bench";
  const consumer = store.consumer({ pulling: { batchSize: count, pullingFrequencyInMs: 0 } });
  const figures = await timeReading(count, (see) => {
    const stopAfter = ({ data }) => data.index === count - 1;
    consumer.processor({ processorId, eachMessage: see, stopAfter });
    return consumer.start();
  });
  const { lastProcessedPosition } = await readProcessorCheckpoint(connection, { processorId });
  assert.equal(lastProcessedPosition, BigInt(count));
  connection.close();
  return figures;
}

async function open(fileName, projections = []) {
  const connection = sqliteConnection({ fileName });
  await connection.query("pragma journal_mode = wal");
  await connection.query("pragma synchronous = full");
  await connection.query("pragma wal_autocheckpoint = 10000");
  const connectionOptions = { singleton: true, connection };
  const pool = SQLiteConnectionPool({ fileName, connectionOptions });
  const store = getSQLiteEventStore({ fileName, pool, projections });
  await store.schema.migrate();
  return { store, connection };
}

/** A stream for each 500 events fills quickly, and a read of the whole log ignores streams. */
async function openFilled(path, count) {
  const opened = await open(path);
  for (let from = 0; from < count; from += 500) {
    const length = Math.min(500, count - from);
    const events = Array.from({ length }, (_, at) => ({ type, data: dataOf(from + at) }));
    await opened.store.appendToStream(dataOf(from).id, events);
  }
  return opened;
}
