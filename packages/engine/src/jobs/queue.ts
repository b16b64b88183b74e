// The queue of one jobs worker. It wraps the items' queue, and adds the choice of a job's version
// and the rule that some jobs run alone.

import { FoldworkError, kindOfJob, lowestAccepting, quote, validateNow } from "@foldwork/events";
import type { Queue, Search } from "@foldwork/machines";
import { isolated, itemQueue, jobFilter, versionCommands } from "@foldwork/machines";
import type { ClaimedItem, Item, RowFault, Rows } from "@foldwork/projections";
import { reachOf } from "@foldwork/projections";
import { z } from "zod";
import type { Job } from "./define.ts";
import { checkJob } from "./define.ts";
import type { Isolation } from "./isolation.ts";

/** The versions of each job that a worker has, by job name. */
export type Versions = ReadonlyMap<string, readonly Job[]>;

export function versionsOf(jobs: readonly Job[]): Versions {
  const definition = z.custom<Job>(
    (job) => typeof job === "object" && job !== null,
    "must come from defineJob",
  );
  const given = validateNow(z.array(definition).min(1), jobs, "workers.jobs: the jobs");
  const versions = new Map<string, Job[]>();
  for (const job of [...new Set(given)].map((one) => ({
    ...one,
    version: checkJob(one).version,
  }))) {
    const others = versions.get(job.name) ?? [];
    if (others.some(({ version }) => version === job.version))
      throw new FoldworkError(
        "invalid_input",
        `workers.jobs was given two jobs named ${quote(kindOfJob(job))}`,
      );
    versions.set(job.name, [...others, job]);
  }
  return versions;
}

/** The maximum number of declined jobs that one claim assigns a version to. */
const maxAccepted = 100;

export function jobQueue(versions: Versions, isolation: Isolation): Queue<Search, ClaimedItem> {
  /** A cursor: this worker can run none of the jobs that were declined up to this `seq`. */
  let checked = 0;
  let accepted: { job: Item; version: number }[] = [];

  /**
   * Finds the declined jobs whose input one of this worker's versions accepts. Schemas are user
   * code, so they run here and not under the write lock.
   */
  async function findAccepted(rows: Rows, filter: Search, faults: RowFault[]): Promise<boolean> {
    accepted = [];
    for await (const { row: job } of versionCommands.declinedJobs(
      rows,
      reachOf(rows, filter),
      checked,
      faults,
    )) {
      const choice = await lowestAccepting(versions.get(job.job ?? "") ?? [], job.input).catch(
        () => undefined,
      );
      if (choice?.job) accepted.push({ job, version: choice.job.version });
      else if (accepted.length === 0) checked = job.declined ?? checked;
      if (accepted.length === maxAccepted) break;
    }
    return accepted.length > 0;
  }

  return {
    ...itemQueue,
    name: "jobs",
    filter: jobFilter,
    hasWork: async (rows, filter, faults) =>
      (await findAccepted(rows, filter, faults)) || itemQueue.hasWork(rows, filter, faults),
    async claim(ctx, options, limit) {
      for (const { job, version } of accepted.splice(0))
        await isolated(ctx, job, (scoped) => versionCommands.accept(scoped, job, version));
      return itemQueue.claim(ctx, options, isolation.limit(limit), isolation.admits);
    },
  };
}
