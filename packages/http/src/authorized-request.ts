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
  /**
   * Counts one call of a batch as a request of its own, or throws if a limit refuses it. The first
   * takes the place of the batch's request. Returns the function to call when the call has ended.
   */
  countCall(): () => void;
}
