// Every call to an executor is made here, and never inside a transaction.

import {
  type AttemptStatus,
  type Awaitable,
  FoldworkError,
  hasCode,
  ignoreRejection,
  isFinal,
  type Json,
  messageOf,
  quote,
  requireFunction,
  validateNow,
} from "@foldwork/events";
import {
  type CommandContext,
  changesAttempt,
  checkReceipt,
  loadAttempt,
  mayDispatchAgain,
  type Observation,
  observation,
  requestOf,
  runCommands,
  type StepRequest,
} from "@foldwork/machines";
import type { Attempt, Query } from "@foldwork/projections";
import { pushedOutputs } from "@foldwork/projections";
import { asHandler } from "../async/handlers.ts";
import type { Outages } from "../async/outages.ts";
import { unlessAborted } from "../async/signals.ts";
import { withTimeout } from "../async/timeout.ts";
import type { PollFailures } from "./poll-failures.ts";

/** Does the steps of runs: an agent, a process or a remote service. */
export interface Executor {
  /**
   * Starts the work and returns a receipt. Throw `FinalError` only if the work certainly did not
   * start.
   */
  dispatch(request: StepRequest): Awaitable<Json>;
  /** Returns the current state of the work. */
  observe(request: StepRequest, receipt: Json): Awaitable<Observation>;
  /** Asks the work to stop. Called before each `observe`, until `observe` reports an end. */
  cancel?(request: StepRequest, receipt: Json): Awaitable<void>;
  /** Returns the receipt for the request's dispatch id, if the executor did accept the work. */
  recover?(request: StepRequest): Awaitable<Json | undefined>;
  /** Checks an observed or pushed output. Throwing rejects the output and fails the step. */
  validate?(request: StepRequest, output: Json): Awaitable<void>;
}

export function checkExecutor(executor: Executor): void {
  for (const name of ["dispatch", "observe", "cancel", "recover", "validate"] as const) {
    const method = executor?.[name];
    if (method !== undefined || name === "dispatch" || name === "observe") {
      requireFunction(method, `an executor, for ${name},`);
    }
  }
}

/**
 * Wraps an executor so that its methods count as handlers. A method can then await the `stop` of a
 * service in `awaitedBy` without a deadlock.
 */
export function asHandlerExecutor(executor: Executor, awaitedBy: readonly object[]): Executor {
  const { cancel, recover, validate } = executor;
  const wrap =
    <Args extends unknown[], Result>(method: (...args: Args) => Awaitable<Result>) =>
    (...args: Args): Promise<Result> =>
      asHandler(awaitedBy, () => method.apply(executor, args));
  return {
    dispatch: wrap((request) => executor.dispatch(request)),
    observe: wrap((request, receipt) => executor.observe(request, receipt)),
    cancel: cancel && wrap(cancel),
    recover: recover && wrap(recover),
    validate: validate && wrap(validate),
  };
}

/** The status that an attempt was moved to, or why it was not moved. */
export type Outcome = Exclude<AttemptStatus, "prepared"> | "unchanged" | "discarded";

type Recorder = (seen: Observation) => Promise<Outcome>;

/** The means by which an `AttemptDriver` reads and writes its run. */
export interface RunAccess {
  /**
   * The token of the run's lease. Absent for a run that was left to its executor and has no lease.
   */
  readonly token?: number;
  readonly pollFailures?: PollFailures;
  /** How long a poll waits for the executor's answer. Absent if the caller does its own waiting. */
  readonly patience?: { readonly ms: number; readonly signal: AbortSignal };
  /**
   * Recognizes the engine's transient errors. If an executor only rethrows one, the call is retried
   * later and the attempt does not fail.
   */
  readonly outages: Outages;
  readonly query: Query;
  /**
   * By dispatch id, the error message of a dispatch that returned no receipt. An entry is kept
   * until its attempt goes through recovery.
   */
  readonly dispatchErrors?: Map<string, string>;
  write<T>(command: (ctx: CommandContext) => Promise<T>): Promise<T>;
  /** Called with an error that does not stop the attempt. */
  report(error: unknown): void;
}

/** Advances one attempt as far as the executor's answers allow. */
export class AttemptDriver {
  readonly #executor: Executor;
  readonly #runAccess: RunAccess;
  readonly #graphRevision: number;

  constructor(executor: Executor, runAccess: RunAccess, graphRevision: number) {
    this.#executor = executor;
    this.#runAccess = runAccess;
    this.#graphRevision = graphRevision;
  }

  /**
   * Sends a request to the executor and records the receipt. Call this only for a request that was
   * just prepared, or for a read-only one.
   */
  async dispatch(request: StepRequest, again = false): Promise<Outcome> {
    const { token, write, report } = this.#runAccess;
    let receipt: Json;
    try {
      receipt = checkReceipt(await this.#executor.dispatch(request));
    } catch (error) {
      // The executor may have accepted the work anyway, so leave the attempt as a crash would.
      if (!isFinal(error) && (!again || this.#runAccess.outages.caused(error))) {
        this.#runAccess.dispatchErrors?.set(request.dispatchId, messageOf(error));
        throw error;
      }
      report(error);
      const kind = isFinal(error) ? "failed" : "retryable_failure";
      // Like a receipt, this failure cannot be fetched again, so store it even if the graph has
      // changed.
      return this.#store(request, { kind, reason: messageOf(error) }, { graphRevision: undefined });
    }
    const input = { dispatchId: request.dispatchId, token, receipt };
    const attempt = await write((ctx) => runCommands.recordReceipt.run(ctx, input));
    if (!isObserved(attempt)) return "unchanged";
    const outcome = await this.#observe(attempt, request, receipt, (seen) =>
      this.#store(request, seen),
    );
    return outcome === "unchanged" ? "admitted" : outcome;
  }

  /**
   * Polls the executor about an attempt and stores the result. The attempt is read again first,
   * because a receipt may have been stored since its page was chosen.
   */
  async follow(dispatchId: string): Promise<Outcome> {
    const { attempt, request, pushed } = await this.#runAccess.query(async (rows) => {
      const attempt = await loadAttempt(rows, dispatchId);
      const pushed = attempt.validated && (await rows.get(pushedOutputs, dispatchId));
      return { attempt, request: await requestOf(rows, attempt), pushed };
    });
    if (pushed?.waiting) {
      const seen = { kind: "succeeded", output: pushed.output } as const;
      return this.#validate(request, seen, (valid) => this.#store(request, valid));
    }
    if (!isObserved(attempt)) return "unchanged";
    const held = this.#runAccess.token !== undefined;
    if (attempt.receipt === undefined) return held ? this.#recover(attempt, request) : "unchanged";
    return this.#observe(attempt, request, attempt.receipt, async (seen) =>
      held || changesAttempt(attempt, seen) ? this.#store(request, seen) : "unchanged",
    );
  }

  /** Asks the executor, once, to stop an attempt that has timed out. */
  async abandon(attempt: Attempt): Promise<void> {
    if (attempt.receipt === undefined) return;
    const request = await this.#runAccess.query((rows) => requestOf(rows, attempt));
    await this.#executor.cancel?.(request, attempt.receipt);
  }

  /** Resolves an attempt that has no receipt, and so may or may not have reached the executor. */
  async #recover(attempt: Attempt, request: StepRequest): Promise<Outcome> {
    const { dispatchId } = attempt;
    let receipt: Json | undefined;
    // A late receipt is used. A late `undefined` is not, since another poll may have dispatched by then.
    const onLate = async (late: Json | undefined): Promise<unknown> =>
      late !== undefined && this.#recovered(attempt, request, late);
    const silent = await this.#countingFailures(`recover ${dispatchId}`, async () => {
      receipt = await this.#inTime(request, this.#recoveredReceipt(request), onLate);
      return { kind: "deferred" };
    });
    return silent.kind === "unknown"
      ? this.#store(request, silent)
      : this.#recovered(attempt, request, receipt);
  }

  async #recovered(
    attempt: Attempt,
    request: StepRequest,
    receipt: Json | undefined,
  ): Promise<Outcome> {
    const { dispatchId } = attempt;
    const dispatchError = this.#runAccess.dispatchErrors?.get(dispatchId);
    this.#runAccess.dispatchErrors?.delete(dispatchId);
    if (receipt !== undefined) {
      return this.#observe(attempt, request, receipt, (seen) =>
        this.#store(request, seen, { receipt }),
      );
    }
    if (mayDispatchAgain(attempt)) return this.dispatch(request, true);
    const cause =
      dispatchError === undefined ? "it has no receipt" : `its dispatch failed (${dispatchError})`;
    const reason = `${cause}, and the executor cannot say whether it took the work`;
    return this.#store(request, { kind: "unknown", reason });
  }

  /**
   * Returns the executor's answer, or throws once it is overdue, so that the attempt is polled
   * again. An answer that comes after that goes to `onLate`.
   */
  async #inTime<T>(
    { dispatchId, run, step }: StepRequest,
    asked: Awaitable<T>,
    onLate?: (answer: T) => Promise<unknown>,
  ): Promise<T> {
    const { patience } = this.#runAccess;
    const answer = Promise.resolve(asked);
    if (!patience) return answer;
    const { ms, signal } = patience;
    const overdue = Symbol();
    const limit = { ms, reason: overdue, signals: [signal] };
    const isOverdue = await withTimeout(limit, (late) => unlessAborted(answer, late)).then(
      () => false,
      (reason: unknown) => reason === overdue,
    );
    if (!isOverdue) return answer;
    // If this fails, the next poll asks the same question.
    ignoreRejection(answer.then(onLate));
    const message = `the executor has not answered about step ${quote(step)} of run ${quote(run)} in ${ms} ms`;
    throw new FoldworkError("aborted", message, { dispatchId });
  }

  #countingFailures(question: string, ask: () => Promise<Observation>): Promise<Observation> {
    return this.#runAccess.pollFailures?.ask(question, ask) ?? ask();
  }

  async #recoveredReceipt(request: StepRequest): Promise<Json | undefined> {
    const receipt = await this.#executor.recover?.(request);
    try {
      return receipt === undefined ? undefined : checkReceipt(receipt);
    } catch (error) {
      this.#runAccess.report(error);
      return undefined;
    }
  }

  /** Asks the executor about an attempt, cancelling it first if that is due, and gives the answer to `store`. */
  async #observe(
    attempt: Attempt,
    request: StepRequest,
    receipt: Json,
    store: Recorder,
  ): Promise<Outcome> {
    const executor = this.#executor;
    try {
      if (attempt.cancelRequested) await this.#inTime(request, executor.cancel?.(request, receipt));
    } catch (error) {
      this.#runAccess.report(error);
    }
    const ask = async (): Promise<Observation> =>
      validateNow(
        observation,
        await executor.observe(request, receipt),
        `the observation of ${request.dispatchId}`,
      );
    const use = (seen: Observation): Promise<Outcome> => this.#validate(request, seen, store);
    return use(
      await this.#countingFailures(request.dispatchId, () => this.#inTime(request, ask(), use)),
    );
  }

  async #validate(request: StepRequest, seen: Observation, store: Recorder): Promise<Outcome> {
    if (seen.kind !== "succeeded" || !this.#executor.validate) return store(seen);
    return store(await this.#inTime(request, this.#validated(request, seen), store));
  }

  async #validated(
    request: StepRequest,
    seen: Extract<Observation, { kind: "succeeded" }>,
  ): Promise<Observation> {
    try {
      await this.#executor.validate?.(request, seen.output ?? null);
      return seen;
    } catch (error) {
      if (this.#runAccess.outages.caused(error)) throw error;
      return { kind: "failed", reason: `its output was refused: ${messageOf(error)}` };
    }
  }

  async #store(
    { dispatchId }: StepRequest,
    seen: Observation,
    options?: { receipt?: Json; graphRevision?: undefined },
  ): Promise<Outcome> {
    const { token, write } = this.#runAccess;
    const { observe, recordObservation } = runCommands;
    const given = { dispatchId, token, graphRevision: this.#graphRevision, ...options };
    const input = validateNow(observe.input, { ...given, observation: seen }, observe.name);
    const { outcome, attempt } = await write((ctx) => recordObservation(ctx, input, "checked"));
    if (outcome !== "recorded") return outcome;
    return attempt.status === "prepared" ? "unchanged" : attempt.status;
  }
}

function isObserved({ settledAt, status }: Attempt): boolean {
  return settledAt === null && status !== "repair_required";
}

export function isLeaseLost(error: unknown): error is FoldworkError {
  return hasCode(error, "lease_lost");
}
