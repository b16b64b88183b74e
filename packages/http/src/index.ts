// The public API of `foldwork/http`. Whatever is exported here is promised for good.
export type { Grant } from "./access.ts";
export { createHandler, type HandlerOptions } from "./handler.ts";
