// Every call to an executor is made here, and never inside a transaction.

import {
  type AttemptStatus,
  type Awaitable,
  type FoldworkError,
  hasCode,
  isFinal,
  type Json,
  messageOf,
  requireFunction,
  validateNow,
} from "@foldwork/events";
import {
  type CommandContext,
  checkReceipt,
  isNews,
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
import type { PollFailures } from "./poll-failures.ts";

/** Does the steps of runs: an agent, a process or a remote service. */
export interface Executor {
  /** Starts the work and gives a receipt. Throw `FinalError` only if it surely did not start. */
  dispatch(request: StepRequest): Awaitable<Json>;
  /** Says how the work stands. */
  observe(request: StepRequest, receipt: Json): Awaitable<Observation>;
  /** Asks the work to stop. It is called before each `observe` until that reports an end. */
  cancel?(request: StepRequest, receipt: Json): Awaitable<void>;
  /** The receipt for this dispatch id, if it did take the work. */
  recover?(request: StepRequest): Awaitable<Json | undefined>;
  /** Throws if an output, observed or pushed, is not acceptable, which fails the step. */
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

/** The same executor, whose methods may await the stop of what is `awaitedBy`, as a handler may. */
export function handling(executor: Executor, awaitedBy: readonly object[]): Executor {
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

/** A coordinator's hold on its run. */
export interface RunAccess {
  /** Absent for a run that was left to its executor, which nobody holds. */
  readonly token?: number;
  readonly pollFailures?: PollFailures;
  /** What an executor only passes on from these is asked again, and fails nothing. */
  readonly outages: Outages;
  readonly query: Query;
  /** Why a dispatch gave no receipt, by dispatch id, until its attempt has been followed up. */
  readonly mishaps?: Map<string, string>;
  write<T>(command: (ctx: CommandContext) => Promise<T>): Promise<T>;
  /** Told of a failure that does not keep the attempt from going on. */
  report(error: unknown): void;
}

/** Takes one attempt as far as the executor's answers allow. */
export class AttemptDriver {
  readonly #executor: Executor;
  readonly #hold: RunAccess;
  readonly #graphRevision: number;

  constructor(executor: Executor, hold: RunAccess, graphRevision: number) {
    this.#executor = executor;
    this.#hold = hold;
    this.#graphRevision = graphRevision;
  }

  /** Only for a request that was just prepared, or a read-only one. */
  async dispatch(request: StepRequest, again = false): Promise<Outcome> {
    const { token, write, report } = this.#hold;
    let receipt: Json;
    try {
      receipt = checkReceipt(await this.#executor.dispatch(request));
    } catch (error) {
      // The executor may have taken the work all the same, so this is left as a crash would leave it.
      if (!isFinal(error) && (!again || this.#hold.outages.caused(error))) {
        this.#hold.mishaps?.set(request.dispatchId, messageOf(error));
        throw error;
      }
      report(error);
      const kind = isFinal(error) ? "failed" : "retryable_failure";
      // Like a receipt, this cannot be asked for again, so a changed graph does not discard it.
      return this.#store(request, { kind, reason: messageOf(error) }, { graphRevision: undefined });
    }
    const input = { dispatchId: request.dispatchId, token, receipt };
    const attempt = await write((ctx) => runCommands.recordReceipt.run(ctx, input));
    if (!isObserved(attempt)) return "unchanged";
    const outcome = await this.#store(request, await this.#ask(attempt, request, receipt));
    return outcome === "unchanged" ? "admitted" : outcome;
  }

  /** The attempt is read again, since a receipt may have been stored since its page was chosen. */
  async follow(dispatchId: string): Promise<Outcome> {
    const { attempt, request, pushed } = await this.#hold.query(async (rows) => {
      const attempt = await loadAttempt(rows, dispatchId);
      const pushed = attempt.validated && (await rows.get(pushedOutputs, dispatchId));
      return { attempt, request: await requestOf(rows, attempt), pushed };
    });
    if (pushed?.waiting) {
      return this.#store(
        request,
        await this.#validated(request, { kind: "succeeded", output: pushed.output }),
      );
    }
    if (!isObserved(attempt)) return "unchanged";
    const held = this.#hold.token !== undefined;
    if (attempt.receipt === undefined) return held ? this.#recover(attempt, request) : "unchanged";
    const seen = await this.#ask(attempt, request, attempt.receipt);
    return held || isNews(attempt, seen) ? this.#store(request, seen) : "unchanged";
  }

  /** Asks the executor, once, to stop an attempt that has timed out. */
  async abandon(attempt: Attempt): Promise<void> {
    if (attempt.receipt === undefined) return;
    const request = await this.#hold.query((rows) => requestOf(rows, attempt));
    await this.#executor.cancel?.(request, attempt.receipt);
  }

  /** An attempt without a receipt may or may not have reached the executor. */
  async #recover(attempt: Attempt, request: StepRequest): Promise<Outcome> {
    const { dispatchId } = attempt;
    let receipt: Json | undefined;
    const silent = await this.#patiently(`recover ${dispatchId}`, async () => {
      receipt = await this.#recoveredReceipt(request);
      return { kind: "deferred" };
    });
    if (silent.kind === "unknown") return this.#store(request, silent);
    const mishap = this.#hold.mishaps?.get(dispatchId);
    this.#hold.mishaps?.delete(dispatchId);
    if (receipt !== undefined) {
      return this.#store(request, await this.#ask(attempt, request, receipt), { receipt });
    }
    if (mayDispatchAgain(attempt)) return this.dispatch(request, true);
    const cause = mishap === undefined ? "it has no receipt" : `its dispatch failed (${mishap})`;
    const reason = `${cause}, and the executor cannot say whether it took the work`;
    return this.#store(request, { kind: "unknown", reason });
  }

  #patiently(question: string, ask: () => Promise<Observation>): Promise<Observation> {
    return this.#hold.pollFailures?.ask(question, ask) ?? ask();
  }

  async #recoveredReceipt(request: StepRequest): Promise<Json | undefined> {
    const receipt = await this.#executor.recover?.(request);
    try {
      return receipt === undefined ? undefined : checkReceipt(receipt);
    } catch (error) {
      this.#hold.report(error);
      return undefined;
    }
  }

  async #ask(attempt: Attempt, request: StepRequest, receipt: Json): Promise<Observation> {
    const executor = this.#executor;
    try {
      if (attempt.cancelRequested) await executor.cancel?.(request, receipt);
    } catch (error) {
      this.#hold.report(error);
    }
    const what = `the observation of ${request.dispatchId}`;
    const seen = await this.#patiently(request.dispatchId, async () =>
      validateNow(observation, await executor.observe(request, receipt), what),
    );
    return this.#validated(request, seen);
  }

  async #validated(request: StepRequest, seen: Observation): Promise<Observation> {
    try {
      if (seen.kind === "succeeded") await this.#executor.validate?.(request, seen.output ?? null);
      return seen;
    } catch (error) {
      if (this.#hold.outages.caused(error)) throw error;
      return { kind: "failed", reason: `its output was refused: ${messageOf(error)}` };
    }
  }

  async #store(
    { dispatchId }: StepRequest,
    seen: Observation,
    options?: { receipt?: Json; graphRevision?: undefined },
  ): Promise<Outcome> {
    const { token, write } = this.#hold;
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
