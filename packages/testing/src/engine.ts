import { type Engine, type EngineOptions, openEngine } from "@foldwork/engine";
import { sqlite } from "@foldwork/store-sqlite";
import { type ManualClock, manualClock } from "./clock.ts";

/** What `openEngine` takes, without the store. */
export interface TestOptions extends Omit<EngineOptions, "store" | "clock"> {
  readonly clock?: ManualClock;
}

/** An engine in memory, with the clock that it runs on. */
export interface TestEngine extends Engine {
  readonly clock: ManualClock;
}

/** Opens a throw-away engine: SQLite in memory, on a manual clock. */
export async function testEngine(options: TestOptions = {}): Promise<TestEngine> {
  const { clock = manualClock() } = options;
  return { ...(await openEngine({ ...options, clock, store: sqlite(":memory:") })), clock };
}
