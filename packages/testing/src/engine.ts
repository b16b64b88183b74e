import type { Engine, EngineOptions, Job } from "@foldwork/engine";
import { openForTest } from "@foldwork/engine/tool";
import { validateNow } from "@foldwork/events";
import { sqlite } from "@foldwork/store-sqlite";
import { z } from "zod";
import { type ManualClock, manualClock } from "./clock.ts";

/** What `openEngine` takes, without the store. */
export interface TestOptions extends Omit<EngineOptions, "store" | "clock"> {
  readonly clock?: ManualClock;
}

/** An engine in memory, with the clock that it runs on. */
export interface TestEngine extends Engine {
  readonly clock: ManualClock;
  /**
   * Fires the schedules and runs the jobs that are due, in every scope, until none is left. With
   * `forMs` it moves the clock on by so much, and stops at each time at which something falls due.
   */
  runJobs(jobs: readonly Job[], options?: RunOptions): Promise<void>;
}

interface RunOptions {
  readonly forMs?: number;
  readonly skills?: readonly string[];
}

const runOptions = z.strictObject({
  forMs: z.number().nonnegative().optional(),
  skills: z.array(z.string()).optional(),
});

/** Opens a throw-away engine: SQLite in memory, on a manual clock. */
export async function testEngine(options: TestOptions = {}): Promise<TestEngine> {
  const { clock = manualClock() } = options;
  const engine = await openForTest({ ...options, clock, store: sqlite(":memory:") });
  return {
    ...engine,
    clock,
    runJobs: (jobs, options = {}) => runJobs(engine, clock, jobs, options),
  };
}

async function runJobs(
  engine: Engine,
  clock: ManualClock,
  jobs: readonly Job[],
  options: RunOptions,
): Promise<void> {
  const { forMs = 0, skills } = validateNow(runOptions, options, "runJobs");
  const endMs = clock() + forMs;
  const reach = { allRealms: true };
  for (;;) {
    while ((await engine.schedules.tick(reach)).more);
    const worker = engine.workers.jobs(
      { owner: "test", concurrency: 1000, skills, ...reach },
      jobs,
    );
    const jobDue = await worker["~rested"]?.();
    await worker.stop();
    if (clock() >= endMs) return;
    const due = [jobDue, await engine.schedules.nextActionAt(reach)].map((time) =>
      Date.parse(time ?? ""),
    );
    clock.set(new Date(Math.min(endMs, ...due.filter((ms) => ms > clock()))));
  }
}
