// The writer queues an engine's commands, and runs them in batches under the store's write lock.
// Only one batch runs at a time. Its commands run one after another in the order of submission,
// except that work marked `last` moves to the back of the queue once. A command that throws is
// undone in memory, and the rest of its batch still commits. A command's result or error reaches
// its caller only after the commit, and if the commit fails then every command in the batch fails.
// Work marked `alone` or `bulk` starts a new batch and ends it. An aborted signal withdraws a
// command that is still queued. If the command has already started, its caller waits briefly for
// the outcome, and is then told that the outcome is unknown.

import { AsyncResource } from "node:async_hooks";
import { abortedBy, FoldworkError, nextTurn, throwIfAborted } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { defer } from "../async/defer.ts";
import { currentOrigin } from "../async/handlers.ts";
import { hasUnfinished } from "../log/forgotten.ts";
import type { PrefetchRead } from "../projections/prefetch.ts";
import type { Table } from "../projections/table.ts";
import type { Runtime } from "../runtime.ts";
import type { StoredEvent, Transaction } from "../store/port.ts";
import { isWrongAssumption } from "../store/port.ts";
import { Batch, RetryAsBulk } from "./batch.ts";
import type { Pass } from "./fence.ts";
import { currentPass, lowerFence, requireUnfenced } from "./fence.ts";
import { perform, readsOf, type Work } from "./work.ts";
import { WriteScope } from "./write-scope.ts";

/** A batch ends when it reaches either limit, so that it does not block the event loop for long. */
const batchBounds = { commands: 512, ms: 50 };
/**
 * The maximum number of events that a background projection may have to fold inside a batch. One
 * that lags further is caught up in slices before user code runs.
 */
const maxLagUnderLock = 1000;

/** How long a caller whose signal aborts during its batch still waits to learn the outcome. */
const commitGraceMs = 1000;

interface QueuedWork {
  readonly work: Work<unknown>;
  readonly promise: Promise<unknown>;
  readonly runsUserCode: boolean;
  /** Whether the work needs a commit to itself. */
  alone: boolean;
  /** Whether the work moves to the back of the queue, once, when it reaches the front. */
  runsLast: boolean;
  /**
   * Runs the work, and returns a function that settles the caller's promise once the batch has
   * committed. Returns `undefined` if the work must run again alone, as bulk work.
   */
  run(writeScope: WriteScope): Promise<(() => void) | undefined>;
  fail(error: unknown): void;
}

/** Ends a batch before it takes any work, so that these projections can be checked first. */
class Unchecked {
  readonly definitions: readonly Definition[];
  constructor(definitions: readonly Definition[]) {
    this.definitions = definitions;
  }
}

/** The engine's one writer loop. It runs the queued commands in order and commits them together. */
export class Writer {
  readonly #runtime: Runtime;
  #queue = new Set<QueuedWork>();
  #loop: Promise<void> | undefined;
  /** The work in the batch that is under way. */
  #taken: QueuedWork[] = [];

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  submit<T>(work: Work<T>): Promise<T> {
    const { signal } = work.options;
    throwIfAborted(signal);
    if (!work.purpose && !this.#runtime.isTool) this.#runtime.tables.isDeployed = true;
    const { promise, resolve, reject } = defer<T>();
    const pass = currentPass(this.#runtime.connection.id);
    const origin = currentOrigin(this.#runtime.connection.id);
    // User code runs in its caller's async context, not in that of whoever started the loop.
    const context = work.runsUserCode ? new AsyncResource("foldwork") : undefined;
    let giveUp: NodeJS.Timeout | undefined;
    const withdraw = (): void => {
      if (!signal) return;
      if (this.#queue.delete(waiting)) reject(abortedBy(signal));
      else giveUp = setTimeout(() => reject(outcomeUnknownError(signal)), commitGraceMs);
    };
    const answered = (): void => {
      signal?.removeEventListener("abort", withdraw);
      clearTimeout(giveUp);
    };
    let bulk = work.batching === "bulk";
    const waiting: QueuedWork = {
      work,
      promise,
      runsUserCode: work.runsUserCode ?? false,
      runsLast: work.batching === "last",
      alone: work.batching === "alone" || bulk,
      async run(writeScope) {
        const { batch } = writeScope;
        try {
          if (bulk) batch.enterBulkMode();
          batch.restartable = true;
          if ((batch.transaction.state.fence || pass) && work.purpose !== "lower fence")
            await passFence(writeScope, pass);
          batch.restartable = !work.runsUserCode;
          const own = origin ? writeScope.with(origin) : writeScope;
          const result = await (context?.runInAsyncScope(() => perform(own, work)) ??
            perform(own, work));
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

    return promise;
  }

  /** Resolves when all the work that has been submitted so far has settled. */
  async caughtUp(): Promise<void> {
    await Promise.allSettled([...this.#taken, ...this.#queue].map(({ promise }) => promise));
  }

  /** Resolves when the queue is empty. */
  async idle(): Promise<void> {
    await this.#loop;
  }

  async #drain(): Promise<void> {
    // Yield to the event loop before each batch, so that callers that were just answered can join
    // it.
    for (await nextTurn(); this.#queue.size > 0; await nextTurn()) await this.#commitBatch();
    this.#loop = undefined;
  }

  async #commitBatch(): Promise<void> {
    const { tables, tail, projectionRegistry, issued, time } = this.#runtime;
    const present = this.#queue.size;
    const taken = this.#taken;
    const needs = (table: Table, head: number): boolean =>
      !table.definition.background ||
      (isFarBehind(table, head) && (this.#first()?.runsUserCode ?? false));
    const reads = (): PrefetchRead[] =>
      [...this.#queue]
        .slice(0, batchBounds.commands)
        .flatMap(({ work }) => readsOf(work, projectionRegistry));
    const optimistic = [...this.#queue].every(mayRunTwice)
      ? { usesClock: !time.isInjected }
      : undefined;
    let batch: Batch | undefined;
    try {
      const { answers, events } = await tables.write(
        { needs, reads, optimistic, admit: this.#requireChecked },
        (transaction) => {
          batch = new Batch(transaction, tables, time.of(transaction.state));
          return this.#runBatch(batch, taken);
        },
      );
      issued.committed(events);
      for (const answer of answers) answer();
      tail.committed(events);
    } catch (error) {
      if (error instanceof Unchecked)
        return await this.#runtime.codeChanges.settle(error.definitions);
      if (isWrongAssumption(error)) {
        if (batch) batch.isDiscarded = true;
        this.#queue = new Set([...taken, ...this.#queue]);
        return;
      }
      // If the batch took no command, as when the lock timed out, fail the commands that waited
      // from the start. Commands that were queued later get their own try.
      for (const waiting of taken.length > 0 ? taken : [...this.#queue].slice(0, present)) {
        this.#queue.delete(waiting);
        waiting.fail(error);
      }
    } finally {
      this.#taken = [];
    }
  }

  async #runBatch(
    batch: Batch,
    taken: QueuedWork[],
  ): Promise<{ answers: (() => void)[]; events: readonly StoredEvent[] }> {
    const { tables, issued } = this.#runtime;
    const { transaction } = batch;
    const refreshing = issued.refresh(transaction);
    if (refreshing) await refreshing;
    const { state } = transaction;
    if (hasUnfinished(state)) this.#runtime.onUnfinished?.();

    const writeScope = new WriteScope(this.#runtime, batch);
    const lagging = tables.running().some((table) => isFarBehind(table, state.head));
    const deadline = performance.now() + batchBounds.ms;
    const answers: (() => void)[] = [];
    for (const waiting of this.#queue) {
      if ((waiting.alone && taken.length > 0) || (waiting.runsUserCode && lagging)) break;
      if (transaction.isOptimistic && !mayRunTwice(waiting)) break;
      this.#queue.delete(waiting);
      if (waiting.runsLast) {
        waiting.runsLast = false;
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

  /** Throws `Unchecked` if the queued work would be the first to use a table that other code has folded. */
  readonly #requireChecked = ({ state }: Transaction): void => {
    const { codeChanges, tables } = this.#runtime;
    if (!tables.isDeployed) return;
    const runsUserCode = (): boolean => [...this.#queue].some((one) => one.runsUserCode);
    const pending = codeChanges
      .pending(state)
      .filter(({ background }) => !background || runsUserCode());
    if (pending.length > 0) throw new Unchecked(pending);
  };

  #first(): QueuedWork | undefined {
    return this.#queue.values().next().value;
  }
}

/** Only a built-in command may run on an assumed state, since it runs again if that was wrong. */
const mayRunTwice = ({ runsUserCode, alone }: QueuedWork): boolean => !runsUserCode && !alone;

function isFarBehind(table: Table, head: number): boolean {
  return head - table.checkpoint > maxLagUnderLock;
}

/**
 * Throws if the maintenance fence blocks this write. The first write after a fence has expired
 * lowers it, in a separate log transaction.
 */
async function passFence(writeScope: WriteScope, pass: Pass | undefined): Promise<void> {
  const { batch, now } = writeScope;
  const { state } = batch.transaction;
  requireUnfenced(batch.fenceLowered ? { ...state, fence: null } : state, now, pass);
  if (pass?.storeId !== undefined || !state.fence || batch.fenceLowered) return;
  await writeScope.attempt(() => lowerFence(writeScope));
  batch.seal();
}

function outcomeUnknownError({ reason }: AbortSignal): FoldworkError {
  return new FoldworkError(
    "aborted",
    "the signal was aborted while the store did not answer, so the outcome is unknown; try again with the same requestId",
    { outcomeUnknown: true },
    { cause: reason },
  );
}
