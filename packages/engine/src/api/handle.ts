import type { CallByName } from "@foldwork/events";
import {
  type Awaitable,
  type EventsOf,
  type EventType,
  internals,
  requireFunction,
  type Scope,
  validateNow,
} from "@foldwork/events";
import type { CommandOptions, Modules, View } from "@foldwork/machines";
import { bindModule, bindModules } from "@foldwork/machines";
import type { ReachOptions } from "@foldwork/projections";
import {
  definitionOf,
  type Key,
  type Projection,
  type ProjectionReader,
  reachOf,
} from "@foldwork/projections";
import type { Observable } from "rxjs";
import type { Exposed } from "../access/exposure.ts";
import { OutsideCaller } from "../access/outside-caller.ts";
import { engineOperations, operationNamed } from "../access/registry.ts";
import type { Caller } from "../access/rights.ts";
import type { OperationSchemas } from "../access/schemas.ts";
import { schemasOf } from "../access/schemas.ts";
import { exportRealm } from "../admin/export.ts";
import type { LongOptions } from "../admin/long.ts";
import { type Moment, openPast, type Past } from "../admin/past.ts";
import { scopeOperations } from "../admin/scopes.ts";
import type { Status } from "../admin/status.ts";
import { status } from "../admin/status.ts";
import type { Causes } from "../admin/why.ts";
import type { Consumers } from "../feeds/checkpoints.ts";
import {
  type Consume,
  type Consumer,
  type ConsumerHandler,
  consumeOptions,
} from "../feeds/consume.ts";
import { RunningConsumer } from "../feeds/consumer.ts";
import {
  cursorOfLast,
  type EventsOptions,
  events,
  type FeedOptions,
  feed,
  head,
  type LastEvents,
  requireNoGaps,
} from "../feeds/feed.ts";
import { ConsumerGroup } from "../feeds/group.ts";
import { watch } from "../feeds/watch.ts";
import type { EngineJobs } from "../jobs/api.ts";
import type { EngineItems } from "../jobs/many.ts";
import { shortHash } from "../log/codec.ts";
import { hashAt } from "../log/read.ts";
import type { EngineOutbox } from "../outbox/api.ts";
import { startSink } from "../outbox/api.ts";
import type { Sink } from "../outbox/sink.ts";
import { type ProjectionProgress, progressOf } from "../read/background.ts";
import { type Database, readingDatabase } from "../read/database.ts";
import { type FeedFilter, storeFilter } from "../read/filter.ts";
import { readCurrent } from "../read/reads.ts";
import { narrow } from "../read/scope.ts";
import { type RedactOptions, redact } from "../retention/redact.ts";
import type { RedactReport } from "../retention/redaction.ts";
import { retainInBackground } from "../retention/retain.ts";
import type { ForgetReport, ForgetSubjectOptions } from "../retention/subject.ts";
import { forget } from "../retention/subject.ts";
import type { EngineRuns } from "../runs/api.ts";
import { runExtras } from "../runs/api.ts";
import { admit } from "../runtime.ts";
import type { Roster } from "../workers/operations.ts";
import type { Telemetry } from "../workers/telemetry.ts";
import type { Host } from "../write/host.ts";
import { engineTarget, invoke, sourceOn } from "../write/invoke.ts";
import {
  type Commands,
  type Tx,
  transactionWork,
  usersCommands,
  withLazyDb,
} from "../write/transaction.ts";
import { type Workers, workersApi } from "./workers.ts";

/** The engine within one realm and namespace. */
export interface ScopedEngine extends Commands, Scope {
  /** Returns a handle on this engine in another scope. A scoped handle cannot leave its realm. */
  scope(scope: Partial<Scope>): ScopedEngine;
  /**
   * Lists the realms and namespaces that have events. A scoped handle lists only those of its
   * realm.
   */
  scopes(): Promise<{ readonly rows: readonly Scope[] }>;
  /**
   * A Drizzle database for reading your own tables and projections' typed tables. To write, use
   * `tx.db`.
   */
  readonly db: Database;
  /** Returns the queries on one of your projections, and methods to follow its table's progress. */
  projection<Row, Indexes, K extends Key>(
    projection: Projection<Row, Indexes, K>,
  ): ProjectionReader<Row, Indexes, K> & ProjectionProgress;
  /**
   * Runs the callback once, and commits all its changes or none. Inside the callback, use `tx` and
   * not the engine.
   */
  transaction<T>(callback: (tx: Tx) => Awaitable<T>, options?: CommandOptions): Promise<T>;
  /**
   * Returns the log's last `seq`, or with a filter the last matching event's. Returns 0 if there is
   * none.
   */
  head(filter?: FeedFilter): Promise<number>;
  /** Yields events in order, reading a page at a time. Ends at the head, unless `follow` is set. */
  events<const Types extends readonly EventType[] = readonly string[]>(
    options?: EventsOptions<Types>,
  ): AsyncGenerator<EventsOf<Types>, void>;
  /**
   * Emits past events and then live ones. A feed has no backpressure, so use `events` or `consume`
   * for a slow handler.
   */
  feed<const Types extends readonly EventType[] = readonly string[]>(
    options?: FeedOptions<Types>,
  ): Observable<EventsOf<Types>>;
  /** Emits the query's result at once, and again whenever it changes. */
  watch<T>(query: (view: View) => Awaitable<T>): Observable<T>;
  readonly consume: Consume;
  readonly consumers: Consumers;
  readonly items: EngineItems;
  readonly jobs: EngineJobs;
  readonly outbox: EngineOutbox;
  readonly runs: EngineRuns;
  readonly workers: Workers;
  readonly telemetry: Telemetry;
  /**
   * Returns an event, its cause, and so on to the first. The root engine follows them through every
   * realm, and a scoped handle through its namespace, or its realm with `allNamespaces`.
   */
  why(seq: number, options?: ReachOptions): Promise<Causes>;
  /** Redacts every event and job of one subject in this realm, with their copies. */
  forget(options: ForgetSubjectOptions): Promise<ForgetReport>;
  /** Replaces the free text and JSON of some events, and of every copy that the store has. */
  redact(options: RedactOptions): Promise<RedactReport>;
  /**
   * Yields this realm's events as JSON Lines, one line at a time, for the realm's owner to keep.
   */
  export(options?: LongOptions): AsyncGenerator<string, void>;
  /** Opens a read-only view of the past. */
  at(moment: Moment): Promise<Past>;
}

/** The methods of a handle that the CLI and the HTTP handler need, beyond its public ones. */
export interface EngineInternals {
  readonly storeId: string;
  readonly call: CallByName;
  /** Returns this handle's operations for an outside caller, whose every call is authorized. */
  as(caller: Caller, exposed?: Exposed): OutsideCaller;
  /** Returns the JSON Schemas of the operations that outside callers are offered. */
  schemas(exposed?: Exposed): OperationSchemas[];
  /** Returns the store's status, with only the problems within this reach of the handle. */
  status(reach: ReachOptions): Promise<Status>;
  /** Returns the head and the store's clock. */
  moment(): Promise<{ seq: number; now: string }>;
  /** Starts to apply the retention policy, as a worker does. */
  retain(): void;
  /** Answers a request in the trace that its headers name. */
  traced<T>(headers: Headers, answer: () => T): T;
  /** Returns the cursor just before the last `count` matching events up to `through`. */
  cursorOfLast(filter: object, range: LastEvents): Promise<number>;
  /** Throws what `events` would throw for a gap after its cursor, without reading any event. */
  requireNoGaps(options: object): Promise<void>;
  /**
   * Returns the hash chain's value at a `seq`, or `undefined` if that lies within a gap of removed
   * events.
   */
  hashAt(seq: number): Promise<string | undefined>;
}

export function createHandle(host: Host): ScopedEngine {
  const { runtime, access } = host;
  const target = engineTarget(host);
  const source = sourceOn(target, engineOperations);
  const consume = (options: unknown, handler: ConsumerHandler): Consumer => {
    admit(runtime);
    const settings = validateNow(consumeOptions, options, "consume");
    requireFunction(handler, "consume");
    storeFilter(access, settings);
    const { partitions } = settings;
    return partitions === undefined
      ? new RunningConsumer(host, settings, handler)
      : new ConsumerGroup(host, { ...settings, partitions }, handler);
  };
  const modules = bindModules(source, {
    outbox: () => ({
      sink: (sink: Sink, options?: object) => startSink(consume as Consume, sink, options),
    }),
    runs: () => runExtras(host),
  }) as Pick<ScopedEngine, Exclude<keyof Modules, "events">>;
  const own: Omit<ScopedEngine, keyof typeof modules | "db"> = {
    ...usersCommands(target),
    realm: access.scope.realm,
    namespace: access.scope.namespace,
    scopes: () =>
      invoke(target, scopeOperations.list, {
        [access.root ? "allRealms" : "allNamespaces"]: true,
      }) as ReturnType<ScopedEngine["scopes"]>,
    scope: (scope) => createHandle({ ...host, access: narrow(access, scope) }),
    transaction: (callback, options) =>
      target.submit(() => transactionWork(access, callback, options)),
    head: (filter) => runtime.outages.watch(head(runtime, access, filter)),
    // The filter lets through only the types that it names, which the compiler cannot follow.
    events: ((options = {}) => events(runtime, access, options)) as ScopedEngine["events"],
    feed: ((options = {}) => feed(runtime, access, options)) as ScopedEngine["feed"],
    watch: (read) => watch(runtime, access, read),
    consume: consume as Consume,
    consumers: bindModule<Consumers>(source, "consumers"),
    telemetry: bindModule<Telemetry>(source, "telemetry"),
    workers: { ...bindModule<Roster>(source, "workers"), ...workersApi(host) },
    why: bindModule<Pick<ScopedEngine, "why">>(source, "log").why,
    forget: (options) => forget(host, options),
    redact: (options) => redact(host, options),
    export: (options) => exportRealm(runtime, access.scope.realm, options),
    at: (moment) => openPast(host, moment, (name) => operationNamed(runtime, name)),
  };
  const queriesOn = modules.projection;
  const projection: ScopedEngine["projection"] = (definition) => ({
    ...queriesOn(definition),
    ...progressOf(runtime, definitionOf(definition)),
  });
  const handle = Object.assign(modules, own, { projection, [internals]: createInternals(host) });
  return withLazyDb(handle, () => readingDatabase(runtime));
}

function createInternals(host: Host): EngineInternals {
  const { runtime, access } = host;
  return {
    storeId: runtime.connection.id,
    call: async (name, input, options) =>
      invoke(engineTarget(host), operationNamed(runtime, name), input, options),
    as: (caller, exposed) => new OutsideCaller(host, caller, exposed),
    status: (reach) => status(runtime, access, reachOf(access, reach)),
    moment: () => readCurrent(runtime, async ({ head, now }) => ({ seq: head, now })),
    retain: () => retainInBackground(host),
    schemas: (exposed) => schemasOf(runtime, exposed),
    traced: (headers, answer) =>
      runtime.tracing ? runtime.tracing.continuing(headers, answer) : answer(),
    cursorOfLast: (filter, range) => cursorOfLast(runtime, access, filter, range),
    requireNoGaps: (options) => requireNoGaps(runtime, access, options),
    hashAt: (seq) => hashAt(runtime.connection, seq).then((hash) => hash && shortHash(hash)),
  };
}
