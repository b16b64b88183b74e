import type { Lineage, StoredEvent } from "@foldwork/engine/port";
import {
  CheckpointTracker,
  type ConsumerRow,
  fromConsumerRow,
  type Prefetch,
  type Prefetched,
  type StoredConsumer,
  stateFacts,
  type Transaction,
  toConsumerRow,
} from "@foldwork/engine/port";
import { and, eq, sql } from "drizzle-orm";
import { readEvents, readStubs, rewriteLog } from "./log.ts";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { sendPrefetch } from "./prefetch.ts";
import { catalog, consumers, dropped, facts, store } from "./schema.ts";
import type { FoundState } from "./state.ts";
import { parseState, stateQuery } from "./state.ts";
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
import { BufferedWriter } from "./write-set.ts";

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
    checksum: slot("checksum"),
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
  /** Whether the transaction changed the format, the fence, the catalog or one of the `stateFacts`. */
  changedState = false;
  readonly began: FoundState;
  readonly #pipeline: PipelinedTransaction;
  readonly #checkpointTracker: CheckpointTracker;

  constructor(
    pipeline: PipelinedTransaction,
    began: FoundState,
    prefetched: Prefetched | "assumed",
  ) {
    const { head, hash, text, nowMs } = began;
    const { format, fence, catalog, facts } = parseState(text);
    const checkpointTracker = new CheckpointTracker(catalog ?? [], head);
    const writer = new BufferedWriter(pipeline);
    const changeState = (call: BoundStatement): Promise<void> => {
      this.changedState = true;
      return pipeline.write(call);
    };
    this.began = began;
    this.#pipeline = pipeline;
    this.#checkpointTracker = checkpointTracker;
    this.transaction = {
      state: {
        head,
        hash,
        nowMs: Math.floor(nowMs),
        format,
        fence,
        catalog: checkpointTracker.catalog,
        facts: facts ?? {},
      },
      ...(prefetched === "assumed" ? { isOptimistic: true } : { prefetched }),
      events: (query) => readEvents(pipeline, query),
      append: (events) => {
        this.last = events.at(-1) ?? this.last;
        checkpointTracker.head = this.last?.seq ?? checkpointTracker.head;
        return writer.append(events);
      },
      stubs: (query) => readStubs(pipeline, query),
      rewrite: (changes) => rewriteLog(pipeline, changes),
      table: ({ id }) => tableOn(pipeline, writer, id),
      createTable: async (table) => {
        this.changedState = true;
        const [made] = await pipeline.readRaw(createTable(table));
        return { ...table, id: Number(made?.[0]), checkpoint: 0, fault: null };
      },
      dropTable: async (entry) => {
        this.dropped = true;
        await changeState(deleteTable(entry));
        await pipeline.write(noteDropped(entry));
      },
      promoteTable: (entry) => changeState(promoteTable(entry)),
      setView: (name, entry) => setView(pipeline, name, entry !== undefined),
      setCheckpoint: (id, checkpoint, fault) => checkpointTracker.move(id, checkpoint, fault),
      consumers: async () => (await pipeline.read(allConsumers())).map(consumerOf),
      consumer: async (scope, name) =>
        (await pipeline.read(getConsumer({ ...scope, name }))).map(consumerOf)[0],
      putConsumer: (consumer) => pipeline.write(putConsumer(toConsumerRow(consumer))),
      deleteConsumer: (scope, name) => pipeline.write(deleteConsumer({ ...scope, name })),
      setFence: (fence) => changeState(setFence(fence ?? {})),
      setFormat: (format) => changeState(inline(db.update(store).set({ format }).getSQL())),
      fact: (name) => readFact(pipeline, name),
      facts: (prefix) => pipeline.read(selectFacts({ prefix })),
      setFact(name, value) {
        const call = (value === undefined ? deleteFact : putFact)({ name, value });
        return stateFacts.includes(name) ? changeState(call) : pipeline.write(call);
      },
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
    const { call, decode } = stateQuery(lineage);
    const [rows, prefetched] = await Promise.all([
      pipeline.readRaw(call),
      sendPrefetch(pipeline, prefetch),
    ]);
    return new Session(pipeline, decode(rows), prefetched);
  }

  /** Writes the checkpoints that have changed. Call this just before the commit. */
  async writeCheckpoints(): Promise<void> {
    for (const mark of this.#checkpointTracker.changes()) {
      this.changedState = true;
      await this.#pipeline.write(setCheckpoint(mark));
    }
  }
}

export async function readFact(
  pipeline: PipelinedTransaction,
  name: string,
): Promise<string | undefined> {
  return (await pipeline.read(getFact({ name })))[0]?.value;
}

function consumerOf(row: AsText<ConsumerRow>): StoredConsumer {
  return fromConsumerRow({ ...row, checkpoint: Number(row.checkpoint) });
}
