// Propagates the end of an attempt or a step to retries, dependents, fan-outs and the run itself.
import {
  type Json,
  quote,
  RunAttemptSettled,
  RunCancelRequested,
  RunMemberAdded,
  RunNeedMet,
  RunPaused,
  RunRepaired,
  RunResumed,
  RunRetryScheduled,
  RunStepClosed,
  RunStepRequeued,
  RunStopping,
  type StepEnd,
} from "@foldwork/events";
import {
  type Attempt,
  collect,
  type FanOut,
  failureOf,
  isFinished,
  type Rows,
  type Run,
  type StepState,
  type Unit,
} from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first } from "../../kernel/due.ts";
import { keysPerEvent } from "../../kernel/prune.ts";
import { type AttemptEnding, stepOutcomeOf, unitOf } from "./attempt-rules.ts";
import { runLimits } from "./inputs.ts";
import {
  dependentsOf,
  loadDefinition,
  loadRun,
  loadState,
  openAttempts,
  outputOf,
  statesOf,
  stepOf,
} from "./load.ts";
import { closeIfDone } from "./rules.ts";

const waiting = ["pending", "retrying"] as const;

/**
 * One command's changes to one run. Steps that end are queued for `finish`, so a long chain of
 * dependents needs no recursion.
 */
export class Flow {
  readonly #ctx: CommandContext;
  readonly #rows: Rows;
  readonly #id: string;
  readonly #closed: StepState[] = [];

  constructor(ctx: CommandContext, run: string) {
    this.#ctx = ctx;
    this.#rows = ctx.rows;
    this.#id = run;
  }

  async settle(attempt: Attempt, ending: AttemptEnding): Promise<void> {
    const { emit, now } = this.#ctx;
    const { again, ...settlement } = ending;
    const unit = unitOf(attempt);
    await emit([RunAttemptSettled.of({ ...unit, dispatchId: attempt.dispatchId, ...settlement })]);
    if (attempt.status === "repair_required") {
      const next = await first(
        openAttempts(this.#rows, this.#id, { needRepair: true, expected: 1 }),
      );
      if (!next) await emit([RunRepaired.of({ run: this.#id })]);
    }
    const state = await loadState(this.#rows, unit);
    if (isFinished(state)) return;
    const run = await this.#run();
    const definition = await loadDefinition(this.#rows, unit);
    const outcome = stepOutcomeOf(attempt, ending, { run, state, definition, now });
    if ("close" in outcome) return this.#close(state, outcome.close, outcome.reason);
    const { retryAt } = outcome;
    await emit([retryAt ? RunRetryScheduled.of({ ...unit, retryAt }) : RunStepRequeued.of(unit)]);
    if (ending.status === "paused" && !run.pause) {
      await emit([RunPaused.of({ run: this.#id, reason: ending.reason })]);
    }
  }

  /** Stops the run: skips every waiting step, and asks every attempt in flight to cancel. */
  async stop(status: "failed" | "cancelled", reason: string | null): Promise<void> {
    const run = await this.#run();
    if (run.stopping) return;
    const of = { run: this.#id };
    if (run.pause) await this.#ctx.emit([RunResumed.of(of)]);
    await this.#ctx.emit([RunStopping.of({ ...of, status, reason })]);
    await this.#cancelAttempts();
    for (const state of await collect(statesOf(this.#rows, of, [...waiting, "running"]))) {
      if (state.status === "running") await this.#halt(state);
      else await this.skip(state);
    }
  }

  /** Removes a step and asks its attempts to cancel. Their outcomes cannot fail the run. */
  async remove(state: StepState): Promise<void> {
    await this.#close(state, "removed", null);
    await this.#cancelAttempts(state.step);
  }

  async skip(state: StepState, reason: string | null = null): Promise<void> {
    await this.#close(state, "skipped", reason);
  }

  async addMembers(step: string, items: readonly Json[]): Promise<void> {
    const run = this.#id;
    await this.#ctx.emit(
      items.map((item, member) => RunMemberAdded.of({ run, step, member, item })),
    );
  }

  /** Creates a fan-out's members once its needs are met. An empty fan-out succeeds at once. */
  async open(step: string): Promise<void> {
    const state = await loadState(this.#rows, stepOf(this.#id, step));
    const { fanOut } = state;
    if (!fanOut || fanOut.total > 0 || state.waiting > 0 || isFinished(state)) return;
    const source = fanOut.from && (await loadState(this.#rows, stepOf(this.#id, fanOut.from)));
    const items = source ? await outputOf(this.#rows, source) : [];
    const what = `the output of step ${quote(fanOut.from)}`;
    if (!Array.isArray(items)) return this.#close(state, "failed", `${what} is not an array`);
    const { steps, members } = await this.#run();
    if (steps.total + members + items.length > runLimits.size) {
      const reason = `${what} would give the run over ${runLimits.size} steps and members`;
      return this.#close(state, "failed", reason);
    }
    return items.length > 0 ? this.addMembers(step, items) : this.#close(state, "succeeded", null);
  }

  /** Propagates the end of every queued step, and closes the run if nothing is left to do. */
  async finish(): Promise<Run> {
    // The loop also visits the steps that are queued while it runs.
    for (const state of this.#closed) await this.#propagate(state);
    await this.#ctx.emit(closeIfDone(await this.#run()));
    return this.#run();
  }

  async #close(state: StepState, status: StepEnd, reason: string | null): Promise<void> {
    await this.#ctx.emit([RunStepClosed.of({ ...unitOf(state), status, reason })]);
    if (state.member !== null) return this.#memberClosed(state, status, reason);
    this.#closed.push({ ...state, status, reason });
    if (state.fanOut?.unfinished) await this.#skipMembers(state);
  }

  async #memberClosed(member: Unit, status: StepEnd, reason: string | null): Promise<void> {
    const step = await loadState(this.#rows, stepOf(this.#id, member.step));
    const { fanOut } = step;
    if (!fanOut || isFinished(step)) return;
    if (status !== "failed" || fanOut.onFailure === "wait_all") return this.#closeFanOut(step);
    await this.#cancelAttempts(step.step);
    if ((await this.#run()).onFailure === "wait_all") return this.#halt(step);
    // The step is sure to fail, so the run need not wait until the other members have settled.
    await this.stop("failed", failureOf(step.step, memberFailed(member, reason)));
    await this.#closeFanOut(step);
  }

  /** Skips a running fan-out's waiting members, and closes the fan-out if none is in flight. */
  async #halt(step: StepState): Promise<void> {
    if (!step.fanOut) return;
    await this.#skipMembers(step);
    await this.#closeFanOut(step);
  }

  async #skipMembers(step: Unit): Promise<void> {
    const members = await collect(statesOf(this.#rows, step, waiting));
    const skipped = { status: "skipped", reason: null } as const;
    await this.#ctx.emit(members.map((one) => RunStepClosed.of({ ...unitOf(one), ...skipped })));
  }

  async #closeFanOut(unit: Unit): Promise<void> {
    const step = await loadState(this.#rows, unit);
    if (!step.fanOut || step.fanOut.unfinished > 0 || isFinished(step)) return;
    const status = endOf(step.fanOut);
    const failed = await first(statesOf(this.#rows, step, ["failed"], 1));
    await this.#close(step, status, failed ? memberFailed(failed, failed.reason) : null);
  }

  async #propagate(ended: StepState): Promise<void> {
    const { run, step, status, reason } = ended;
    const { stopping, onFailure } = await this.#run();
    if (stopping) return;
    if (status === "failed" && onFailure === "fail_fast") {
      return this.stop("failed", failureOf(step, reason));
    }
    const dependents = await dependentsOf(this.#rows, ended);
    if (status === "succeeded") {
      for (let at = 0; at < dependents.length; at += keysPerEvent) {
        const some = dependents.slice(at, at + keysPerEvent);
        await this.#ctx.emit([RunNeedMet.of({ run, step, dependents: some })]);
      }
      for (const dependent of dependents) await this.open(dependent);
      return;
    }
    for (const dependent of dependents) {
      const state = await loadState(this.#rows, stepOf(run, dependent));
      if (!isFinished(state)) await this.skip(state, unmet(ended));
    }
  }

  async #cancelAttempts(step?: string): Promise<void> {
    const open = await collect(openAttempts(this.#rows, this.#id));
    const wanted = open.filter((one) => !one.cancelRequested && one.step === (step ?? one.step));
    await this.#ctx.emit(
      wanted.map(({ run, dispatchId }) => RunCancelRequested.of({ run, dispatchId })),
    );
  }

  #run(): Promise<Run> {
    return loadRun(this.#rows, this.#id);
  }
}

export function unmet({ step }: StepState): string {
  return `it needs step ${quote(step)}, which did not succeed`;
}

function memberFailed({ member }: Unit, reason: string | null): string {
  return `member ${member} failed${reason === null ? "" : `: ${reason}`}`;
}

function endOf({ total, succeeded, failed }: FanOut): StepEnd {
  if (succeeded === total) return "succeeded";
  return failed > 0 ? "failed" : "cancelled";
}
