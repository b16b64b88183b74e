import type { Engine, EngineOptions, Job } from "@foldwork/engine";
import { untilIdle } from "@foldwork/engine/catalogue";
import { openForTest } from "@foldwork/engine/tool";
import { validateNow } from "@foldwork/events";
import { sqlite } from "@foldwork/store-sqlite";
import { z } from "zod";
import { type ManualClock, manualClock } from "./clock.ts";

/** The options of `testEngine`: those of `openEngine`, without the store. */
export interface TestOptions extends Omit<EngineOptions, "store" | "clock"> {
  readonly clock?: ManualClock;
}

/** An in-memory engine, with the manual clock that it runs on. */
export interface TestEngine extends Engine {
  readonly clock: ManualClock;
  /**
   * Fires the schedules and runs the jobs that are due, in every scope, until none is left. With
   * `forMs`, also advances the clock by that much, pausing whenever something falls due.
   */
  runJobs(jobs: readonly Job[], options?: RunOptions): Promise<void>;
}

interface RunOptions {
  readonly forMs?: number;
  readonly skills?: readonly string[];
  /** How long, in real time, an aborted handler has to return; 1,000 by default. */
  readonly graceMs?: number;
}

const runOptions = z.strictObject({
  forMs: z.number().nonnegative().optional(),
  skills: z.array(z.string()).optional(),
  graceMs: z.number().default(1000),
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
  const { forMs = 0, skills, graceMs } = validateNow(runOptions, options, "runJobs");
  const endMs = clock() + forMs;
  const reach = { allRealms: true };
  const deliverDue = async (): Promise<boolean> => {
    const { delivered, more } = await engine.schedules.tick(reach);
    return (more && (await deliverDue())) || delivered > 0;
  };
  for (;;) {
    await deliverDue();
    const worker = engine.workers.jobs(
      { owner: "test", concurrency: 1000, skills, graceMs, ...reach },
      jobs,
    );
    const jobDue = await untilIdle(worker);
    await worker.stop();
    // An occurrence may have waited for the job of the one before it.
    if (await deliverDue()) continue;
    if (clock() >= endMs) return;
    const due = [jobDue, await engine.schedules.nextActionAt(reach)].map((time) =>
      Date.parse(time ?? ""),
    );
    clock.set(new Date(Math.min(endMs, ...due.filter((ms) => ms > clock()))));
  }
}
