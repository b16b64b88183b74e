import type { AnyFamily } from "@foldwork/machines";
import type { AnyProjection } from "@foldwork/projections";
import { Guard } from "./async/guard.ts";
import type { Outages } from "./async/outages.ts";
import type { Report } from "./async/reporting.ts";
import type { Time } from "./async/time.ts";
import type { Tracing } from "./async/tracing.ts";
import type { IssuedTokens } from "./log/issued-tokens.ts";
import type { SeenScopes } from "./log/seen-scopes.ts";
import type { Tail } from "./log/tail.ts";
import type { EventRegistry } from "./log/upcast.ts";
import type { ProjectionRegistry } from "./projections/registry.ts";
import type { TableSet } from "./projections/table-set.ts";
import type { Connection } from "./store/port.ts";

/** The parts of one open engine, which all its scopes share. */
export interface Runtime {
  readonly connection: Connection;
  /** True for the `foldwork` command, which works beside an application and may have code that is not deployed. */
  readonly isTool: boolean;
  readonly known: ProjectionRegistry;
  /** The user's own, as they were passed to `openEngine`. */
  readonly families: readonly AnyFamily[];
  readonly projections: readonly AnyProjection[];
  readonly eventRegistry: EventRegistry;
  readonly tables: TableSet;
  readonly time: Time;
  readonly tail: Tail;
  readonly scopes: SeenScopes;
  readonly outages: Outages;
  readonly issued: IssuedTokens;
  /** Takes the errors that no caller or subscriber gets. */
  readonly report: Report;
  readonly tracing: Tracing | undefined;
  /** Aborts, with a `closed` error, when the engine closes. */
  readonly closing: AbortSignal;
  /** Told whenever the store is found to have a scrub or a redaction that waits. */
  onUnfinished?: () => void;
  /** What runs by itself, and is stopped before the engine closes. */
  readonly services: Set<{ stop(): Promise<void> }>;
}

/** Every call on the engine starts here. */
export function admit(runtime: Runtime): void {
  runtime.closing.throwIfAborted();
  Guard.requireOutside(runtime);
}
