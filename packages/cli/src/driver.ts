// The commands that stay running also deliver what schedules make.

import type { ScopedEngine, Worker } from "@foldwork/engine";
import { untilIdle } from "@foldwork/engine/catalogue";
import { warn } from "./output.ts";
import { messageOf } from "./text.ts";

export interface ReachFlags {
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
}

/** Resolves once what is due now has been delivered. */
export async function driveSchedules(engine: ScopedEngine, reach: ReachFlags): Promise<Worker> {
  const worker = engine.workers.schedules({ owner: "cli", ...reach });
  worker.errors.subscribe((error) => warn(messageOf(error)));
  await Promise.race([untilIdle(worker), new Promise((tell) => worker.errors.subscribe(tell))]);
  return worker;
}
