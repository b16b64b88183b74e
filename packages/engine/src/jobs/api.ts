// `jobs.result`, which an engine has but a `tx` does not, since its wait outlasts a transaction.

import type { Json } from "@foldwork/events";
import { FoldworkError, field, ItemClosed, itemStream, quote } from "@foldwork/events";
import type { Jobs } from "@foldwork/machines";
import { found, jobKind } from "@foldwork/machines";
import type { Item } from "@foldwork/projections";
import { isLive, items, text, titled } from "@foldwork/projections";
import { z } from "zod";
import { isInsideJob } from "../async/handlers.ts";
import { Waiters } from "../feeds/waiters.ts";
import { readRows } from "../read/reads.ts";
import type { Host } from "../write/host.ts";
import { engineOperation } from "../write/host.ts";
import type { Job } from "./define.ts";
import type { JobProgress } from "./progress.ts";
import type { Stored } from "./workflow/step.ts";

/** The options of `jobs.result`. */
export interface ResultOptions {
  /** Stops the wait with an `aborted` error. The job keeps running. */
  readonly signal?: AbortSignal;
  /** Stops the wait with an `aborted` error after this long. By default there is no limit. */
  readonly timeoutMs?: number;
}

/** The commands on jobs, and the wait for a result. */
export type EngineJobs = Jobs & {
  /**
   * Waits until the job has finished, and returns its result. Throws `job_failed`, with the reason,
   * if the job failed or was cancelled.
   */
  result<Result>(
    job: Job<unknown, Result>,
    id: string,
    options?: ResultOptions,
  ): Promise<Stored<Result>>;
  /**
   * Waits until the job with this name and id has finished, and returns its result. Throws
   * `job_failed` if the job failed or was cancelled.
   */
  result(job: string, id: string, options?: ResultOptions): Promise<Json | undefined>;
  /** Yields each value that the job gives to `progress`, in order, and ends when the job has finished. */
  follow(
    id: string,
    options?: { readonly after?: number; readonly signal?: AbortSignal },
  ): AsyncGenerator<JobProgress, void>;
  /** One step of `follow`: waits until there are reports after a cursor, or the job has finished. */
  progress(
    id: string,
    options?: { readonly after?: number } & ResultOptions,
  ): Promise<{ readonly reports: readonly JobProgress[]; readonly finished: boolean }>;
};

export const resultOperation = engineOperation({
  name: "jobs.result",
  kind: "query",
  right: "read",
  waits: "timeoutMs",
  summary: "Wait until a job has finished, and give its result",
  args: ["job", "id"],
  input: z.strictObject({
    job: jobKind,
    id: field.id,
    timeoutMs: field.durationMs.optional().describe("how long to wait at most"),
  }),
  output: titled("JobResult", { id: text, output: field.storedJson.optional() }),
  async run(host: Host, { job: kind, id, timeoutMs }, { signal }) {
    const job = kind.replace(/@.*/, "");
    if (isInsideJob()) {
      const message =
        "jobs.result was called inside a job's handler, where it could wait for its own worker; use step.call";
      throw new FoldworkError("invalid_input", message);
    }
    const { status, reason, output } = await untilFinished(host, job, id, { signal, timeoutMs });
    if (status === "completed") return { id, output };
    const ending = status === "failed" ? "failed" : "was cancelled";
    const message = `job ${quote(job)} (${quote(id)}) ${ending}${reason === null ? "" : `: ${reason}`}`;
    throw new FoldworkError("job_failed", message, { id, status, reason });
  },
});

const endings = [ItemClosed];

async function untilFinished(
  { runtime, access }: Host,
  job: string,
  id: string,
  { signal, timeoutMs }: ResultOptions,
): Promise<Item> {
  const read = async (): Promise<Item | undefined> => {
    const item = await readRows(runtime, access, (rows) => rows.get(items, id), [[items, id]]);
    return isLive(found(item?.job === job ? item : undefined, `job ${quote(job)} with the id`, id))
      ? undefined
      : item;
  };

  const message = `job ${quote(id)} has not finished after ${timeoutMs} ms; explain says why`;
  const deadline =
    timeoutMs === undefined
      ? undefined
      : { ms: timeoutMs, error: new FoldworkError("aborted", message, { id, timeoutMs }) };
  return Waiters.on(runtime, endings).wait(access.scope, itemStream(id), read, {
    signal,
    deadline,
  });
}
