import {
  type Awaitable,
  andThen,
  type EventsOf,
  type EventType,
  requireFunction,
  type Scope,
  validateNow,
} from "@foldwork/events";
import type { Call, CommandOperation, CommandOptions, View } from "@foldwork/machines";
import { methodsOf } from "@foldwork/machines";
import {
  type Access,
  definitionOf,
  type Key,
  type Projection,
  type ProjectionReader,
  type Query,
} from "@foldwork/projections";
import type { Observable } from "rxjs";
import type { Door } from "../access/door.ts";
import { openDoor } from "../access/door.ts";
import type { Exposed } from "../access/exposure.ts";
import { hostOperations, type OnEngine } from "../access/operations.ts";
import type { Caller } from "../access/rights.ts";
import { exportRealm } from "../admin/export.ts";
import type { LongOptions } from "../admin/long.ts";
import { type Moment, openPast, type Past } from "../admin/past.ts";
import { scopeOperations } from "../admin/scopes.ts";
import { type Consumers, consumerOperations } from "../feeds/checkpoints.ts";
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
import { engineJobs } from "../jobs/api.ts";
import type { EngineItems } from "../jobs/many.ts";
import { manyOperations } from "../jobs/many.ts";
import { shortHash } from "../log/codec.ts";
import { hashAt } from "../log/read.ts";
import { type EngineOutbox, engineOutbox, outboxOperations } from "../outbox/api.ts";
import { type ProjectionProgress, progressOf } from "../read/background.ts";
import { type Database, readingDatabase } from "../read/database.ts";
import { type FeedFilter, storeFilter } from "../read/filter.ts";
import { type NamedCall, operationNamed } from "../read/named.ts";
import { readRows } from "../read/reads.ts";
import { narrow } from "../read/scope.ts";
import { type RedactOptions, redact } from "../retention/redact.ts";
import type { RedactReport } from "../retention/redaction.ts";
import { type EngineRuns, engineRuns } from "../runs/api.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { Recorder } from "../workers/report-recorder.ts";
import { type Telemetry, telemetryOperations } from "../workers/telemetry.ts";
import { builtInWork } from "../write/commands.ts";
import { callingOn, submitTraced } from "../write/host.ts";
import {
  type Commands,
  calling,
  createCommands,
  type Submit,
  type Tx,
  transactionWork,
} from "../write/transaction.ts";
import { untilClaimed } from "../write/waiting-claim.ts";
import type { Writer } from "../write/writer.ts";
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
  /** For the command and the HTTP handler. It is not public, and may change in any release. */
  readonly "~call": NamedCall;
  /** For the HTTP handler: answers a request in the trace that its headers name. */
  "~traced"<T>(headers: Headers, answer: () => T): T;
  /** For the HTTP handler: the cursor after which the last `count` matches up to `through` come. */
  "~cursorOfLast"(filter: object, stretch: { count: number; through: number }): Promise<number>;
  /** For the HTTP handler: refuses what `events` would for a gap after its cursor, and reads no event. */
  "~requireNoGaps"(options: object): Promise<void>;
  /** For the HTTP handler: the chain's hash at a `seq`, unless that lies within a gap. */
  "~hashAt"(seq: number): Promise<string | undefined>;
  /** As `~call`, for a caller from outside. */
  "~as"(caller: Caller, exposed?: Exposed): Door;
}

export function createHandle(
  runtime: Runtime,
  writer: Writer,
  recorder: Recorder,
  access: Access,
): ScopedEngine {
  const submit: Submit = async (make) => {
    admit(runtime);
    return runtime.outages.watch(andThen(make(), (work) => submitTraced(host, work)));
  };
  const query: Query = async (read, names) => {
    admit(runtime);
    return runtime.outages.watch(readRows(runtime, access, read, names));
  };
  const host = { runtime, writer, recorder, access };
  const wait: Call<CommandOperation> = async (claim, input, options) => {
    admit(runtime);
    return runtime.outages.watch(
      untilClaimed(host, claim, input, builtInWork(access, claim, input, options)),
    );
  };
  const call = calling(access, submit, query, wait);
  const commands = createCommands(access, submit, query, call);
  const callHost = callingOn(host);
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
  let db: Database | undefined;
  return {
    ...commands,
    ...access.scope,
    get db() {
      db ??= readingDatabase(runtime);
      return db;
    },
    scopes: () =>
      callHost(scopeOperations.list, {
        [access.root ? "allRealms" : "allNamespaces"]: true,
      }) as ReturnType<ScopedEngine["scopes"]>,
    scope: (scope) => createHandle(runtime, writer, recorder, narrow(access, scope)),
    projection: (projection) => ({
      ...commands.projection(projection),
      ...progressOf(runtime, definitionOf(projection)),
    }),
    transaction: (callback, options) => submit(() => transactionWork(access, callback, options)),
    head: (filter) => runtime.outages.watch(head(runtime, access, filter)),
    // The filter lets through only the types that it names, which the compiler cannot follow.
    events: ((options = {}) => events(runtime, access, options)) as ScopedEngine["events"],
    feed: ((options = {}) => feed(runtime, access, options)) as ScopedEngine["feed"],
    watch: (read) => watch(runtime, access, read),
    consume: consume as Consume,
    items: {
      ...commands.items,
      ...methodsOf<Pick<EngineItems, keyof typeof manyOperations>, OnEngine>(
        manyOperations,
        callHost,
      ),
    },
    jobs: engineJobs(commands.jobs, callHost),
    consumers: methodsOf(consumerOperations, callHost),
    outbox: engineOutbox({
      outbox: {
        ...commands.outbox,
        ...methodsOf<Pick<EngineOutbox, "resend">, OnEngine>(outboxOperations, callHost),
      },
      call: callHost,
      consume: consume as Consume,
    }),
    runs: engineRuns(runtime, access, { runs: commands.runs, query, submit }),
    workers: workersApi(runtime, writer, access),
    telemetry: methodsOf(telemetryOperations, callHost),
    async "~call"(name, input, options) {
      const own = hostOperations.find((one) => one.name === name);
      return own
        ? callHost(own, input, options)
        : call(operationNamed(runtime, name), input, options);
    },
    "~traced": (headers, answer) =>
      runtime.tracing ? runtime.tracing.continuing(headers, answer) : answer(),
    "~cursorOfLast": (filter, stretch) => cursorOfLast(runtime, access, filter, stretch),
    "~requireNoGaps": (options) => requireNoGaps(runtime, access, options),
    "~hashAt": (seq) => hashAt(runtime.connection, seq).then((hash) => hash && shortHash(hash)),
    "~as": (caller, exposed) => openDoor(host, caller, exposed),
    redact: (options) => redact(host, options),
    export: (options) => exportRealm(runtime, access.scope.realm, options),
    at: (moment) => openPast(runtime, access, moment),
  };
}
