import { AsyncResource } from "node:async_hooks";
import { abortedBy, FoldworkError, nextTurn, throwIfAborted } from "@foldwork/events";
import { defer } from "../async/defer.ts";
import { hasUnfinished } from "../log/forgotten.ts";
import type { Wanted } from "../projections/prefetch.ts";
import type { Table } from "../projections/table.ts";
import type { Runtime } from "../runtime.ts";
import type { StoredEvent, Transaction } from "../store/port.ts";
import { Batch, RetryAsBulk } from "./batch.ts";
import type { Pass } from "./fence.ts";
import { currentPass, lowerFence, requireUnfenced } from "./fence.ts";
import { perform, type Work, wantedBy } from "./work.ts";
import { WriteScope } from "./write-scope.ts";

/** A batch ends at either bound, so that the event loop keeps turning. */
const batchBounds = { commands: 512, ms: 50 };
/** A background projection further behind is caught up in slices before a user's code may read it. */
const mostLagUnderLock = 1000;

/** A caller whose signal aborts while its batch is under way waits so long to learn the outcome. */
const commitGraceMs = 1000;

interface Waiting {
  readonly work: Work<unknown>;
  readonly runsUserCode: boolean;
  alone: boolean;
  givesWay: boolean;
  /** Runs it, and returns what tells its caller once the batch has committed; or nothing, to be run again alone. */
  run(writeScope: WriteScope): Promise<(() => void) | undefined>;
  fail(error: unknown): void;
}

/** The one writer loop: it takes the waiting commands, runs them in order and commits them together. */
export class Writer {
  readonly #runtime: Runtime;
  #queue = new Set<Waiting>();
  #loop: Promise<void> | undefined;
  #last: Promise<unknown> | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  submit<T>(work: Work<T>): Promise<T> {
    const { signal } = work.options;
    throwIfAborted(signal);
    if (!work.purpose) this.#promote();
    const { promise, resolve, reject } = defer<T>();
    const pass = currentPass(this.#runtime.connection.id);
    // A user's code keeps its caller's AsyncLocalStorage, not that of whoever started the loop.
    const context = work.runsUserCode ? new AsyncResource("foldwork") : undefined;
    let giveUp: NodeJS.Timeout | undefined;
    const withdraw = (): void => {
      if (!signal) return;
      if (this.#queue.delete(waiting)) reject(abortedBy(signal));
      else giveUp = setTimeout(() => reject(unanswered(signal)), commitGraceMs);
    };
    const answered = (): void => {
      signal?.removeEventListener("abort", withdraw);
      clearTimeout(giveUp);
    };
    let bulk = work.batching === "bulk";
    const waiting: Waiting = {
      work,
      runsUserCode: work.runsUserCode ?? false,
      givesWay: work.batching === "last",
      alone: work.batching === "alone" || bulk,
      async run(writeScope) {
        const { batch } = writeScope;
        try {
          if (bulk) batch.forgoUndo();
          batch.restartable = true;
          if ((batch.transaction.state.fence || pass) && work.purpose !== "lower fence")
            await passFence(writeScope, pass);
          batch.restartable = !work.runsUserCode;
          const result = await (context?.runInAsyncScope(() => perform(writeScope, work)) ??
            perform(writeScope, work));
          batch.seal();
          return () => resolve(result);
        } catch (error) {
          if (bulk) throw error;
          if (!(error instanceof RetryAsBulk)) return () => reject(error);
          [bulk, waiting.alone] = [true, true];
          return undefined;
        }
      },
      fail: reject,
    };
    signal?.addEventListener("abort", withdraw);
    if (signal) promise.then(answered, answered);
    this.#queue.add(waiting);
    this.#loop ??= this.#drain();
    this.#last = promise;
    return promise;
  }

  /** Resolves when everything submitted so far has been answered. */
  async caughtUp(): Promise<void> {
    await this.#last?.catch(() => {});
  }

  /** Resolves when nothing is waiting. */
  async idle(): Promise<void> {
    await this.#loop;
  }

  async #drain(): Promise<void> {
    // Each turn of the event loop lets the callers just answered join the next batch.
    for (await nextTurn(); this.#queue.size > 0; await nextTurn()) await this.#commitBatch();
    this.#loop = undefined;
  }

  async #commitBatch(): Promise<void> {
    const { tables, tail, known, issued } = this.#runtime;
    const present = this.#queue.size;
    const taken: Waiting[] = [];
    const needs = (table: Table, head: number): boolean =>
      !table.definition.background ||
      (isFarBehind(table, head) && (this.#first()?.runsUserCode ?? false));
    const reads = (): Wanted[] =>
      [...this.#queue].slice(0, batchBounds.commands).flatMap(({ work }) => wantedBy(work, known));
    try {
      const { answers, events } = await tables.write({ needs, reads }, (transaction) =>
        this.#runBatch(transaction, taken),
      );
      issued.committed(events);
      for (const answer of answers) answer();
      tail.committed(events);
    } catch (error) {
      // If the lock was never had, those that waited all that time fail, and latecomers get their own try.
      for (const waiting of taken.length > 0 ? taken : [...this.#queue].slice(0, present)) {
        this.#queue.delete(waiting);
        waiting.fail(error);
      }
    }
  }

  async #runBatch(
    transaction: Transaction,
    taken: Waiting[],
  ): Promise<{ answers: (() => void)[]; events: readonly StoredEvent[] }> {
    const { tables, time, issued } = this.#runtime;
    const refreshing = issued.refresh(transaction);
    if (refreshing) await refreshing;
    const { state } = transaction;
    if (hasUnfinished(state)) this.#runtime.onUnfinished?.();
    const batch = new Batch(transaction, tables, time.of(state));
    const writeScope = new WriteScope(this.#runtime, batch);
    const lagging = tables.running().some((table) => isFarBehind(table, state.head));
    const deadline = performance.now() + batchBounds.ms;
    const answers: (() => void)[] = [];
    for (const waiting of this.#queue) {
      if ((waiting.alone && taken.length > 0) || (waiting.runsUserCode && lagging)) break;
      this.#queue.delete(waiting);
      if (waiting.givesWay) {
        waiting.givesWay = false;
        this.#queue.add(waiting);
        continue;
      }
      taken.push(waiting);
      const answer = await waiting.run(writeScope);
      if (!answer) {
        taken.pop();
        this.#queue = new Set([waiting, ...this.#queue]);
        break;
      }
      answers.push(answer);
      if (waiting.alone || taken.length === batchBounds.commands || performance.now() > deadline)
        break;
    }
    return { answers, events: await batch.end() };
  }

  /** The first command of an application shows that its code is deployed, so its versions take over their typed tables. */
  #promote(): void {
    const { tables, isTool } = this.#runtime;
    if (isTool || tables.promoted.size === tables.targets.size) return;
    for (const { name } of tables.targets.keys()) tables.promoted.add(name);
  }

  #first(): Waiting | undefined {
    return this.#queue.values().next().value;
  }
}

function isFarBehind(table: Table, head: number): boolean {
  return head - table.checkpoint > mostLagUnderLock;
}

/** The first write after a fence has lapsed takes it down, in a transaction of its own. */
async function passFence(writeScope: WriteScope, pass: Pass | undefined): Promise<void> {
  const { batch, now } = writeScope;
  const { state } = batch.transaction;
  requireUnfenced(batch.fenceLowered ? { ...state, fence: null } : state, now, pass);
  if (pass?.storeId !== undefined || !state.fence || batch.fenceLowered) return;
  await writeScope.attempt(() => lowerFence(writeScope));
  batch.seal();
}

function unanswered({ reason }: AbortSignal): FoldworkError {
  return new FoldworkError(
    "aborted",
    "the signal was aborted while the store did not answer, so the outcome is unknown; try again with the same requestId",
    { outcomeUnknown: true },
    { cause: reason },
  );
}
