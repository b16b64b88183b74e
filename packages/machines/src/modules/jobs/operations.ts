import * as commands from "./commands.ts";
import * as steps from "./steps.ts";

import { summary } from "./summary.ts";

/** The operations of `jobs`, by method name. */
export const jobOperations = {
  claim: commands.claim,
  enqueue: commands.enqueue,
  enqueueMany: commands.enqueueMany,
  repair: steps.repair,
  restart: steps.restart,
  signal: steps.signal,
  steps: steps.steps,
  summary,
};
