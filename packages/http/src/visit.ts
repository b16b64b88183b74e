import type { ScopedEngine } from "@foldwork/engine";
import type { Context } from "hono";
import type { Caller } from "./access.ts";
import type { Parameters } from "./parameters.ts";

export type { Exposed } from "@foldwork/engine/catalogue";

/** One request, from a caller who has been let in. */
export interface Visit {
  readonly context: Context;
  readonly caller: Caller;
  readonly scoped: ScopedEngine;
  readonly parameters: Parameters;
  /** Makes it a stream or a wait, until the result is aborted. That happens when the caller leaves or its grant ends. */
  hold(): AbortController;
}
