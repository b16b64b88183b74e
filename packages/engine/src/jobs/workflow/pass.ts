// One pass through a job's function, from its top.
//
// - The function gets one result at a time, in the order of the journal, and runs as far as it can
//   in between. So every pass takes the same course.
// - Nothing begins, and no signal is taken, until the function has had every result on record.
// - A signal is taken only for a wait whose result the function will see next.
// - To wait, a pass leaves the function's promises unsettled: no `catch` or `finally` of it runs.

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
import { rest, soonest } from "./waiting.ts";

export type { FunctionEnd };

/** How the function ended; `again` if it must be run anew; or nothing if the pass has ended the claim in some other way. */
type PassEnd = FunctionEnd | "again" | undefined;

/** One for all passes, since most never show it and a stack trace takes time. */
const claimEnded = new FoldworkError("closed", "the job's claim has ended");

export class WorkflowPass {
  readonly #assignment: Assignment<ClaimedItem>;
  readonly #journal: JournalCopy;
  readonly #function: RunningFunction;
  readonly #added: AddedSteps;
  readonly #undos: Undos;
  /** Its signal is made when it is first used, which a job without steps never does. */
  #madeLife: AbortController | undefined;
  #isOver = false;
  readonly #running = new Map<Pending, Promise<void>>();
  /** How far the log and the function had come when no wait was found for a signal. */
  #listenedAt = "";

  constructor(assignment: Assignment<ClaimedItem>, added: AddedSteps) {
    this.#assignment = assignment;
    this.#added = added;
    this.#journal = new JournalCopy(assignment, (step) => this.#function.queueResult(step));
    this.#function = new RunningFunction(this.#journal, () => this.#life.signal);
    this.#undos = new Undos(this.#journal, added, (name) => this.#function.asked.get(name)?.code);
  }

  get #life(): AbortController {
    this.#madeLife ??= childOf();
    if (this.#isOver) this.#madeLife.abort(claimEnded);
    return this.#madeLife;
  }

  async run(code: (step: Steps) => unknown): Promise<PassEnd> {
    const { work } = this.#assignment;
    const fn = this.#function;
    try {
      if (hasSteps(work)) await this.#journal.write(passCommands.catchUp);
      await fn.start(() => code(stepsOf(fn)));
      return fn.asked.size === 0 && !work.unwinding ? fn.ending : await this.#drive();
    } catch (error) {
      // The next attempt must not run beside this one's code.
      this.#life.abort(error);
      const isInOwnCode =
        fn.asked.size > 0 && fn.idle.size + this.#running.size === 0 && !fn.ending;
      await Promise.all(
        isInOwnCode ? [this.#assignment.afterGrace(fn.moved)] : this.#running.values(),
      );
      throw error;
    } finally {
      this.#isOver = true;
      this.#madeLife?.abort(claimEnded);
    }
  }

  async #drive(): Promise<PassEnd> {
    const { signal, work } = this.#assignment;
    const fn = this.#function;
    const follow = (): void => this.#life.abort(signal.reason);
    if (signal.aborted) follow();
    signal.addEventListener("abort", follow);

    for (;;) {
      await nextTurn();
      fn.watch();
      this.#life.signal.throwIfAborted();
      if ((await this.#deliverNext()) || (await this.#advance())) continue;

      if (this.#mustWait()) await this.#rest();
      else if (this.#journal.isStopping) return this.#giveBack();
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

  /** Whether the function may still begin steps and be told of signals and timers. */
  get #isGoingOn(): boolean {
    const { work, stopping } = this.#assignment;
    return !(
      this.#function.ending ||
      work.unwinding ||
      stopping.aborted ||
      this.#journal.isStopping
    );
  }

  /** A step that a deploy added, and that has failed, must not keep the function from the older steps behind it. */
  #deliverNext(): Promise<boolean> {
    return this.#function.deliverNext(({ name, fatal, startSeq }) =>
      (fatal || this.#added.isNeeded(name)) && this.#isMissing(startSeq)
        ? { value: this.#added.substituteFor(name) }
        : undefined,
    );
  }

  /** Starts what can start, and says whether a step may have ended. A signal or a timer that is there goes before any code. */
  async #advance(): Promise<boolean> {
    const { idle } = this.#function;
    const wasAborted = ({ name }: Pending): boolean =>
      this.#assignment.work.unwinding?.aborted === true &&
      this.#journal.steps.get(name)?.status === "running";
    for (const ask of idle) if (ask.branch?.isLost() || wasAborted(ask)) this.#retire(ask);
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

  /** A function that has ended, or a job that unwinds, begins nothing. It only settles what is unresolved. */
  #mayAdvance(ask: Pending): boolean {
    const { steps, now, isStopping } = this.#journal;
    const step = steps.get(ask.name);
    if (step && isUnresolved(step))
      return !ask.isSpent && (!isStopping || step.status === "running");
    if (!this.#isGoingOn || ask.branch?.isLost()) return false;
    return (
      !step ||
      step.status === "cancelled" ||
      (step.status === "retrying" && (step.wakeAt ?? "") <= now)
    );
  }

  #start(ask: Pending, work = ask.advance): void {
    const { figures, steps } = this.#journal;
    const fn = this.#function;
    try {
      if (!steps.has(ask.name))
        requireRoomInJournal({ ...figures, steps: figures.steps + this.#running.size });
    } catch (error) {
      void fn.refuse(error);
      return;
    }
    const wasIdle = fn.idle.delete(ask);
    const advanced = (): void => {
      const step = steps.get(ask.name);
      ask.isSpent = true;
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
      else this.#life.abort(error);
    };
    const ended = (): void => {
      this.#running.delete(ask);
      fn.wake();
    };
    this.#running.set(ask, work().then(advanced, failed).finally(ended));
  }

  /** Cancels a step whose branch has lost, or that an operator has aborted. What became of a mutation must still be found out. */
  #retire(ask: Pending): void {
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
    if (!this.#isGoingOn) return false;
    if (this.#isWaitDue()) return true;
    return (
      mayHaveSignals && this.#listenedAt !== this.#progress && this.#function.listeners().length > 0
    );
  }

  get #progress(): string {
    return `${this.#journal.holder.seen} ${this.#function.moves}`;
  }

  /** No other step may end between the choice of a wait and its record, or a replay would take another course. */
  #endNextWait(): Promise<void> {
    const [journal, fn] = [this.#journal, this.#function];
    return journal.exclusively(async () => {
      while (await this.#deliverNext()) await nextTurn();
      const hasNewWait = [...fn.idle].some(
        ({ name, signal }) => signal !== undefined && !journal.steps.has(name),
      );
      if (!this.#isGoingOn || hasNewWait) return;
      const { moves } = fn;
      const isBusy = !this.#isWaitDue();
      const news = await this.#assignment.write((ctx) =>
        passCommands.endNextWait(ctx, journal.holder, fn.listeners(isBusy)),
      );
      journal.learn(news);
      if (news.steps.length === 0 && moves === fn.moves) this.#listenedAt = this.#progress;
    });
  }

  /** Whether a step is running that the job cannot do without, or the function awaits something other than a step. */
  #mustWait(): boolean {
    const { ending, idle } = this.#function;
    if (ending || this.#journal.isStopping) {
      const hasUndo = ending !== undefined && this.#losersUndo() !== undefined;
      return [...this.#running.keys()].some(({ code }) => hasUndo || (code?.matters ?? true));
    }
    if (this.#running.size > 0) return true;
    if (idle.size > 0) return false;
    return !this.#assignment.work.unwinding || this.#isMissing();
  }

  #owed(): JobStep[] {
    const { unwinding } = this.#assignment.work;
    return unwinding ? owedSteps([...this.#journal.steps.values()], unwinding) : [];
  }

  /** Whether an unwinding job owes a step that began before this `seq`, and that the function has not come to. */
  #isMissing(before = Number.POSITIVE_INFINITY): boolean {
    return this.#owed().some(
      ({ name, startSeq }) => startSeq < before && !this.#function.asked.has(name),
    );
  }

  /** A deploy may have put a new step before one that must be undone. The step that began last, if at all, is taken for it. */
  #substituteOne(): boolean {
    const { steps } = this.#journal;
    const { ending, idle } = this.#function;
    if (ending || this.#added.isExhausted || !this.#isMissing()) return false;
    const began = ({ name }: Pending): number =>
      steps.get(name)?.startSeq ?? Number.MAX_SAFE_INTEGER;
    const [ask] = [...idle].sort((a, b) => began(b) - began(a));
    if (!ask) return false;
    const mayRun = ask.kind === "run" && !ask.code?.matters && !ask.isSpent;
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

  /** Timers and signals fire meanwhile, unless they no longer matter. */
  #rest(): Promise<void> {
    return rest(
      this.#journal,
      this.#isGoingOn ? this.#waits() : [],
      this.#function.moved,
      this.#life.signal,
    );
  }

  /** The steps that wait for a time, a signal or a child, and the undo that waits for its next try. */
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

  async #giveBack(): Promise<undefined> {
    const { id, token } = this.#journal.holder;
    this.#life.abort(claimEnded);
    await this.#assignment.finish((ctx) => modules.items.release.run(ctx, { id, token }));
    return undefined;
  }

  async #blockIfUncertain(): Promise<boolean> {
    const journal = this.#journal;
    const steps = [...this.#function.idle].map(({ name }) => journal.steps.get(name));
    const step = [...steps, this.#losersUndo()].find((one) => one && needsRepair(one));
    if (!step) return false;
    this.#life.abort(claimEnded);
    await this.#assignment.finish((ctx) => passCommands.blockForRepair(ctx, journal.holder, step));
    return true;
  }

  /** Says whether it did. A worker that is stopping leaves what it has not begun to the next. */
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
    const news = await assignment.finish(
      (ctx) => passCommands.park(ctx, journal.holder, fn.listeners(), until),
      (news) => news === undefined,
    );
    if (news) journal.learn(news);
    else if (!isCutShort && !progress.hasEnded)
      fn.whenBeyond(progress, (what) => failParked(journal, what));
    return news === undefined;
  }
}
