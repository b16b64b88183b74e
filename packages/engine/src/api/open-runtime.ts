// Opens a store, and builds the parts that an engine and a rehearsal share.
import { type EventDefinition, field, hasProperty, RequestPart } from "@foldwork/events";
import { type AnyFamily, familyOf } from "@foldwork/machines";
import { type AnyProjection, reports } from "@foldwork/projections";
import { z } from "zod";
import { CodeWatcher } from "../admin/code-changes.ts";
import { migrateStore } from "../admin/migrate.ts";
import { Outages } from "../async/outages.ts";
import type { ErrorSource, Report } from "../async/reporting.ts";
import { reporterOf } from "../async/reporting.ts";
import { type Clock, Time } from "../async/time.ts";
import { Tracing } from "../async/tracing.ts";
import type { Job } from "../jobs/define.ts";
import { IssuedTokens } from "../log/issued-tokens.ts";
import { SeenScopes } from "../log/seen-scopes.ts";
import { Tail } from "../log/tail.ts";
import { EventRegistry } from "../log/upcast.ts";
import { ProjectionRegistry, targetsOf } from "../projections/registry.ts";
import { TableSet } from "../projections/table-set.ts";
import { createTypedTables } from "../read/database.ts";
import type { Runtime } from "../runtime.ts";
import { settleCasing } from "../store/application.ts";
import type { MigrationPolicy, Store } from "../store/port.ts";
import { openStore } from "../store/port.ts";
import { type TelemetryOptions, telemetryOptions } from "../write/report-recorder.ts";

/** The options of `openEngine`. */
export interface EngineOptions {
  readonly store: Store;
  /** Your own projections. The built-in ones are always included. */
  readonly projections?: readonly AnyProjection[];
  /** Your families of records. */
  readonly records?: readonly AnyFamily[];
  readonly telemetry?: TelemetryOptions;
  /**
   * Event definitions whose upcasts feeds should apply, in addition to those that the projections
   * handle.
   */
  readonly events?: readonly EventDefinition[];
  /** Your jobs, with each version that workers run. A rehearsal checks live jobs and schedules against them. */
  readonly jobs?: readonly Job[];
  /** A clock to use instead of the store's. */
  readonly clock?: Clock;
  /**
   * Emits OpenTelemetry spans and metrics, and stores the trace context in each event's `meta`.
   * Requires `@opentelemetry/api`.
   */
  readonly tracing?: boolean;
  /**
   * Called with each error of a worker, consumer or background projection that has no subscriber.
   * By default, such errors are printed.
   */
  onError?(error: unknown, source: ErrorSource): void;
}

export const engineOptions = z.strictObject({
  store: z.custom<Store>(
    (store) => hasProperty(store, "~open"),
    "must be sqlite(path) or postgres(url)",
  ),
  projections: z.array(z.custom<AnyProjection>()).default([]),
  records: z.array(z.custom<AnyFamily>()).default([]),
  telemetry: telemetryOptions,
  events: z
    .array(
      z.custom<EventDefinition>(
        (event) => hasProperty(event, "upcast"),
        "must be made by defineEvent",
      ),
    )
    .default([]),
  jobs: z
    .array(z.custom<Job>((job) => hasProperty(job, "run"), "must be made by defineJob"))
    .default([]),
  clock: field.callback<Clock>().optional(),
  tracing: z.boolean().default(false),
  onError: field.callback<Report>().optional(),
});

/** The options with which the `foldwork` CLI opens a store, beside the application that uses it. */
export interface ToolOptions {
  readonly migration: MigrationPolicy;
  /** Called with the store's format version from before any migration. */
  onOpened?(foundFormat: number): void;
}

/** Starts nothing in the background. `closing` must abort when the runtime is no longer used. */
export async function openRuntime(
  {
    store,
    projections,
    records,
    events,
    clock,
    jobs,
    tracing: isTraced,
    onError,
  }: z.output<typeof engineOptions>,
  closing: AbortSignal,
  user: "application" | "tool" | "test" | "rehearsal",
  { migration, onOpened }: ToolOptions = { migration: "always" },
): Promise<Runtime> {
  const families = [...new Set(records)].map(familyOf);
  const projectionRegistry = new ProjectionRegistry(
    projections,
    families.flatMap(({ rows, numbers }) => [rows, numbers]),
  );
  const handled = projectionRegistry.all.flatMap(({ layout }) =>
    [...layout.events.values()].flat(),
  );
  const views = [...projectionRegistry.all.filter(({ options }) => !options.table), reports].map(
    ({ name }) => name,
  );
  const report = reporterOf(onError);
  const tracing = isTraced ? await Tracing.load() : undefined;
  const eventRegistry = new EventRegistry([RequestPart, ...handled, ...events]);
  const connection = await openStore(store, user === "rehearsal" ? [] : views, migration);
  const prepare = async (): Promise<TableSet> => {
    const targets = targetsOf(projectionRegistry.all, connection.application, user === "test");
    const tables = new TableSet(connection, projectionRegistry.all, { targets });
    tables.onError = (name, error) => report(error, { kind: "projection", name });
    await migrateStore(connection);
    await settleCasing(connection, user !== "rehearsal");
    if (user === "test") await createTypedTables(connection, targets);
    return tables;
  };
  const tables = await prepare().catch(async (error: unknown) => {
    await connection.close();
    throw error;
  });
  onOpened?.(connection.foundFormat);
  const codeChanges = new CodeWatcher();
  const runtime: Runtime = {
    connection,
    isTool: user === "tool" || user === "rehearsal",
    isReadOnly: migration === "never",
    projectionRegistry,
    families: records,
    projections,
    eventRegistry,
    tables,
    codeChanges,
    time: new Time(clock),
    tail: new Tail(connection),
    scopes: new SeenScopes(connection),
    outages: new Outages(),
    issued: new IssuedTokens(connection.lineage),
    report,
    tracing,
    closing: closing,
    jobs,
    workers: new Set(),
    services: new Set(),
  };
  codeChanges.watch(runtime);
  return runtime;
}
