import type { ScopedEngine } from "@foldwork/engine";
import type { Context } from "hono";
import type { Caller } from "./access.ts";
import type { Parameters } from "./parameters.ts";

export type { Exposed } from "@foldwork/engine/catalogue";

/** One request from an authorized caller. */
export interface AuthorizedRequest {
  readonly context: Context;
  readonly caller: Caller;
  readonly scoped: ScopedEngine;
  readonly parameters: Parameters;
  /**
   * Counts the request as a stream or a wait, until the returned controller aborts. It aborts by
   * itself when the caller disconnects or the grant ends.
   */
  hold(): AbortController;
}
