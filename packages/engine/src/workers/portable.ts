// What the client shares with the engine's workers. Nothing here may need Node.

export { backOff, beforeEnding } from "../async/outages.ts";
export { ErrorChannel, type ErrorSource, reporterOf } from "../async/reporting.ts";
export { childOf, firstOf, unlessAborted } from "../async/signals.ts";
export { sleep, Time } from "../async/time.ts";
export { Tracing } from "../async/tracing.ts";
export { LeasedExecution, type LeaseEnding, type Site } from "./leased-execution.ts";
export { WorkerLoop } from "./worker-loop.ts";
