// Shorthands for the suites on workflows.

import { defineJob } from "foldwork";
import { jobsOn } from "./jobs.ts";
import { allRows } from "./stores.ts";

/** As `jobsOn`, with the job `w` of the name `flow` enqueued. */
export async function workflowOn(store, options = {}) {
  const work = await jobsOn(store);
  const { jobs, items } = work;
  await jobs.enqueue("flow", "input", { id: "w", ...options });
  const flowOf = (run) => defineJob({ name: "flow", run });
  const calls = [];
  return {
    ...work,
    calls,
    /** The code of a step, which notes that it was called. */
    noting:
      (name, result = name) =>
      () => {
        calls.push(name);
        if (result instanceof Error) throw result;
        return result;
      },
    start: (run, options?) => work.run(flowOf(run), options),
    /** Runs this function until nothing is due, and gives the job. */
    async deploy(run, ...others) {
      const { worker } = work.run([flowOf(run), ...others]);
      await worker.untilIdle();
      await worker.stop();
      return items.get("w");
    },
    journal: async () =>
      (await allRows((page) => jobs.steps("w", page))).map(({ name, status, undo }) =>
        [name, status, undo].join(" ").trim(),
      ),
  };
}
