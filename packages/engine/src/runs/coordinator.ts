// This file coordinates a run that a worker has claimed. The coordinator works in turns. Each turn
// is one write under the run's lease, which times out overdue attempts, prepares new ones and picks
// the attempts to poll. The executor is called only after that write has committed, so every
// attempt is stored before it is dispatched. An attempt waits for at most one call at a time, so a
// dispatch that has not returned is never mistaken for a lost one. A dispatch is given up only when
// its attempt times out, and any other call also after `leaseMs`. Between turns the coordinator
// sleeps until an event, an executor's answer, the next poll or the run's next deadline. A run that
// is only waiting for its executor is released to the poller, once the worker's slots are full or a
// third of the lease has passed. A coordinator that ends with attempts in flight waits for its
// pending calls, unless it has been aborted, so that their receipts are stored under the lease.

import {
  field,
  type LoggedEvent,
  limits,
  propertyOf,
  RunAttemptSettled,
  RunCancelRequested,
  RunEdited,
  RunOutputPushed,
  RunPaused,
  RunRepairRequired,
  RunResumed,
  RunStopping,
} from "@foldwork/events";
import { leaveToExecutor, type RunFilter, type Turn, takeTurn } from "@foldwork/machines";
import { type Access, type ClaimedRun, type ReachOptions, Rows } from "@foldwork/projections";
import { defer as lazily, type Observable, share } from "rxjs";
import { z } from "zod";
import { defer } from "../async/defer.ts";
import { childOf, firstOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { feed } from "../feeds/feed.ts";
import { readCurrent } from "../read/reads.ts";
import type { Runtime } from "../runtime.ts";
import type { Assignment } from "../workers/assignment.ts";
import { AttemptDriver, type Executor, isLeaseLost, type RunAccess } from "./executor.ts";
import type { PollFailures } from "./poll-failures.ts";

/** The options of a worker for runs, in addition to those of every worker. */
export interface CoordinatorOptions extends RunFilter {
  /** How often the executor is asked about attempts in flight, in real time; 1,000 by default. */
  readonly pollMs?: number;
  /** How many of a run's attempts each poll asks about; 100 by default. */
  readonly pageSize?: number;
  /**
   * The number of consecutive `observe` or `recover` calls that may throw before the attempt needs
   * repair; 60 by default.
   */
  readonly maxPollFailures?: number;
}

export const coordinatorOptions = z.object({
  pollMs: field.durationMs.max(2 ** 31 - 1).default(1000),
  pageSize: field.pageLimit.default(limits.defaultPage),
  maxPollFailures: z.int().positive().default(60),
});

/** The settings and services that the coordinators of one worker share. */
export interface CoordinatorContext extends z.output<typeof coordinatorOptions> {
  readonly runtime: Runtime;
  readonly executor: Executor;
  readonly pollFailures: PollFailures;
  readonly concurrency: number;
  readonly leaseMs: number;
  readonly timeoutMs: number | undefined;
}

/** The events that may give a sleeping coordinator something to do. */
const wakeEvents = [
  RunAttemptSettled,
  RunRepairRequired,
  RunCancelRequested,
  RunResumed,
  RunEdited,
  RunOutputPushed,
  RunPaused,
  RunStopping,
];

/**
 * Creates the handler of a worker for runs. Its coordinators share one feed, which notifies them of
 * pushed results and operators' commands.
 */
export function coordinatorHandler(
  context: CoordinatorContext,
  access: Access,
  reach: ReachOptions,
): (assignment: Assignment<ClaimedRun>) => Promise<void> {
  let after = 0;
  const follow = (): Observable<LoggedEvent> =>
    feed(context.runtime, access, { ...reach, types: wakeEvents, after, acceptGaps: true });
  const sharedFeed = lazily(follow).pipe(share());
  const active = new Set<Coordinator>();
  return async (assignment) => {
    const coordinator = new Coordinator(context, assignment);
    // When every slot is taken, release the runs that are only waiting, so that others can start.
    if (active.add(coordinator).size >= context.concurrency)
      for (const one of active) one.releaseWhenIdle();
    after = assignment.work.lease.token;
    const subscription = sharedFeed.subscribe({
      next: (event) => coordinator.onEvent(event),
      error: assignment.report,
    });
    await coordinator.run().finally(() => {
      active.delete(coordinator);
      subscription.unsubscribe();
    });
  };
}

class Coordinator {
  readonly #context: CoordinatorContext;
  readonly #assignment: Assignment<ClaimedRun>;
  readonly #runAccess: RunAccess;
  /**
   * The executor calls in flight, by dispatch id. An attempt never has two at once, so one that is
   * still being dispatched is not mistaken for lost.
   */
  readonly #pendingCalls = new Map<string, Promise<void>>();
  /**
   * The dispatch ids whose cancellation arrived while an executor call was in flight. The
   * cancellation is sent when that call returns.
   */
  readonly #pendingCancels = new Set<string>();
  #ended = false;
  /** True if the run should be released as soon as it is only waiting for its executor. */
  #releaseRequested = false;
  #woken = defer<void>();
  #pollAtMs = 0;
  #polledHead = 0;
  #turn: Turn | undefined;

  constructor(context: CoordinatorContext, assignment: Assignment<ClaimedRun>) {
    this.#context = context;
    this.#assignment = assignment;
    this.#runAccess = {
      token: assignment.work.lease.token,
      report: assignment.report,
      dispatchErrors: new Map(),
      pollFailures: context.pollFailures,
      patience: { ms: context.leaseMs, signal: assignment.signal },
      outages: context.runtime.outages,
      write: (command) => assignment.write(command),
      query: (read) =>
        readCurrent(context.runtime, (source) => read(new Rows(source, assignment.access))),
    };
  }

  async run(): Promise<void> {
    const { signal, stopping } = this.#assignment;
    const life = childOf(signal, stopping);
    const { runtime, leaseMs } = this.#context;
    // Ask to release the run before its lease needs a renewal, which would cost a write.
    void runtime.time
      .timer(leaseMs / 3)(life.signal)
      .then(() => this.releaseWhenIdle());
    try {
      while (!life.signal.aborted && (await this.#takeTurn())) {
        if (await this.#tryRelease()) break;
        await this.#waitForNextTurn(life.signal);
        // Try again before the next turn, which may poll and so put another call in flight.
        if (!life.signal.aborted && (await this.#tryRelease())) break;
      }
    } catch (error) {
      // The assignment reports a lost lease, once.
      if (!isLeaseLost(error)) throw error;
      this.#turn = undefined;
    } finally {
      life.abort(null);
      // A pending dispatch's receipt must be stored while the lease is still held. If no attempt is
      // being observed, do not wait: the answers would change nothing, and may never come.
      if (this.#turn?.observing && !signal.aborted) await Promise.all(this.#pendingCalls.values());
      this.#ended = true;
    }
  }

  releaseWhenIdle(): void {
    if (!this.#releaseRequested) this.#woken.resolve();
    this.#releaseRequested = true;
  }

  onEvent({ seq, stream, realm, namespace, type, data }: LoggedEvent): void {
    const { work } = this.#assignment;
    if (realm !== work.realm || namespace !== work.namespace) return;
    const own = stream === `run/${work.id}`;
    const pollNow = own && (type === RunCancelRequested.type || type === RunEdited.type);
    if (pollNow) this.#pollAtMs = 0;
    const dispatchId = String(propertyOf(data, "dispatchId"));
    if (pollNow && this.#pendingCalls.has(dispatchId)) this.#pendingCancels.add(dispatchId);
    const unseen = seq > (this.#turn?.head ?? 0) && (own || this.#turn?.waitsFor.length !== 0);
    if (pollNow || unseen) this.#woken.resolve();
  }

  /**
   * Takes one turn and starts its executor calls. Returns whether the run still needs a
   * coordinator.
   */
  async #takeTurn(): Promise<boolean> {
    const { executor, pollMs, pageSize, timeoutMs } = this.#context;
    const polling = performance.now() >= this.#pollAtMs;
    if (polling) this.#pollAtMs = performance.now() + pollMs;
    this.#woken = defer();
    const input = { ...this.#holding, timeoutMs, validated: executor.validate && (true as const) };
    const turn = await this.#runAccess.write((ctx) =>
      takeTurn(ctx, { ...input, pageSize: polling ? pageSize : 0 }),
    );
    this.#turn = turn;
    if (!turn) return false;
    // If the answer came after the lease ran out, another coordinator may have given these up.
    if (turn.requests.length > 0 && this.#assignment.signal.aborted)
      await this.#assignment.confirmLease();
    if (polling) this.#polledHead = turn.head;
    const driver = new AttemptDriver(executor, this.#runAccess, turn.graphRevision);
    for (const attempt of turn.overdue) {
      // The call for a timed-out attempt may never return, so stop waiting for it.
      this.#pendingCalls.delete(attempt.dispatchId);
      driver.abandon(attempt).catch(this.#assignment.report);
    }
    for (const request of turn.requests) this.#send(request, () => driver.dispatch(request));
    for (const attempt of turn.attempts)
      this.#send(attempt, () => driver.follow(attempt.dispatchId));
    // Use a separate key, since a pushed result must not wait for a hung call on the same attempt.
    for (const dispatchId of turn.pushed)
      this.#send({ dispatchId: `pushed ${dispatchId}` }, () => driver.follow(dispatchId));
    return turn.observing || turn.ready;
  }

  get #holding(): { id: string; token: number } {
    const { id, lease } = this.#assignment.work;
    return { id, token: lease.token };
  }

  /**
   * Releases the run if that was requested and the run is idle. Returns whether it was released.
   */
  async #tryRelease(): Promise<boolean> {
    const isIdle = this.#pendingCalls.size === 0 && this.#pollAtMs > 0 && !this.#turn?.ready;
    if (!this.#releaseRequested || !isIdle) return false;
    return this.#assignment.write(
      (ctx) => leaveToExecutor(ctx, this.#holding, this.#polledHead),
      (left) => left,
    );
  }

  /** Starts an executor call for an attempt, unless one is already in flight. */
  #send({ dispatchId }: { dispatchId: string }, go: () => Promise<string>): void {
    if (this.#pendingCalls.has(dispatchId)) return;
    const done = go().then(
      (outcome) => {
        const again = this.#pendingCancels.delete(dispatchId) || outcome === "discarded";
        if (again) this.#pollAtMs = 0;
        if (again || !["unchanged", "admitted", "running"].includes(outcome)) this.#woken.resolve();
      },
      (error: unknown) => {
        this.#pendingCancels.delete(dispatchId);
        if (isLeaseLost(error)) this.#woken.resolve();
        else if (!this.#ended && !this.#assignment.signal.aborted) this.#assignment.report(error);
      },
    );
    this.#pendingCalls.set(
      dispatchId,
      done.finally(() => {
        this.#pendingCalls.delete(dispatchId);
        if (this.#releaseRequested && this.#pendingCalls.size === 0) this.#woken.resolve();
      }),
    );
  }

  async #waitForNextTurn(signal: AbortSignal): Promise<void> {
    const { ready, wakeAt } = this.#turn ?? {};
    if (ready) return;
    const { time } = this.#context.runtime;
    await firstOf(
      signal,
      () => this.#woken.promise,
      (race) => sleep(Math.max(0, Math.ceil(this.#pollAtMs - performance.now())), race),
      ...(wakeAt ? [(race: AbortSignal) => time.until(Date.parse(wakeAt), race)] : []),
    );
  }
}
