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
import {
  definitionOf,
  type Key,
  type Projection,
  type ProjectionReader,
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
import { narrow } from "../read/scope.ts";
import { type RedactOptions, redact } from "../retention/redact.ts";
import type { RedactReport } from "../retention/redaction.ts";
import type { EngineRuns } from "../runs/api.ts";
import { runExtras } from "../runs/api.ts";
import { admit } from "../runtime.ts";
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
  /** The same engine in another scope. A scoped handle cannot leave its realm. */
  scope(scope: Partial<Scope>): ScopedEngine;
  /** The realms and namespaces that have events: all of them, or on a scoped handle those of its realm. */
  scopes(): Promise<{ readonly rows: readonly Scope[] }>;
  /** Drizzle, for reading your own tables and typed ones. To write, use `tx.db`. */
  readonly db: Database;
  /** The queries on one of your projections, and how far its table is behind. */
  projection<Row, Indexes, K extends Key>(
    projection: Projection<Row, Indexes, K>,
  ): ProjectionReader<Row, Indexes, K> & ProjectionProgress;
  /** Runs the callback once, and commits all that it did or nothing. Use `tx` inside it, not the engine. */
  transaction<T>(callback: (tx: Tx) => Awaitable<T>, options?: CommandOptions): Promise<T>;
  /** The log's last `seq`, or with a filter that of the last matching event; 0 for none. */
  head(filter?: FeedFilter): Promise<number>;
  /** Pulls events in order, a page at a time. It ends at the head, unless told to `follow`. */
  events<const Types extends readonly EventType[] = readonly string[]>(
    options?: EventsOptions<Types>,
  ): AsyncGenerator<EventsOf<Types>, void>;
  /** History, then live events. It has no backpressure: give slow handlers `events` or `consume`. */
  feed<const Types extends readonly EventType[] = readonly string[]>(
    options?: FeedOptions<Types>,
  ): Observable<EventsOf<Types>>;
  /** Emits the query's answer now, and again whenever it changes. */
  watch<T>(query: (view: View) => Awaitable<T>): Observable<T>;
  readonly consume: Consume;
  readonly consumers: Consumers;
  readonly items: EngineItems;
  readonly jobs: EngineJobs;
  readonly outbox: EngineOutbox;
  readonly runs: EngineRuns;
  readonly workers: Workers;
  readonly telemetry: Telemetry;
  /** Replaces the free text and JSON of some events, and of every copy that the store has. */
  redact(options: RedactOptions): Promise<RedactReport>;
  /** This realm's events as JSON Lines, one line at a time, for its owner to keep. */
  export(options?: LongOptions): AsyncGenerator<string, void>;
  /** A read-only view of the past. */
  at(moment: Moment): Promise<Past>;
}

/** What the command and the HTTP handler need of a handle, beyond its public methods. */
export interface EngineInternals {
  readonly call: CallByName;
  /** The same operations for a caller from outside, whose every call is authorized. */
  as(caller: Caller, exposed?: Exposed): OutsideCaller;
  /** The JSON Schemas of the operations that such a caller is offered. */
  schemas(exposed?: Exposed): OperationSchemas[];
  /** Answers a request in the trace that its headers name. */
  traced<T>(headers: Headers, answer: () => T): T;
  /** The cursor after which the last `count` matches up to `through` come. */
  cursorOfLast(filter: object, range: { count: number; through: number }): Promise<number>;
  /** Throws what `events` would throw for a gap after its cursor, without reading any event. */
  requireNoGaps(options: object): Promise<void>;
  /** The chain's hash at a `seq`, unless that lies within a gap. */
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
    workers: workersApi(host),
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
    call: async (name, input, options) =>
      invoke(engineTarget(host), operationNamed(runtime, name), input, options),
    as: (caller, exposed) => new OutsideCaller(host, caller, exposed),
    schemas: (exposed) => schemasOf(runtime, exposed),
    traced: (headers, answer) =>
      runtime.tracing ? runtime.tracing.continuing(headers, answer) : answer(),
    cursorOfLast: (filter, range) => cursorOfLast(runtime, access, filter, range),
    requireNoGaps: (options) => requireNoGaps(runtime, access, options),
    hashAt: (seq) => hashAt(runtime.connection, seq).then((hash) => hash && shortHash(hash)),
  };
}
