// A job's progress: reports in telemetry, numbered in the order of their commits.

import {
  FoldworkError,
  field,
  type Json,
  quote,
  throwIfAborted,
  validateNow,
} from "@foldwork/events";
import { found } from "@foldwork/machines";
import {
  type ClaimedItem,
  collect,
  isLive,
  items,
  progressGeneration,
  reports,
  text,
  titled,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { sleep } from "../async/time.ts";
import { readRows } from "../read/reads.ts";
import type { Assignment } from "../workers/assignment.ts";
import { readReports } from "../workers/telemetry.ts";
import { engineOperation } from "../write/host.ts";

/** One value that a job gave to `progress`. */
export interface JobProgress {
  /** Pass it as `after` to go on from here. */
  readonly cursor: number;
  /** The attempt that reported it. A retry reports from its start again. */
  readonly attempt: number;
  readonly value: Json;
  readonly at: string;
}

/** The reports of one run of a job's function. */
export class ProgressWriter {
  /** Settles when the last report has been written. */
  written: Promise<void> | undefined;
  #count = 0;

  add(assignment: Assignment<ClaimedItem>, value: unknown): Promise<void> {
    const payload = validateNow(field.json, value, "progress");
    // The job may be another worker's by now, or have been redacted.
    if (assignment.signal.aborted || assignment.hasEnded) return Promise.resolve();
    const { id: subject, lease } = assignment.work;
    const id = `${lease.attempt}/${lease.token}/${++this.#count}`;
    this.written = assignment
      .record({ subject, generation: progressGeneration, id, sequence: null, payload })
      .then(() => {}, assignment.report);
    return this.written;
  }
}

/** Reports wake nobody, so a wait for one polls. The pause doubles from the first of these to the second. */
const pollMs = { least: 20, most: 250 };
const pageSize = 100;

export const progressOperation = engineOperation({
  name: "jobs.progress",
  kind: "query",
  right: "read",
  waits: "timeoutMs",
  summary: "Wait until a job has reported progress or has finished, and give its next reports",
  args: ["id"],
  input: z.strictObject({
    id: field.id,
    after: field.seq.default(0).describe("the cursor of the last report that you have"),
    timeoutMs: field.durationMs.optional().describe("how long to wait at most"),
  }),
  output: titled("JobReports", {
    reports: z.array(
      z.object({ cursor: whole, attempt: whole, value: field.storedJson, at: text }),
    ),
    finished: z.boolean(),
  }),
  async run(host, { id, after, timeoutMs }, { signal }) {
    const { runtime, access } = host;
    const deadline = performance.now() + (timeoutMs ?? Number.POSITIVE_INFINITY);
    for (let pauseMs = pollMs.least; ; pauseMs = Math.min(2 * pauseMs, pollMs.most)) {
      throwIfAborted(signal);
      runtime.closing.throwIfAborted();
      // A job's reports commit before its end does, so none follows once it is seen to have finished.
      const job = await readRows(runtime, access, (rows) => rows.get(items, id), [[items, id]]);
      const isOver = !isLive(found(job?.job === undefined ? undefined : job, "job", id));
      const range = {
        index: "generation",
        equals: [id, progressGeneration],
        gt: after,
        expected: pageSize,
      };
      const hits = await readReports(host, (rows) => collect(rows.scan(reports, range), pageSize));
      if (hits.length > 0 || isOver)
        return {
          reports: hits.map(({ row }) => ({
            cursor: row.ordinal,
            attempt: Number.parseInt(row.id, 10) || 0,
            value: row.payload,
            at: row.at,
          })),
          finished: isOver && hits.length < pageSize,
        };
      if (performance.now() >= deadline)
        throw new FoldworkError(
          "aborted",
          `job ${quote(id)} has reported nothing after ${timeoutMs} ms`,
          { id, timeoutMs },
        );
      await sleep(pauseMs, signal ?? runtime.closing);
    }
  },
});
