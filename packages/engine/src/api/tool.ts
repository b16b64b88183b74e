// What the command and the test kit need beyond the public API.

export { problemKinds } from "../admin/problems/problem.ts";
export { linesOf } from "../async/lines.ts";
export { announce } from "../workers/announce.ts";
export { openAsTool, openForTest } from "./engine.ts";
export type { ToolOptions } from "./open-runtime.ts";
export { rehearseOnly } from "./rehearse.ts";
