import type { JobType } from "@foldwork/events";
import type { AnyFamily } from "@foldwork/machines";
import type { AnyProjection, Definition, Presence } from "@foldwork/projections";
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
import type { Connection, State } from "./store/port.ts";

/** Notices projections whose code has changed under the same version. Asking about a projection counts as using it. */
export interface CodeChanges {
  /** Whether the projection must wait for `settle` before it is used. */
  isPending(definition: Definition, state: State): boolean;
  /** All the projections that must wait. */
  pending(state: State): Definition[];
  /** Checks or rebuilds the tables, as far as their first use needs. Never rejects. */
  settle(definitions: readonly Definition[]): Promise<void>;
  /** Throws if the table was built for other events or indexes, and cannot answer this read. */
  requireUsable(definition: Definition, state: State, index?: string): void;
  /** Called when a table has been replaced, so that any row may have changed. */
  readonly onReplaced: Set<() => void>;
}

/** The parts of one open engine, which all its scopes share. */
export interface Runtime {
  readonly connection: Connection;
  /**
   * True for the `foldwork` CLI, which runs beside an application and may have code that is not
   * deployed.
   */
  readonly isTool: boolean;
  /** True for a command that has promised to write nothing. */
  readonly isReadOnly: boolean;
  readonly projectionRegistry: ProjectionRegistry;
  /** The user's record families, as they were passed to `openEngine`. */
  readonly families: readonly AnyFamily[];
  readonly projections: readonly AnyProjection[];
  readonly eventRegistry: EventRegistry;
  readonly tables: TableSet;
  readonly codeChanges: CodeChanges;

  readonly time: Time;
  readonly tail: Tail;
  readonly scopes: SeenScopes;
  readonly outages: Outages;
  readonly issued: IssuedTokens;
  /** Reports the errors that no caller or subscriber receives. */
  readonly report: Report;
  readonly tracing: Tracing | undefined;
  /** Aborts, with a `closed` error, when the engine closes. */
  readonly closing: AbortSignal;
  /** The jobs that were passed to `openEngine`, as far as `forget` needs them. */
  readonly jobs: readonly (JobType & { subject?(input: unknown): string | undefined })[];
  /** This engine's running workers. */
  readonly workers: Set<Omit<Presence, "seenAt" | "alive">>;
  /** Set once this engine applies the retention policy. Makes it look at the policy now. */
  onPolicy?: () => void;
  /** Called whenever the store is found to have a pending scrub or redaction. */
  onUnfinished?: () => void;
  /**
   * The workers, consumers and other background services, which are stopped before the engine
   * closes.
   */
  readonly services: Set<{ stop(): Promise<void> }>;
}

/**
 * Throws if the engine is closed, or is called from inside one of its own transactions. Every call
 * on the engine starts with this check.
 */
export function admit(runtime: Runtime): void {
  runtime.closing.throwIfAborted();
  Guard.requireOutside(runtime);
}
