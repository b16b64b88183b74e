// The public API of `foldwork/client`. Everything exported here must stay backward compatible.

export { FoldworkError } from "@foldwork/events";
export { type Client, type ClientOptions, connect } from "./client.ts";
export type { RemoteContext } from "./worker.ts";
