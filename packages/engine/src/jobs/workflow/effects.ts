// This file runs the user's code for one `step.run` or `step.transaction`, or for its `undo` or
// `recover`, and records the outcome in the journal. A `step.run` that is mutating or has an undo
// is recorded as `running` before its code starts, so a crash always leaves a trace. A mutating
// step whose outcome is unknown is never run again on a guess: either `recover` finds its result,
// or the step is marked `repair_required`. A transaction's writes commit together with its record.
// Aborted code gets the grace period to return before a retry or an undo starts. Neither the end of
// the pass nor an outage of the store counts as a failure of the step.

import { types } from "node:util";
import type { Json } from "@foldwork/events";
import {
  defaultRetry,
  effectSchema,
  FoldworkError,
  field,
  isFinal,
  messageOf,
  quote,
  retrySchema,
} from "@foldwork/events";
import type { CommandContext } from "@foldwork/machines";
import {
  hasAttemptsLeft,
  isUnresolved,
  mayRepeat,
  passCommands,
  retryDelayMs,
  truncateReason,
} from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import { z } from "zod";
import { asStep } from "../../async/handlers.ts";
import { childOf, unlessAborted } from "../../async/signals.ts";
import { storedError } from "../../async/stored-error.ts";
import { readRows } from "../../read/reads.ts";
import { FinalError } from "../../workers/worker.ts";
import { viewOf } from "../../write/invoke.ts";
import type { Tx } from "../../write/transaction.ts";
import type { JournalCopy } from "./journal.ts";
import { asStored } from "./results.ts";
import type { StepContext } from "./step.ts";
import { Deferral, RetryableError } from "./step.ts";

const optionalCallback = <Fn>(): z.ZodOptional<z.ZodType<Fn, Fn>> =>
  field.callback<Fn>().optional();

export const transactionOptions = z.strictObject({
  retry: retrySchema.default(defaultRetry),
  timeoutMs: field.durationMs.optional(),
  undo: optionalCallback<(result: unknown, context: StepContext) => unknown>(),
});

export const runOptions = transactionOptions
  .extend({
    effect: effectSchema.default("read_only"),
    recover: optionalCallback<(context: StepContext) => unknown>(),
  })
  .refine(({ effect, recover }) => !recover || effect === "mutating", {
    error: 'is only for effect: "mutating"',
    path: ["recover"],
  });

type Settings = z.output<typeof runOptions>;
type StepOutcome = Partial<passCommands.Entry> & Pick<JobStep, "status">;

/** Runs the code of one `step.run` or `step.transaction` during one pass. */
export class StepCode {
  readonly #journal: JournalCopy;
  readonly #name: string;
  readonly #kind: "run" | "transaction";
  readonly #settings: Settings;
  /** Aborts when the pass ends. */
  readonly #pass: { readonly lifetime: AbortSignal };
  #startedAt: string | undefined;
  #hasTried = false;
  /** The controller that aborts the current try. */
  #try: AbortController | undefined;
  #isCancelled = false;

  constructor(
    journal: JournalCopy,
    pass: { readonly lifetime: AbortSignal },
    name: string,
    kind: "run" | "transaction",
    settings: Settings,
  ) {
    this.#journal = journal;
    this.#pass = pass;
    this.#name = name;
    this.#kind = kind;
    this.#settings = settings;
  }

  /**
   * Whether the job must know this step's outcome, because the step is mutating or has an undo.
   * Such a step is recorded before it starts, and the job does not end while it runs.
   */
  get needsOutcome(): boolean {
    return this.#isMutating || this.hasUndo;
  }

  get hasUndo(): boolean {
    return this.#settings.undo !== undefined;
  }

  /**
   * Whether this is a mutating step whose outcome is unknown. Such a step cannot be retried, only
   * recovered or repaired.
   */
  get needsRecovery(): boolean {
    const known = this.#known;
    return known !== undefined && isUnresolved(known) && (known.mutating ?? this.#isMutating);
  }

  /**
   * Aborts the current try, because the step's branch has lost a `step.race`. A mutating step is
   * left to finish.
   */
  cancel(): void {
    if (this.#isMutating || this.#isCancelled) return;
    this.#isCancelled = true;
    this.#try?.abort(new FoldworkError("aborted", `step ${quote(this.#name)} lost its race`));
  }

  /** Tries the step once and records the outcome, or recovers the outcome of the previous try. */
  async run(code: (context: StepContext) => unknown): Promise<void> {
    const before = this.#known;
    const wasInterrupted = before?.status === "running";
    if (this.needsRecovery)
      return this.#record(
        await this.#recovered(wasInterrupted ? "its worker stopped while it ran" : undefined),
      );
    if (!(await this.#mayTry())) return;
    this.#startedAt = this.#journal.assignment.timeNow();
    if (this.needsOutcome && !wasInterrupted) {
      await this.#record({ status: "running" });
      // A job that was told to stop records no new step, and then the code must not run.
      if (this.#known?.status !== "running") return;
    }
    await this.#record(await this.#tried(code, before));
  }

  async transact(code: (tx: Tx) => unknown): Promise<void> {
    const journal = this.#journal;
    if (!(await this.#mayTry())) return;
    this.#startedAt = journal.assignment.timeNow();
    let thrown: { error: unknown } | undefined;
    const commit = async (
      ctx: CommandContext,
      withTx: (code: (tx: Tx) => unknown) => Promise<unknown>,
    ): Promise<passCommands.JournalDelta> => {
      thrown = undefined;
      await passCommands.loadHeld(ctx, journal.holder);
      const output = await withTx((tx) => asStep(this.#name, () => code(tx))).then(
        this.#storable,
        (error: unknown) => {
          thrown = { error };
          throw error;
        },
      );
      return passCommands.record(
        ctx,
        journal.holder,
        this.#entry({ status: "succeeded", output, attempts: 0 }),
      );
    };
    try {
      await journal.writeWith(() =>
        this.#traced(() => journal.assignment.transact(commit, this.#settings.timeoutMs)),
      );
    } catch (error) {
      if (!thrown && !(error instanceof FinalError)) throw error;
      await this.#record({ ...this.#failed(error), undo: undefined });
    }
  }

  /**
   * Tries the undo once, records the outcome and returns true. If `shouldRerun` says that a
   * substitute result affected the try, records nothing and returns false.
   */
  async undo(step: JobStep, shouldRerun: (thrown: unknown) => boolean): Promise<boolean> {
    const { undo } = this.#settings;
    const failures = step.undo === "pending" ? 0 : step.attempts;
    let amendment: Parameters<typeof passCommands.amend>[3] = {
      attempts: step.attempts,
      undo: "done",
    };
    try {
      await this.#call((context) => undo?.(structuredClone(step.output), context), failures);
      if (shouldRerun(undefined)) return false;
    } catch (thrown) {
      if (!this.#pass.lifetime.aborted && shouldRerun(thrown)) return false;
      const { status, error, ...failure } = this.#failed(thrown, failures);
      amendment = {
        attempts: failures,
        ...failure,
        undo: status === "retrying" ? status : "repair_required",
      };
    }
    await this.#journal.write((ctx, holder) => passCommands.amend(ctx, holder, step, amendment));
    return true;
  }

  /**
   * Whether rate limits allow a try now. The claim already counted for the step's first try in this
   * pass. Each later try is counted separately, and may have to wait.
   */
  async #mayTry(): Promise<boolean> {
    const [journal, known] = [this.#journal, this.#known];
    if (known && this.#hasTried) {
      await journal.write((ctx, holder) => passCommands.chargeRetryToRates(ctx, holder, known));
      if (journal.isStopping || (this.#known?.wakeAt ?? "") > journal.now) return false;
    }
    this.#hasTried = true;
    return true;
  }

  get #known(): JobStep | undefined {
    return this.#journal.steps.get(this.#name);
  }

  get #isMutating(): boolean {
    return !mayRepeat(this.#settings.effect);
  }

  /** Runs the code once, and returns the outcome. `before` is the step's record before this try. */
  async #tried(
    code: (context: StepContext) => unknown,
    before: JobStep | undefined,
  ): Promise<StepOutcome> {
    if (this.#isCancelled) return { status: "cancelled", undo: before?.undo };
    let result: unknown;
    try {
      result = await this.#call(code);
    } catch (error) {
      this.#pass.lifetime.throwIfAborted();
      if (this.#isCancelled) return { status: "cancelled" };
      const hadNoEffect =
        isFinal(error) || isInstance(error, RetryableError) || isInstance(error, Deferral);
      if (this.#isMutating && hadNoEffect) return { ...this.#failed(error), undo: undefined };
      if (this.#isMutating) {
        this.#journal.assignment.report(error);
        return this.#recovered(`it threw: ${messageOf(error)}`);
      }
      const isUncertain =
        this.#try?.signal.aborted || before?.uncertain || before?.status === "running";
      const failure = this.#failed(error);
      const isBetweenTries =
        failure.status === "retrying" && (!hadNoEffect || before?.undo !== undefined);
      if (isUncertain) return { ...failure, uncertain: true };
      return isBetweenTries ? failure : { ...failure, undo: undefined };
    }
    return this.#succeeded(result);
  }

  /**
   * Calls `recover` to find the result of a mutating step, and returns the outcome. `cause` says
   * why the outcome is unknown, or is `undefined` if the reason is already recorded.
   */
  async #recovered(cause: string | undefined): Promise<StepOutcome> {
    const { recover } = this.#settings;
    const unknown = (finding: string): StepOutcome => ({
      status: "repair_required",
      reason:
        cause === undefined ? this.#known?.reason : truncateReason(`${cause}, and ${finding}`),
    });
    if (!recover) return unknown("it has no recover");
    let result: unknown;
    try {
      result = await this.#call(recover);
    } catch (error) {
      this.#reportOrRethrow(error);
      return unknown(`recover threw: ${messageOf(error)}`);
    }
    return result === undefined ? unknown("recover found no trace of it") : this.#succeeded(result);
  }

  /**
   * The outcome of code that returned `result`. A result that cannot be stored is not retried,
   * since a retry would do no better: the step fails, or needs repair if it is mutating or has an
   * undo.
   */
  #succeeded(result: unknown): StepOutcome {
    try {
      return { status: "succeeded", output: this.#storable(result), attempts: 0 };
    } catch (error) {
      return { status: this.needsOutcome ? "repair_required" : "failed", reason: messageOf(error) };
    }
  }

  readonly #storable = (result: unknown): Json | undefined => {
    try {
      return asStored(result, `the result of step ${quote(this.#name)}`);
    } catch (cause) {
      throw new FinalError(messageOf(cause));
    }
  };

  /** The outcome of code that threw: a retry or a final failure. `failures` counts earlier ones. */
  #failed(error: unknown, failures = this.#known?.attempts ?? 0): StepOutcome {
    const policy = this.#settings.retry;
    if (isInstance(error, Deferral)) {
      error.isTaken = true;
      return { status: "retrying", delayMs: error.delayMs };
    }
    this.#reportOrRethrow(error);
    const attempts = failures + 1;
    const reason = messageOf(error);
    if (isFinal(error) || !hasAttemptsLeft(policy, attempts))
      return { status: "failed", attempts, reason, error: storedError(error) };
    return {
      status: "retrying",
      attempts,
      reason,
      delayMs: retryDelayMs(policy, attempts, this.#journal.holder.token),
    };
  }

  /**
   * Reports a step's error. Throws instead if the pass has ended or the store is unavailable, since
   * neither is a failure of the step.
   */
  #reportOrRethrow(error: unknown): void {
    const { runtime, report } = this.#journal.assignment;
    this.#pass.lifetime.throwIfAborted();
    if (runtime.outages.caused(error)) throw error;
    report(error);
  }

  /**
   * Calls user code with the step's context and timeout. Aborted code gets the grace period to
   * return, so that no retry or undo runs at the same time.
   */
  async #call(
    code: (context: StepContext) => unknown,
    failures = this.#known?.attempts ?? 0,
  ): Promise<unknown> {
    const { timeoutMs } = this.#settings;
    this.#pass.lifetime.throwIfAborted();
    const own = childOf(this.#pass.lifetime);
    this.#try = own;
    let timer: AbortController | undefined;
    if (timeoutMs !== undefined) {
      timer = childOf(own.signal);
      const { signal } = timer;
      const late = new FoldworkError(
        "aborted",
        `step ${quote(this.#name)} timed out after ${timeoutMs} ms`,
        { timeoutMs },
      );
      void this.#journal.assignment.runtime.time
        .delay(timeoutMs, signal)
        .then(() => signal.aborted || own.abort(late));
    }
    const { runtime, work } = this.#journal.assignment;
    const context = {
      get view() {
        const access = { scope: { realm: work.realm, namespace: work.namespace }, root: false };
        return viewOf((read, names) =>
          runtime.outages.watch(readRows(runtime, access, read, names)),
        );
      },
      key: this.#journal.keyOf(this.#name),
      attempt: failures + 1,
      signal: own.signal,
    };
    let running: Promise<unknown> | undefined;
    try {
      return await this.#traced(() => {
        running = asStep(this.#name, async () => code(context));
        return unlessAborted(running, own.signal);
      });
    } catch (error) {
      timer?.abort(null);
      if (running && own.signal.aborted) await this.#journal.assignment.afterGrace(running);
      throw error;
    } finally {
      timer?.abort(null);
    }
  }

  #traced<T>(code: () => Promise<T>): Promise<T> {
    return this.#journal.assignment.runtime.tracing?.step(this.#name, code) ?? code();
  }

  #entry(outcome: StepOutcome): passCommands.Entry {
    const {
      round = this.#journal.totals.round,
      startedAt = this.#startedAt ?? this.#journal.now,
      attempts = 0,
      undo,
      uncertain,
    } = this.#known ?? {};
    return {
      ...{ name: this.#name, kind: this.#kind, round, startedAt, attempts, uncertain },
      mutating: this.#isMutating || this.#known?.mutating ? true : undefined,
      undo: this.hasUndo ? "pending" : undo,
      ...outcome,
    };
  }

  #record(outcome: StepOutcome): Promise<void> {
    this.#pass.lifetime.throwIfAborted();
    return this.#journal.write((ctx, holder) =>
      passCommands.record(ctx, holder, this.#entry(outcome)),
    );
  }
}

/** An `instanceof` for errors that does not throw on a revoked proxy. */
export function isInstance<T extends Error>(
  thrown: unknown,
  kind: new (...given: never[]) => T,
): thrown is T {
  return types.isNativeError(thrown) && thrown instanceof kind;
}
