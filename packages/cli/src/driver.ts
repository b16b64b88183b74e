// Runs a schedule worker inside the long-running commands, so that due occurrences are delivered.

import type { ScopedEngine, Worker } from "@foldwork/engine";
import { untilIdle } from "@foldwork/engine/catalogue";
import { warn } from "./output.ts";
import { messageOf } from "./text.ts";

export interface ReachFlags {
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
}

/**
 * Starts a schedule worker. Resolves once everything that is already due has been delivered, or the
 * worker reports an error.
 */
export async function driveSchedules(engine: ScopedEngine, reach: ReachFlags): Promise<Worker> {
  const worker = engine.workers.schedules({ owner: "cli", ...reach });
  worker.errors.subscribe((error) => warn(messageOf(error)));
  await Promise.race([untilIdle(worker), new Promise((tell) => worker.errors.subscribe(tell))]);
  return worker;
}
