// What the command and the test kit need beyond the public API.

export { linesOf } from "../async/lines.ts";
export { openAsTool, openForTest } from "./engine.ts";
export type { ToolOptions } from "./open-runtime.ts";
export { rehearseOnly } from "./rehearse.ts";
