// The calls that plainjob's worker makes, without its polling, on the driver that Foldwork uses.
import assert from "node:assert/strict";
import Database from "better-sqlite3";
import { better, defineQueue, JobStatus } from "plainjob";
import { timeCalls } from "../measure.js";
import { itemOf } from "../workload.js";

/** It sets `synchronous` to NORMAL, under which a power cut can lose acknowledged commits. */
export async function work(path, callers, count, synchronous) {
  const db = new Database(path);
  const queue = defineQueue({ connection: better(db) });
  db.pragma(`synchronous = ${synchronous}`);
  db.pragma("wal_autocheckpoint = 10000");
  const { figures, calls } = await timeCalls(callers, count, (index) => {
    queue.add("task", itemOf(index));
    const job = queue.getJobById(queue.getAndMarkJobAsProcessing("task").id);
    JSON.parse(job.data);
    queue.markJobAsDone(job.id);
  });
  assert.equal(queue.countJobs({ status: JobStatus.Done }), calls);
  queue.close();
  return figures;
}
