// The public API of `foldwork/http`. Everything exported here must stay backward compatible.
export type { Grant } from "./access.ts";
export { createHandler, type HandlerOptions } from "./handler.ts";
