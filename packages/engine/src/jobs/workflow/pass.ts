// This file drives one pass: a replay of a job's function from its first line, which lasts until
// the function ends or the job parks, blocks or has undone its steps. The function receives one
// result at a time, in the order of the journal, and runs as far as it can in between, so every
// pass takes the same path. No step starts, and no signal is consumed, until the function has
// received every recorded result. A signal is consumed only for a wait whose result the function
// will see next. To park the job, a pass leaves the function's promises unsettled, so none of the
// function's `catch` or `finally` blocks run.

import type { JobType } from "@foldwork/events";
import { FoldworkError, hasCode, nextTurn } from "@foldwork/events";
import {
  awaitsUndo,
  isUnresolved,
  modules,
  needsRepair,
  owedSteps,
  passCommands,
  requireRoomInJournal,
} from "@foldwork/machines";
import type { ClaimedItem, JobStep } from "@foldwork/projections";
import { hasEnded, hasSteps } from "@foldwork/projections";
import { childOf } from "../../async/signals.ts";
import type { Assignment } from "../../workers/assignment.ts";
import { FinalError } from "../../workers/worker.ts";
import type { AddedSteps } from "./added-steps.ts";
import { failParked, noteFailure } from "./failures.ts";
import { type FunctionEnd, type Pending, RunningFunction } from "./function.ts";
import { JournalCopy } from "./journal.ts";
import { stepsOf } from "./pending-steps.ts";
import type { Steps } from "./step.ts";
import { newestFirst, Undos } from "./unwind.ts";
import { soonest, waitForProgress } from "./waiting.ts";

export type { FunctionEnd };

/**
 * The result of a pass: how the function ended, `again` if another pass is needed, or `undefined`
 * if the pass has itself ended the claim, for instance by parking the job.
 */
export type PassEnd = FunctionEnd | "again" | undefined;

/**
 * The abort reason of a finished pass. All passes share one error, since most never expose it and a
 * stack trace is slow to capture.
 */
const claimEnded = new FoldworkError("closed", "the job's claim has ended");

export class WorkflowPass {
  readonly #journal: JournalCopy;
  readonly #function: RunningFunction;
  readonly #added: AddedSteps;
  readonly #undos: Undos;
  /** Aborts when the pass ends. Created on first use, so a job without steps never pays for it. */
  #abortController: AbortController | undefined;
  #isOver = false;
  readonly #running = new Map<Pending, Promise<void>>();
  /**
   * The value of `#progress` when a search last found no wait for any signal. The search is not
   * repeated until that value changes.
   */
  #listenedAt = "";

  constructor(assignment: Assignment<ClaimedItem>, added: AddedSteps) {
    this.#added = added;
    this.#journal = new JournalCopy(assignment.work, (step) => this.#function.queueResult(step));
    this.#journal.assignment = assignment;
    this.#function = new RunningFunction(this.#journal, () => this.#lifetime.signal);
    this.#undos = new Undos(this.#journal, added, (name) => this.#function.asked.get(name)?.code);
  }

  get #assignment(): Assignment<ClaimedItem> {
    return this.#journal.assignment;
  }

  /** Whether the pass has parked its job with the function awaiting only timers, signals and children. */
  get isResumable(): boolean {
    const { isParked, idle, losers } = this.#function;
    const isQuiet = this.#running.size === 0 && losers.size === 0 && !this.#journal.isStopping;
    return isParked && isQuiet && [...idle].every(({ code }) => !code);
  }

  /** Whether the function is at a point that an earlier pass has gone beyond. */
  get isReplaying(): boolean {
    return this.#function.hasPassedHere();
  }

  get size(): { steps: number; bytes: number } {
    return { steps: this.#journal.steps.size, bytes: this.#journal.totals.bytes };
  }

  get #lifetime(): AbortController {
    this.#abortController ??= childOf();
    if (this.#isOver) this.#abortController.abort(claimEnded);
    return this.#abortController;
  }

  run(job: JobType, code: (step: Steps) => unknown): Promise<PassEnd> {
    const { work } = this.#assignment;
    const fn = this.#function;
    return this.#underClaim(async () => {
      if (hasSteps(work)) await this.#journal.write(passCommands.catchUp);
      await fn.start(() => code(stepsOf(fn, job)));
      return fn.asked.size === 0 && !work.unwinding ? fn.ending : this.#drive();
    });
  }

  /** Goes on under a new claim, as if the pass had kept its claim while the job waited. */
  resume(assignment: Assignment<ClaimedItem>): Promise<PassEnd> {
    this.#journal.assignment = assignment;
    this.#function.unpark();
    [this.#abortController, this.#isOver, this.#listenedAt] = [undefined, false, ""];
    return this.#underClaim(async () => {
      await this.#journal.write(passCommands.catchUp);
      return this.#drive();
    });
  }

  async #underClaim(work: () => Promise<PassEnd>): Promise<PassEnd> {
    const fn = this.#function;
    try {
      return await work();
    } catch (error) {
      // Abort and wait for this pass's code, so that the next attempt does not overlap with it.
      this.#lifetime.abort(error);
      const isInOwnCode =
        fn.asked.size > 0 && fn.idle.size + this.#running.size === 0 && !fn.ending;
      await Promise.all(
        isInOwnCode ? [this.#assignment.afterGrace(fn.moved)] : this.#running.values(),
      );
      throw error;
    } finally {
      this.#isOver = true;
      this.#abortController?.abort(claimEnded);
    }
  }

  async #drive(): Promise<PassEnd> {
    const { signal, work } = this.#assignment;
    const fn = this.#function;
    const follow = (): void => this.#lifetime.abort(signal.reason);
    if (signal.aborted) follow();
    signal.addEventListener("abort", follow);

    for (;;) {
      await nextTurn();
      fn.watch();
      this.#lifetime.signal.throwIfAborted();
      if ((await this.#deliverNext()) || (await this.#advance())) continue;

      if (this.#mustWait()) await this.#wait();
      else if (this.#journal.isStopping) return this.#release();
      else if (this.#substituteOne()) continue;
      else if (work.unwinding) return this.#unwind();
      else if (await this.#blockIfUncertain()) return undefined;
      else if (fn.ending && ("thrown" in fn.ending || !this.#losersUndo()))
        return "thrown" in fn.ending
          ? noteFailure(this.#journal, fn.failures(), fn.ending.thrown)
          : fn.ending;
      else if (await this.#park()) return undefined;
    }
  }

  /** Whether the function may still start steps, and receive signals and timers. */
  get #isActive(): boolean {
    const { work, stopping } = this.#assignment;
    return !(
      this.#function.ending ||
      work.unwinding ||
      stopping.aborted ||
      this.#journal.isStopping
    );
  }

  /**
   * Delivers the next result. While the job unwinds, a failed step that a deploy added gets a
   * substitute, so that the function still reaches the older steps after it.
   */
  #deliverNext(): Promise<boolean> {
    return this.#function.deliverNext(({ name, fatal, startSeq }) =>
      (fatal || this.#added.isNeeded(name)) && this.#isMissing(startSeq)
        ? { value: this.#added.substituteFor(name) }
        : undefined,
    );
  }

  /**
   * Starts the steps that can start, and returns whether a step may have ended. An available signal
   * or a due timer is handled before any step's code starts.
   */
  async #advance(): Promise<boolean> {
    const { idle } = this.#function;
    const wasAborted = ({ name }: Pending): boolean =>
      this.#assignment.work.unwinding?.aborted === true &&
      this.#journal.steps.get(name)?.status === "running";
    for (const ask of idle) if (ask.branch?.isLost() || wasAborted(ask)) this.#cancelStep(ask);
    // A patch is recorded before any step that follows it.
    for (const ask of idle) if (ask.kind === "patched" && this.#mayAdvance(ask)) this.#start(ask);
    if ([...this.#running.keys()].some(({ kind }) => kind === "patched")) return false;
    for (const ask of idle) if (!ask.code && this.#mayAdvance(ask)) this.#start(ask);
    if ([...this.#running.keys()].some(({ signal }) => signal !== undefined)) return false;
    if (this.#mayEndWait()) {
      await this.#endNextWait();
      return true;
    }
    for (const ask of idle) if (this.#mayAdvance(ask)) this.#start(ask);
    this.#undoLoser();
    return false;
  }

  /**
   * Whether a step may be started or retried now. If the function has ended or the job is
   * unwinding, only a step with an unknown outcome may advance.
   */
  #mayAdvance(ask: Pending): boolean {
    const { steps, now, isStopping } = this.#journal;
    const step = steps.get(ask.name);
    if (step && isUnresolved(step))
      return !ask.wasAdvanced && (!isStopping || step.status === "running");
    if (!this.#isActive || ask.branch?.isLost()) return false;
    return (
      !step ||
      step.status === "cancelled" ||
      (step.status === "retrying" && (step.wakeAt ?? "") <= now)
    );
  }

  #start(ask: Pending, work = ask.advance): void {
    const { totals, steps } = this.#journal;
    const fn = this.#function;
    try {
      if (!steps.has(ask.name))
        requireRoomInJournal({ ...totals, steps: totals.steps + this.#running.size });
    } catch (error) {
      void fn.refuse(error);
      return;
    }
    const wasIdle = fn.idle.delete(ask);
    const advanced = (): void => {
      const step = steps.get(ask.name);
      ask.wasAdvanced = true;
      if (wasIdle && step && !hasEnded(step)) fn.idle.add(ask);
    };
    const failed = (error: unknown): void => {
      if (
        hasCode(
          error,
          "invalid_input",
          "limit_exceeded",
          "not_found",
          "conflict",
          "cycle",
          "illegal_transition",
        )
      )
        void fn.refuse(new FinalError(error.message));
      else this.#lifetime.abort(error);
    };
    const ended = (): void => {
      this.#running.delete(ask);
      fn.wake();
    };
    this.#running.set(ask, work().then(advanced, failed).finally(ended));
  }

  /**
   * Cancels a step whose branch has lost, or that an operator has aborted. A mutating step with an
   * unknown outcome is skipped, since it must still be recovered.
   */
  #cancelStep(ask: Pending): void {
    const { steps, isStopping } = this.#journal;
    if (ask.code?.needsRecovery) return;
    const status = steps.get(ask.name)?.status ?? "cancelled";
    if (status === "cancelled" || isStopping) this.#function.idle.delete(ask);
    else
      this.#start(ask, () =>
        this.#journal.write((ctx, holder) => passCommands.cancelStep(ctx, holder, ask.name)),
      );
  }

  /** The newest step of the losing branches that has yet to be undone. */
  #losersUndo(): JobStep | undefined {
    const steps = [...this.#function.losers].flatMap(
      ({ name }) => this.#journal.steps.get(name) ?? [],
    );
    return newestFirst(steps.filter(awaitsUndo))[0];
  }

  #undoLoser(): void {
    const { work, stopping } = this.#assignment;
    const { losers, asked, idle } = this.#function;
    if (losers.size === 0 || work.unwinding || stopping.aborted || this.#journal.isStopping) return;
    if ([...losers].some((ask) => this.#running.has(ask) || idle.has(ask))) return;
    const step = this.#losersUndo();
    const ask = step && asked.get(step.name);
    if (!step || !ask) losers.clear();
    else if (this.#undos.isDue(step))
      this.#start(ask, async () => void (await this.#undos.tryOnce(step)));
  }

  #isWaitDue(): boolean {
    const { now } = this.#journal;
    return this.#waits().some(
      ({ status, wakeAt }) => status === "waiting" && wakeAt && wakeAt <= now,
    );
  }

  #mayEndWait(): boolean {
    const { mayHaveSignals } = this.#journal;
    if (!this.#isActive) return false;
    if (this.#isWaitDue()) return true;
    return (
      mayHaveSignals && this.#listenedAt !== this.#progress && this.#function.listeners().length > 0
    );
  }

  get #progress(): string {
    return `${this.#journal.holder.seen} ${this.#function.moves}`;
  }

  /**
   * Ends the wait whose signal or timer came first. Other writes are paused, since a step that
   * ended between choosing the wait and recording it would send a replay down another path.
   */
  #endNextWait(): Promise<void> {
    const [journal, fn] = [this.#journal, this.#function];
    return journal.exclusively(async () => {
      while (await this.#deliverNext()) await nextTurn();
      const hasNewWait = [...fn.idle].some(
        ({ name, signal }) => signal !== undefined && !journal.steps.has(name),
      );
      if (!this.#isActive || hasNewWait) return;
      const { moves } = fn;
      const isBusy = !this.#isWaitDue();
      const delta = await this.#assignment.write((ctx) =>
        passCommands.endNextWait(ctx, journal.holder, fn.listeners(isBusy)),
      );
      journal.applyDelta(delta);
      if (delta.steps.length === 0 && moves === fn.moves) this.#listenedAt = this.#progress;
    });
  }

  /**
   * Whether the pass must keep its claim and wait: a step that the job depends on is running, or
   * the function is awaiting something other than a step.
   */
  #mustWait(): boolean {
    const { ending, idle } = this.#function;
    if (ending || this.#journal.isStopping) {
      const hasUndo = ending !== undefined && this.#losersUndo() !== undefined;
      return [...this.#running.keys()].some(({ code }) => hasUndo || (code?.needsOutcome ?? true));
    }
    if (this.#running.size > 0) return true;
    if (idle.size > 0) return false;
    return !this.#assignment.work.unwinding || this.#isMissing();
  }

  #owed(): JobStep[] {
    const { unwinding } = this.#assignment.work;
    return unwinding ? owedSteps([...this.#journal.steps.values()], unwinding) : [];
  }

  /**
   * Whether an unwinding job must undo or resolve a step that the function has not reached, and
   * that started before the `seq` in `before`.
   */
  #isMissing(before = Number.POSITIVE_INFINITY): boolean {
    return this.#owed().some(
      ({ name, startSeq }) => startSeq < before && !this.#function.asked.has(name),
    );
  }

  /**
   * Gives one idle step a substitute result, or runs it if an undo needs the real one, and returns
   * whether there was such a step. A deploy may have added a step before one that must be undone.
   * The added step is assumed to be one that never started, or else the last to start.
   */
  #substituteOne(): boolean {
    const { steps } = this.#journal;
    const { ending, idle } = this.#function;
    if (ending || this.#added.isExhausted || !this.#isMissing()) return false;
    const began = ({ name }: Pending): number =>
      steps.get(name)?.startSeq ?? Number.MAX_SAFE_INTEGER;
    const [ask] = [...idle].sort((a, b) => began(b) - began(a));
    if (!ask) return false;
    const mayRun = ask.kind === "run" && !ask.code?.needsOutcome && !ask.wasAdvanced;
    if (mayRun && this.#added.isNeeded(ask.name)) this.#start(ask);
    else {
      idle.delete(ask);
      ask.result.resolve(this.#added.substituteFor(ask.name));
    }
    return true;
  }

  async #unwind(): Promise<PassEnd> {
    if (this.#isMissing() && this.#added.mayReachMore()) return "again";
    return this.#undos.unwind(this.#owed());
  }

  /**
   * Waits, keeping the claim, for the function or a step to make progress. Timers and signals end
   * the wait too, as long as the function may receive them.
   */
  #wait(): Promise<void> {
    return waitForProgress(
      this.#journal,
      this.#isActive ? this.#waits() : [],
      this.#function.moved,
      this.#lifetime.signal,
    );
  }

  /** The steps that await a time, a signal or a child, and any undo that awaits a retry. */
  #waits(): JobStep[] {
    const { idle, ending } = this.#function;
    const undo = this.#losersUndo();
    const steps = ending
      ? []
      : [...idle].flatMap(({ name }) => this.#journal.steps.get(name) ?? []);
    return [
      ...steps.filter((step) => !isUnresolved(step)),
      ...(undo?.undo === "retrying" ? [undo] : []),
    ];
  }

  async #release(): Promise<undefined> {
    const { id, token } = this.#journal.holder;
    this.#lifetime.abort(claimEnded);
    await this.#assignment.finish((ctx) => modules.items.release.run(ctx, { id, token }));
    return undefined;
  }

  async #blockIfUncertain(): Promise<boolean> {
    const journal = this.#journal;
    const steps = [...this.#function.idle].map(({ name }) => journal.steps.get(name));
    const step = [...steps, this.#losersUndo()].find((one) => one && needsRepair(one));
    if (!step) return false;
    this.#lifetime.abort(claimEnded);
    await this.#assignment.finish((ctx) => passCommands.blockForRepair(ctx, journal.holder, step));
    return true;
  }

  /**
   * Parks the job and returns true, or returns false if a step ended first. If the worker is
   * stopping with work left to start, the job is due again at once, for the next worker.
   */
  async #park(): Promise<boolean> {
    const [journal, fn, assignment] = [this.#journal, this.#function, this.#assignment];
    const isBegun = ({ name }: Pending): boolean => {
      const { status = "cancelled", wakeAt } = journal.steps.get(name) ?? {};
      return status === "waiting" || (status === "retrying" && wakeAt !== undefined);
    };
    const isCutShort =
      assignment.stopping.aborted &&
      (![...fn.idle].every(isBegun) || this.#losersUndo() !== undefined);
    const until = isCutShort ? journal.now : soonest(this.#waits());
    const progress = fn.progress;
    const delta = await assignment.finish(
      (ctx) => passCommands.park(ctx, journal.holder, fn.listeners(), until),
      (delta) => delta === undefined,
    );
    if (delta) journal.applyDelta(delta);
    else if (!isCutShort && !progress.hasEnded)
      fn.onProgressPast(progress, (what) => failParked(journal, what));
    return delta === undefined;
  }
}
