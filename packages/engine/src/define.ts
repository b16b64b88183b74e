// The public API of `foldwork/define`: the definitions that a server and a browser share. Nothing
// that these import may need Node.
export { defineEvent, type Event, type EventOf, FoldworkError } from "@foldwork/events";
export { defineCommand } from "@foldwork/machines";
export { defineProjection, type Projection, remove, replace } from "@foldwork/projections";
export { defineJob, type Job } from "./jobs/define.ts";
