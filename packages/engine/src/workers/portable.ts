// The code that the client shares with the engine: the worker loop and method binding. Nothing that
// this file imports, directly or not, may depend on Node.

export {
  bindModule,
  bindModules,
  type Named,
  nameOf,
  type OperationSource,
} from "@foldwork/machines";
export { withShutdownTimeout } from "../async/outages.ts";
export { type ErrorSource, reporterOf } from "../async/reporting.ts";
export { backOff, retry } from "../async/retry.ts";
export { type Abortable, childOf, firstOf, unlessAborted } from "../async/signals.ts";
export { sleep, Time } from "../async/time.ts";
export { withTimeout } from "../async/timeout.ts";
export { Tracing } from "../async/tracing.ts";
export { announce } from "./announce.ts";
export { type ExecutionContext, LeasedExecution, type LeaseEnding } from "./leased-execution.ts";
export type { Roster } from "./operations.ts";
export { WorkerLoop } from "./worker-loop.ts";
