import type { CallByName } from "@foldwork/events";
import {
  FoldworkError,
  field,
  internals,
  type LoggedEvent,
  type Scope,
  validateNow,
} from "@foldwork/events";
import type { View } from "@foldwork/machines";
import type { Query, Reach, TableSource } from "@foldwork/projections";
import {
  agendas,
  type Definition,
  lanes,
  mailboxes,
  Rows,
  type Source,
} from "@foldwork/projections";
import { z } from "zod";
import { Pool } from "../async/pool.ts";
import { childOf } from "../async/signals.ts";
import { erasedThrough, readForgotten, requireHistoryAt, unrecordedIn } from "../log/forgotten.ts";
import { lastByTime, lastOfCompleteTransaction } from "../log/read.ts";
import { knownFrom } from "../log/removals.ts";
import { Halt, replay } from "../projections/replay.ts";
import { scratchTable, type Table } from "../projections/table.ts";
import { requireCursor } from "../read/feed-pages.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { Log, Scratch, StoredEvent } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import type { AnyOperation } from "../write/invoke.ts";
import { invoke, viewOf } from "../write/invoke.ts";

/** A point in the log's history. */
export type Moment = { readonly seq: number } | { readonly time: Date | string };

/** A view with every query, as of a moment in the past. Close it to free its tables. */
export interface Past extends View, AsyncDisposable {
  /** The last `seq` of the last complete transaction at or before the requested moment. */
  readonly seq: number;
  /** The time that queries on this view take as the current time. */
  readonly now: string;
  close(): Promise<void>;
}

export const moment = z
  .strictObject({ seq: field.seq.optional(), time: field.time.optional() })
  .refine(
    ({ seq, time }) => (seq === undefined) !== (time === undefined),
    "give either seq or time",
  );

/** Returns the last event of the last complete transaction at or before the given moment. */
export async function lastAt(
  log: Log,
  { seq, time = "" }: z.output<typeof moment>,
  head: number,
): Promise<StoredEvent | undefined> {
  requireCursor(seq ?? 0, head);
  if (seq !== undefined) return lastOfCompleteTransaction(log, seq);
  const event = await lastByTime(log, time, head);
  return event && lastOfCompleteTransaction(log, event.transactionEnd);
}

/** Opens a view of the past. `find` looks up an operation by its name. */
export async function openPast(
  { runtime, access }: Host,
  given: unknown,
  find: (name: string) => AnyOperation,
): Promise<Past> {
  admit(runtime);
  const point = validateNow(moment, given, "at");
  const { connection } = runtime;
  const head = await connection.head();
  const last = await lastAt(connection, point, head);
  const seq = last?.transactionEnd ?? 0;
  // If the events after `seq` were removed, a requested time may fall anywhere among them.
  const [next] = await connection.events({ after: seq, through: head, limit: 1 });
  const source = new PastSource(
    runtime,
    access.scope,
    { seq, asked: point.seq ?? Math.max(seq, (next?.seq ?? 0) - 1) },
    point.time || (last?.at ?? new Date(0).toISOString()),
  );
  await source.refresh().catch(async (error: unknown) => {
    await source.stop();
    throw error;
  });
  const close = (): Promise<void> => source.stop();
  const query: Query = async (read) => {
    admit(runtime);
    return source.turns.use(async () => {
      await source.refresh();
      for (;;) {
        const answer = await read(new Rows(source, access));
        if (!(await source.refresh())) return answer;
      }
    });
  };
  const call: CallByName = async (name, input) => invoke({ query }, find(name), input);
  return Object.assign(viewOf(query), {
    [internals]: { call },
    seq: source.head,
    now: source.now,
    close,
    [Symbol.asyncDispose]: close,
  });
}

/** The projections whose rows outlive their events, and that queries read. */
const outlivingProjections = [lanes, mailboxes, agendas];

/** Replays each projection into a scratch table when it is first read. */
class PastSource implements Source {
  readonly head: number;
  readonly now: string;
  readonly turns = new Pool(1, () => ({}), "this view of the past is closed");
  readonly #runtime: Runtime;
  readonly #tables = new Map<Definition, Table>();
  readonly #life: AbortController;
  #scratch: Scratch | undefined;
  #sealed = 0;

  readonly #scope: Scope;
  /** The requested `seq`, which is beyond `head` if the events in between were removed. */
  readonly #asked: number;
  /**
   * Whether a compaction ran after the requested `seq`, so that a row may have outlived its events.
   */
  #wasCompacted = false;

  constructor(
    runtime: Runtime,
    scope: Scope,
    { seq, asked }: { seq: number; asked: number },
    now: string,
  ) {
    this.#scope = scope;
    this.#asked = asked;
    this.#runtime = runtime;
    this.#life = childOf(runtime.connection.lineage.history);
    this.head = seq;
    this.now = now;
    runtime.services.add(this);
  }

  /**
   * Drops the scratch tables if a redaction, compaction or erasure has happened since they were
   * folded, and returns whether one has.
   */
  async refresh(): Promise<boolean> {
    const { connection } = this.#runtime;
    this.#life.signal.throwIfAborted();
    const forgotten = await readForgotten(connection);
    if (forgotten.seq === this.#sealed) return false;
    await this.#clear();
    const { compactedAt: unrecordedAt } = unrecordedIn(forgotten);
    const erased = await erasedThrough(connection, forgotten, this.#scope.realm);
    requireHistoryAt(this.#asked, Math.max(unrecordedAt, erased));
    this.#wasCompacted = this.#asked < forgotten.compactedAt;
    this.#sealed = forgotten.seq;
    return true;
  }

  async table(projection: Definition, reach: Reach = "namespace"): Promise<TableSource> {
    const table = await this.#folded(projection);
    if (!this.#wasCompacted || !outlivingProjections.some(({ name }) => name === projection.name))
      return table;
    const requireKnown = async (rows: { id: string } | Partial<Scope>): Promise<void> =>
      requireHistoryAt(
        this.#asked,
        (await knownFrom(this.#runtime.connection, projection.name, rows, this.#asked)) ?? 0,
      );
    const { realm, namespace } = this.#scope;
    const within = reach === "store" ? {} : reach === "realm" ? { realm } : { realm, namespace };
    return {
      get: (id) =>
        requireKnown(projection.name === lanes.name ? within : { id }).then(() => table.get(id)),
      page: (index, range) => requireKnown(within).then(() => table.page(index, range)),
      ranges: () => requireKnown(within).then(() => table.ranges()),
    };
  }

  async #folded(projection: Definition): Promise<Table> {
    const { projectionRegistry, connection } = this.#runtime;
    this.#life.signal.throwIfAborted();
    const definition = projectionRegistry.resolve(projection);
    const ready = this.#tables.get(definition);
    if (ready) {
      await ready.trim();
      return ready;
    }
    this.#scratch ??= await connection.scratch();
    const table = await scratchTable(this.#scratch, definition);
    const onPage = (): void => this.#life.signal.throwIfAborted();
    await replay(connection, [table], this.head, { onPage }).catch((error: unknown) => {
      throw error instanceof Halt ? error.error : error;
    });
    this.#tables.set(definition, table);
    return table;
  }

  stream(
    scope: Scope,
    stream: string | undefined,
    after: number,
    visible?: Partial<Scope>,
  ): AsyncIterable<LoggedEvent> {
    const { eventRegistry, connection } = this.#runtime;
    return eventRegistry.stream(
      connection,
      { ...scope, stream, after, through: this.head },
      visible,
    );
  }

  async stop(): Promise<void> {
    this.#life.abort(new FoldworkError("closed", "this view of the past is closed"));
    await this.turns.drain();
    await this.#clear();
    this.#runtime.services.delete(this);
  }

  async #clear(): Promise<void> {
    const scratch = this.#scratch;
    this.#scratch = undefined;
    this.#tables.clear();
    await scratch?.close();
  }
}
