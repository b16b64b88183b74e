import type { Lineage, StoredEvent } from "@foldwork/engine/port";
import {
  type CatalogRow,
  CheckpointTracker,
  firstHash,
  type Prefetch,
  type Prefetched,
  type State,
  type StoredConsumer,
  stateFacts,
  type Transaction,
} from "@foldwork/engine/port";
import { FoldworkError } from "@foldwork/events";
import { and, eq, sql } from "drizzle-orm";
import { appendEvents, knownHash, lastEvent, readEvents, readStubs, rewriteLog } from "./log.ts";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { sendPrefetch } from "./prefetch.ts";
import { catalog, consumers, dropped, facts, store } from "./schema.ts";
import {
  type AsText,
  type BoundStatement,
  db,
  inline,
  selection,
  slot,
  statement,
} from "./statement.ts";
import { tableOn } from "./table.ts";
import { setView } from "./views.ts";

const last = lastEvent.as("last");
const readState = selection(
  db
    .select({
      format: store.format,
      holder: store.fenceHolder,
      since: store.fenceSince,
      expiresAt: store.fenceExpiresAt,
      head: last.seq,
      hash: last.hash,
      knownHash,
      // `now()` would be the time before the wait for the lock.
      nowMs: sql<number>`floor(extract(epoch from clock_timestamp()) * 1000)`,
      catalog: sql<string | null>`(select json_agg(${catalog} order by id) from ${catalog})`,
      facts: sql<
        string | null
      >`(select json_object_agg(name, value) from ${facts} where name in ${stateFacts})`,
    })
    .from(store)
    .leftJoin(last, sql`true`),
);

const selectHead = selection(
  db
    .select({ head: last.seq, hash: last.hash, knownHash })
    .from(sql`(select) as one`)
    .leftJoin(last, sql`true`),
);
const selectFacts = selection(
  db
    .select()
    .from(facts)
    .where(sql`starts_with(${facts.name}, ${slot("prefix")})`)
    .orderBy(facts.name),
);

const theTable = eq(catalog.id, slot("id"));
const createTable = statement(
  () =>
    sql`insert into ${catalog} (name, version, shadow, checkpoint) values (${slot("name")}, ${slot("version")}, ${slot("shadow")}, 0) returning id`,
);
const deleteTable = statement(() => db.delete(catalog).where(theTable));
const noteDropped = statement(() => db.insert(dropped).values({ tableId: slot("id") }));
const promoteTable = statement(() => db.update(catalog).set({ shadow: false }).where(theTable));
const setCheckpoint = statement(() =>
  db
    .update(catalog)
    .set({ checkpoint: slot("checkpoint"), fault: slot("fault") })
    .where(theTable),
);
const setFence = statement(() =>
  db.update(store).set({
    fenceHolder: slot("holder"),
    fenceSince: slot("since"),
    fenceExpiresAt: slot("expiresAt"),
  }),
);

const theFact = eq(facts.name, slot("name"));
const getFact = selection(db.select({ value: facts.value }).from(facts).where(theFact));
const deleteFact = statement(() => db.delete(facts).where(theFact));
const putFact = statement(() =>
  db
    .insert(facts)
    .values({ name: slot("name"), value: slot("value") })
    .onConflictDoUpdate({ target: facts.name, set: { value: slot("value") } }),
);

const savepointSteps = {
  open: "savepoint foldwork",
  release: "release foldwork",
  "roll back": "rollback to foldwork; release foldwork",
};

const consumerKey = [consumers.realm, consumers.namespace, consumers.name];
const theConsumer = and(...consumerKey.map((column) => eq(column, slot(column.name))));
const allConsumers = selection(
  db
    .select()
    .from(consumers)
    .orderBy(...consumerKey),
);
const getConsumer = selection(db.select().from(consumers).where(theConsumer));
const deleteConsumer = statement(() => db.delete(consumers).where(theConsumer));
const putConsumer = statement(() => {
  const set = {
    checkpoint: slot("checkpoint"),
    holder: slot("holder"),
    expiresAt: slot("expiresAt"),
    fault: slot("fault"),
  };
  return db
    .insert(consumers)
    .values({ realm: slot("realm"), namespace: slot("namespace"), name: slot("name"), ...set })
    .onConflictDoUpdate({ target: consumerKey, set });
});

/** A transaction or a snapshot, as the engine sees it. */
export class Session {
  readonly transaction: Transaction;
  /** Whether the transaction dropped a table, whose rows `sweep` must delete. */
  dropped = false;
  /** The last event that the transaction appended. */
  last: StoredEvent | undefined;
  readonly #pipeline: PipelinedTransaction;
  readonly #checkpointTracker: CheckpointTracker;

  private constructor(
    pipeline: PipelinedTransaction,
    state: State,
    checkpointTracker: CheckpointTracker,
    prefetched: Prefetched,
  ) {
    this.#pipeline = pipeline;
    this.#checkpointTracker = checkpointTracker;
    this.transaction = {
      state,
      prefetched,
      events: (query) => readEvents(pipeline, query),
      append: (events) => {
        this.last = events.at(-1) ?? this.last;
        checkpointTracker.head = this.last?.seq ?? checkpointTracker.head;
        return appendEvents(pipeline, events);
      },
      stubs: (query) => readStubs(pipeline, query),
      rewrite: (changes) => rewriteLog(pipeline, changes),
      table: ({ id }) => tableOn(pipeline, id),
      createTable: async (table) => {
        const [made] = await pipeline.readRaw(createTable(table));
        return { ...table, id: Number(made?.[0]), checkpoint: 0, fault: null };
      },
      dropTable: async (entry) => {
        this.dropped = true;
        await pipeline.write(deleteTable(entry));
        await pipeline.write(noteDropped(entry));
      },
      promoteTable: (entry) => pipeline.write(promoteTable(entry)),
      setView: (name, entry) => setView(pipeline, name, entry !== undefined),
      setCheckpoint: (id, checkpoint, fault) => checkpointTracker.move(id, checkpoint, fault),
      consumers: async () => (await pipeline.read(allConsumers())).map(consumerOf),
      consumer: async (scope, name) =>
        (await pipeline.read(getConsumer({ ...scope, name }))).map(consumerOf)[0],
      putConsumer: (consumer) => pipeline.write(putConsumer(consumer)),
      deleteConsumer: (scope, name) => pipeline.write(deleteConsumer({ ...scope, name })),
      setFence: (fence) => pipeline.write(setFence(fence ?? {})),
      setFormat: (format) => pipeline.write(inline(db.update(store).set({ format }).getSQL())),
      fact: (name) => readFact(pipeline, name),
      facts: (prefix) => pipeline.read(selectFacts({ prefix })),
      setFact: (name, value) =>
        pipeline.write((value === undefined ? deleteFact : putFact)({ name, value })),
      savepoint(step) {
        if (step === "roll back") pipeline.interrupt();
        pipeline.queue({ text: savepointSteps[step] });
      },
      withClient: (use) => pipeline.lend(async (client) => use(client as never)),
    };
  }

  static async begin(
    pipeline: PipelinedTransaction,
    lineage: Lineage,
    prefetch?: Prefetch,
  ): Promise<Session> {
    const [row, prefetched] = await Promise.all([
      checked(lineage, (known) => pipeline.read(readState({ known }))),
      sendPrefetch(pipeline, prefetch),
    ]);
    const { holder, since, expiresAt } = row;
    const head = Number(row.head);
    const stored: CatalogRow[] = JSON.parse(row.catalog ?? "[]");
    const checkpointTracker = new CheckpointTracker(stored, head);
    const state = {
      head,
      hash: row.hash ?? firstHash,
      nowMs: Number(row.nowMs),
      format: Number(row.format),
      fence: holder === null ? null : { holder, since, expiresAt: expiresAt ?? "" },
      catalog: checkpointTracker.catalog,
      facts: JSON.parse(row.facts ?? "{}"),
    };
    return new Session(pipeline, state, checkpointTracker, prefetched);
  }

  /** Writes the changed checkpoints and commits. Then sends `notify` if the log grew. */
  async commit(notify: BoundStatement): Promise<void> {
    for (const mark of this.#checkpointTracker.changes())
      await this.#pipeline.write(setCheckpoint(mark));
    await this.#pipeline.commit(
      this.#checkpointTracker.head > this.transaction.state.head ? notify : undefined,
    );
  }
}

/**
 * Reads a row that includes the head, and checks with the lineage that the log has not gone
 * backwards.
 */
async function checked<Row extends Record<"head" | "hash" | "knownHash", string | null>>(
  lineage: Lineage,
  read: (known: number) => Promise<Row[]>,
): Promise<Row> {
  const { seq, found } = lineage.check();
  const [row] = await read(seq);
  if (!row) throw lostStoreRow();
  found({ seq: Number(row.head), hash: row.hash ?? firstHash }, row.knownHash ?? undefined);
  return row;
}

export async function readHead(pipeline: PipelinedTransaction, lineage: Lineage): Promise<number> {
  return Number((await checked(lineage, (known) => pipeline.read(selectHead({ known })))).head);
}

export async function readFact(
  pipeline: PipelinedTransaction,
  name: string,
): Promise<string | undefined> {
  return (await pipeline.read(getFact({ name })))[0]?.value;
}

export function lostStoreRow(): FoldworkError {
  return new FoldworkError(
    "corrupt",
    "the store has lost its row in foldwork_store; restore it from a backup",
  );
}

function consumerOf(row: AsText<StoredConsumer>): StoredConsumer {
  return { ...row, checkpoint: Number(row.checkpoint) };
}
