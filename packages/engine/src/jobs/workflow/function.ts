// This file tracks a job's function during one pass: the steps that the function has requested, the
// results that it has yet to receive, and how it ended. Nothing here writes to the store; `pass.ts`
// decides what to run and record. Results are delivered one at a time, in the order of the journal,
// and never to a branch that has lost a `step.race` or to a function that has ended. Each step name
// is used once in a pass, and steps do not nest. The first ending is final, and a misuse of a step
// ends the function with an error that the function cannot catch.

import { checkId, hasCode, isJsonObject, messageOf, quote } from "@foldwork/events";
import type { passCommands } from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import { hasEnded } from "@foldwork/projections";
import { defer } from "../../async/defer.ts";
import { type Branch, currentBranch, currentStep } from "../../async/handlers.ts";
import { revivedError, storedError } from "../../async/stored-error.ts";
import { FinalError } from "../../workers/worker.ts";
import type { Failure } from "./failures.ts";
import type { JournalCopy } from "./journal.ts";
import type { PendingStep, StepHost } from "./pending-steps.ts";
import { StepError } from "./step.ts";
import { StepPromise } from "./step-promise.ts";

/** How the function ended. */
export type FunctionEnd =
  { readonly returned: unknown } | { readonly thrown: unknown } | { readonly continued: unknown };

/** A step that the function has requested in this pass. */
export interface Pending extends PendingStep {
  readonly result: ReturnType<typeof StepPromise.defer>;
  readonly branch: Branch | undefined;
  /** How many results the function had received when it requested this step. */
  readonly askedAt: number;
  /** How many results the function had received, counting this step's. Absent until delivery. */
  deliveredAt?: number;
  /** True once this pass has worked on the step, so an unresolved step is recovered only once. */
  wasAdvanced?: boolean;
}

/** How many steps the function has requested, and whether it has ended. */
interface Progress {
  readonly asked: number;
  readonly hasEnded: boolean;
}

/** The function has requested a recorded step as another kind. */
export class StepKindError extends Error {
  readonly step: string;

  constructor({ name, kind: recorded }: JobStep, kind: JobStep["kind"]) {
    super(
      `step ${quote(name)} is recorded as step.${recorded}, not step.${kind}; give it a new name`,
    );
    this.step = name;
  }
}

const never = (): Promise<never> => new Promise(() => {});

export class RunningFunction implements StepHost {
  readonly journal: JournalCopy;
  readonly asked = new Map<string, Pending>();
  /** The steps that have not ended, and are not running. */
  readonly idle = new Set<Pending>();
  /** The steps of the branches that have lost a `step.race`, if they mutate or have an undo. */
  readonly losers = new Set<Pending>();
  ending: FunctionEnd | undefined;
  /** A counter that rises whenever the function receives a result, or begins to wait for one. */
  moves = 0;
  readonly #lifetime: () => AbortSignal;
  /** The ended steps whose results have yet to be delivered. The last entry is delivered next. */
  readonly #results: { ask: Pending; step: JobStep }[] = [];
  /** The steps that are inside a `step.race` branch that has not lost. */
  #inBranches: Pending[] = [];
  #delivered = 0;
  /** The `seq` of the last result that the function has received. */
  #deliveredThrough = 0;
  #moved = defer<void>();
  #onProgress: ((what: string) => void) | undefined;

  constructor(journal: JournalCopy, lifetime: () => AbortSignal) {
    this.journal = journal;
    this.#lifetime = lifetime;
  }

  get lifetime(): AbortSignal {
    return this.#lifetime();
  }

  /**
   * Resolves at the first `wake` since the last `watch`. The function wakes the pass when it
   * requests a step, awaits a signal, decides a race or ends.
   */
  get moved(): Promise<void> {
    return this.#moved.promise;
  }

  watch(): void {
    this.#moved = defer();
  }

  wake(): void {
    this.#moved.resolve();
  }

  /** Starts the function. Resolves when the function has requested its first step, or has ended. */
  start(code: () => unknown): Promise<void> {
    void (async () => code())().then(
      (returned) => this.#end({ returned }),
      (thrown: unknown) => this.#end({ thrown }),
    );
    return this.moved;
  }

  ask(make: () => PendingStep): Promise<unknown> {
    const branch = currentBranch();
    if (branch?.isLost() && currentStep() === undefined) return never();
    try {
      const outer = currentStep();
      if (outer !== undefined)
        throw new FinalError(`a step was begun inside step ${quote(outer)}; steps do not nest`);
      return this.#add(make(), branch).result.promise;
    } catch (cause) {
      return this.refuse(cause);
    }
  }

  refuse(cause: unknown): Promise<never> {
    const thrown = hasCode(cause, "invalid_input", "limit_exceeded")
      ? new FinalError(cause.message)
      : cause;
    this.#end({ thrown });
    if (currentStep() === undefined) return never();
    // Reject, so that the enclosing step ends too, since it may hold the write lock.
    const refusal = Promise.reject(thrown);
    refusal.catch(() => {});
    return refusal;
  }

  continueAsNew(continued: unknown): Promise<never> {
    if (!currentBranch()?.isLost()) this.#end({ continued });
    return never();
  }

  hasPassedHere(): boolean {
    // A step that began before the last result was delivered is one that a deploy has removed,
    // unless a rerun has kept it while the steps before it ran again.
    const { steps, totals } = this.journal;
    return [...steps.values()].some(
      ({ name, kind, startSeq, round }) =>
        (startSeq > this.#deliveredThrough || (round < totals.round && kind !== "patched")) &&
        !this.asked.has(name),
    );
  }

  dropLosers(): void {
    for (const ask of this.#inBranches) {
      if (!ask.branch?.isLost()) continue;
      ask.code?.cancel();
      if (ask.code?.needsOutcome || this.journal.steps.get(ask.name)?.undo) this.losers.add(ask);
    }
    this.#inBranches = this.#inBranches.filter(({ branch }) => !branch?.isLost());
    this.wake();
  }

  /** Queues the result of an ended step for delivery, in the order of the journal. */
  queueResult(step: JobStep): void {
    const ask = this.asked.get(step.name);
    if (!ask) return;
    this.idle.delete(ask);
    const at = this.#results.findLastIndex((other) => other.step.seq > step.seq) + 1;
    this.#results.splice(at, 0, { ask, step });
  }

  /**
   * Delivers the next result to the function, and returns whether there was one. `insteadOf` may
   * return a value to deliver in place of a failure.
   */
  async deliverNext(
    insteadOf: (failed: JobStep) => { value: unknown } | undefined,
  ): Promise<boolean> {
    const next = this.ending ? undefined : this.#results.pop();
    if (!next) return false;
    const { ask, step } = next;
    if (ask.branch?.isLost() || ask.kind === "patched") return true;
    this.#deliveredThrough = Math.max(this.#deliveredThrough, step.seq);
    ask.deliveredAt = ++this.#delivered;
    this.moves++;
    if (step.status === "failed") {
      const substitute = insteadOf(step);
      if (substitute) ask.result.resolve(substitute.value);
      else ask.result.reject(errorOf(step));
      return true;
    }
    try {
      const output = structuredClone(step.output);
      ask.result.resolve(ask.read ? await ask.read(output) : output);
    } catch (error) {
      ask.result.reject(
        new StepError(step.name, messageOf(error), revivedError(storedError(error))),
      );
    }
    return true;
  }

  /**
   * The `waitFor` steps that the function may still be awaiting. The most recently requested come
   * first, since an older wait may have lost a race in a way that its promise cannot detect.
   *
   * With `isBusy`, the function may be about to race a new wait against an old loser. So once a
   * wait has declined a signal, a wait that nothing awaits yet does not take a later signal.
   */
  listeners(isBusy = false): passCommands.Listener[] {
    const { steps } = this.journal;
    const isOpen = ({ name, signal, branch }: Pending): boolean =>
      signal !== undefined && steps.get(name)?.status === "waiting" && !branch?.isLost();
    const open = this.ending ? [] : [...this.idle].filter(isOpen);
    const mayYield = isBusy && open.some(({ result }) => !result.promise.isUsed);
    const order = ({ name }: Pending): number => steps.get(name)?.startSeq ?? 0;
    let isOneLeft = false;
    return open
      .filter(({ result }) => mayYield || result.promise.isAwaited())
      .sort((a, b) => b.askedAt - a.askedAt || order(a) - order(b))
      .map(({ name, signal = name, result: { promise } }) => ({
        name,
        signal,
        accepts() {
          const accepts = !(mayYield && isOneLeft && !promise.isUsed) && promise.commit();
          isOneLeft ||= !accepts;
          return accepts;
        },
      }));
  }

  /** The steps that have failed, outside the branches that have lost. */
  failures(): Failure[] {
    const asks = [...this.asked.values()];
    const askedAt = new Set(asks.flatMap((ask) => (ask.kind === "patched" ? [] : ask.askedAt)));
    return asks
      .filter(
        ({ name, branch }) =>
          this.journal.steps.get(name)?.status === "failed" && !branch?.isLost(),
      )
      .map((ask) => ({ ...ask, wasHandled: askedAt.has(ask.deliveredAt ?? -1) }));
  }

  get progress(): Progress {
    return { asked: this.asked.size, hasEnded: this.ending !== undefined };
  }

  /**
   * Calls `then` once, with a description, if the function requests more steps than `asked` or
   * ends.
   */
  onProgressPast({ asked }: Progress, then: (what: string) => void): void {
    const later = asked < this.asked.size ? [...this.asked.keys()][asked] : undefined;
    this.#onProgress = then;
    if (later !== undefined || this.ending) this.#notifyProgress(later);
  }

  /** Whether the function is still where `onProgressPast` found it. */
  get isParked(): boolean {
    return this.#onProgress !== undefined;
  }

  /** Lets a parked function make progress again. */
  unpark(): void {
    this.#onProgress = undefined;
  }

  #notifyProgress(step?: string): void {
    this.#onProgress?.(step === undefined ? "its function ended" : `step ${quote(step)} began`);
    this.#onProgress = undefined;
  }

  #add(made: PendingStep, branch: Branch | undefined): Pending {
    const step = this.#admit(made);
    const onUse = (): void => {
      this.moves++;
      if (branch?.isLost() && !currentBranch()?.isLost() && ask.deliveredAt === undefined)
        void this.refuse(
          new FinalError(
            `step ${quote(ask.name)} lost its step.race, and gives no result to await`,
          ),
        );
      else if (made.signal !== undefined) this.wake();
    };
    // A wait with a schema may still reject, and a rejection does not decide a `Promise.any`.
    const mayWin = made.read ? (["race"] as const) : (["race", "any"] as const);
    const result = StepPromise.defer(onUse, made.signal === undefined ? [] : mayWin);
    const ask: Pending = { ...made, result, branch, askedAt: this.#delivered };
    this.asked.set(ask.name, ask);
    if (branch) this.#inBranches.push(ask);
    if (made.signal !== undefined) this.journal.listens = true;
    if (step && hasEnded(step)) this.queueResult(step);
    else this.idle.add(ask);
    this.#notifyProgress(ask.name);
    this.wake();
    return ask;
  }

  #admit({ name, kind }: PendingStep): JobStep | undefined {
    checkId(name, "a step's name");
    if (this.asked.has(name))
      throw new FinalError(`step ${quote(name)} was used twice; give each its own name`);
    const step = this.journal.steps.get(name);
    if (!step || step.kind === kind) return step;
    throw new StepKindError(step, kind);
  }

  #end(ending: FunctionEnd): void {
    this.ending ??= ending;
    this.#notifyProgress();
    this.wake();
  }
}

/**
 * The error that the function receives for a failed step. If the step has an undo, `reason` may say
 * why the undo failed, so the message comes from the stored error.
 */
function errorOf({ name, reason, error, undo }: JobStep): StepError {
  const own = undo !== undefined && isJsonObject(error) ? String(error.message) : reason;
  return new StepError(name, own, revivedError(error));
}
