// A job's function during one pass: the steps that it has asked for, the results that it has yet
// to get, and how it has ended. Nothing here writes to the store.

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
import type { Asking, PendingStep } from "./pending-steps.ts";
import { StepError } from "./step.ts";
import { StepPromise } from "./step-promise.ts";

/** How the function ended. */
export type FunctionEnd =
  { readonly returned: unknown } | { readonly thrown: unknown } | { readonly continued: unknown };

/** A step that the function has asked for in this pass. */
export interface Pending extends PendingStep {
  readonly result: ReturnType<typeof StepPromise.defer>;
  readonly branch: Branch | undefined;
  /** How many results the function had been given when it asked. */
  readonly askedAt: number;
  /** How many it had been given with this one. */
  toldAt?: number;
  /** It has been taken as far as it can go in this pass. */
  isSpent?: boolean;
}

/** How far the function has come. */
interface Progress {
  readonly asked: number;
  readonly hasEnded: boolean;
}

const never = (): Promise<never> => new Promise(() => {});

export class RunningFunction implements Asking {
  readonly journal: JournalCopy;
  readonly asked = new Map<string, Pending>();
  /** The steps that have not ended, and are not running. */
  readonly idle = new Set<Pending>();
  /** The steps that matter to the job, of the branches that have lost a `step.race`. */
  readonly losers = new Set<Pending>();
  ending: FunctionEnd | undefined;
  /** Rises whenever the function gets a result, or begins to wait for one. */
  moves = 0;
  readonly #life: () => AbortSignal;
  /** The steps that have ended, whose results the function has yet to get. The last is the next. */
  readonly #results: { ask: Pending; step: JobStep }[] = [];
  /** The steps of the branches that have not lost. */
  #inBranches: Pending[] = [];
  #told = 0;
  #moved = defer<void>();
  #onBeyond: ((what: string) => void) | undefined;

  constructor(journal: JournalCopy, life: () => AbortSignal) {
    this.journal = journal;
    this.#life = life;
  }

  get life(): AbortSignal {
    return this.#life();
  }

  /** Resolves when the function has moved, or `wake` was called, since the last `watch`. */
  get moved(): Promise<void> {
    return this.#moved.promise;
  }

  watch(): void {
    this.#moved = defer();
  }

  wake(): void {
    this.#moved.resolve();
  }

  /** Resolves when the function has asked for its first step, or has ended. */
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
    // The step around it must end too, since it may hold the write lock.
    const refusal = Promise.reject(thrown);
    refusal.catch(() => {});
    return refusal;
  }

  continueAsNew(continued: unknown): Promise<never> {
    if (!currentBranch()?.isLost()) this.#end({ continued });
    return never();
  }

  dropLosers(): void {
    for (const ask of this.#inBranches) {
      if (!ask.branch?.isLost()) continue;
      ask.code?.cancel();
      if (ask.code?.matters || this.journal.steps.get(ask.name)?.undo) this.losers.add(ask);
    }
    this.#inBranches = this.#inBranches.filter(({ branch }) => !branch?.isLost());
    this.wake();
  }

  /** Takes note of a step that has ended. */
  queueResult(step: JobStep): void {
    const ask = this.asked.get(step.name);
    if (!ask) return;
    this.idle.delete(ask);
    const at = this.#results.findLastIndex((other) => other.step.seq > step.seq) + 1;
    this.#results.splice(at, 0, { ask, step });
  }

  /** Gives the function its next result, and says whether there was one. `insteadOf` may give a value in place of a failure. */
  async deliverNext(
    insteadOf: (failed: JobStep) => { value: unknown } | undefined,
  ): Promise<boolean> {
    const next = this.ending ? undefined : this.#results.pop();
    if (!next) return false;
    const { ask, step } = next;
    if (ask.branch?.isLost()) return true;
    ask.toldAt = ++this.#told;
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
   * The waits that the function may still be waiting for. Those that it began last come first,
   * since an older one may have lost a race in a way that its promise cannot tell.
   *
   * A function that `isBusy` may be about to race a new wait against an old loser. So a wait that
   * nothing awaits yet does not take its signal ahead of an earlier one that a loser has left.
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
    const askedAt = new Set(asks.map((ask) => ask.askedAt));
    return asks
      .filter(
        ({ name, branch }) =>
          this.journal.steps.get(name)?.status === "failed" && !branch?.isLost(),
      )
      .map((ask) => ({ ...ask, wasHandled: askedAt.has(ask.toldAt ?? -1) }));
  }

  get progress(): Progress {
    return { asked: this.asked.size, hasEnded: this.ending !== undefined };
  }

  /** Calls back once, with what the function did, if it ever gets further than this. */
  whenBeyond({ asked }: Progress, then: (what: string) => void): void {
    const later = asked < this.asked.size ? [...this.asked.keys()][asked] : undefined;
    this.#onBeyond = then;
    if (later !== undefined || this.ending) this.#wentBeyond(later);
  }

  #wentBeyond(step?: string): void {
    this.#onBeyond?.(step === undefined ? "its function ended" : `step ${quote(step)} began`);
    this.#onBeyond = undefined;
  }

  #add(made: PendingStep, branch: Branch | undefined): Pending {
    const step = this.#admit(made);
    const onUse = (): void => {
      this.moves++;
      if (branch?.isLost() && !currentBranch()?.isLost() && ask.toldAt === undefined)
        void this.refuse(
          new FinalError(
            `step ${quote(ask.name)} lost its step.race, and gives no result to await`,
          ),
        );
      else if (made.signal !== undefined) this.wake();
    };
    // A wait with a schema may yet fail, which does not decide a `Promise.any`.
    const mayWin = made.read ? (["race"] as const) : (["race", "any"] as const);
    const result = StepPromise.defer(onUse, made.signal === undefined ? [] : mayWin);
    const ask: Pending = { ...made, result, branch, askedAt: this.#told };
    this.asked.set(ask.name, ask);
    if (branch) this.#inBranches.push(ask);
    if (made.signal !== undefined) this.journal.listens = true;
    if (step && hasEnded(step)) this.queueResult(step);
    else this.idle.add(ask);
    this.#wentBeyond(ask.name);
    this.wake();
    return ask;
  }

  #admit({ name, kind }: PendingStep): JobStep | undefined {
    checkId(name, "a step's name");
    if (this.asked.has(name))
      throw new FinalError(`step ${quote(name)} was used twice; give each its own name`);
    const step = this.journal.steps.get(name);
    if (!step || step.kind === kind) return step;
    throw new Error(
      `step ${quote(name)} is on record as step.${step.kind}, not step.${kind}; give it a new name`,
    );
  }

  #end(ending: FunctionEnd): void {
    this.ending ??= ending;
    this.#wentBeyond();
    this.wake();
  }
}

/** The `reason` of a step that has an undo may by now be why that undo failed. */
function errorOf({ name, reason, error, undo }: JobStep): StepError {
  const own = undo !== undefined && isJsonObject(error) ? String(error.message) : reason;
  return new StepError(name, own, revivedError(error));
}
