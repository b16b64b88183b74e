// What the client shares with the engine's workers. Nothing here may need Node.

export { backOff, beforeEnding } from "../kernel/outages.ts";
export { ErrorChannel, type ErrorSource, reporterOf } from "../kernel/reporting.ts";
export { childOf, firstOf, unlessAborted } from "../kernel/signals.ts";
export { sleep, Time } from "../kernel/time.ts";
export { Tracing } from "../kernel/tracing.ts";
export { LeasedExecution, type LeaseEnding, type Site } from "./leased-execution.ts";
export { WorkerLoop } from "./worker-loop.ts";
