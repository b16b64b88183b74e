// The rules for one attempt: its receipt, its observations, and its effect on its step.

import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  type AttemptEnd,
  FoldworkError,
  type Json,
  quote,
  RunAttemptPrepared,
  RunAttemptProgressed,
  RunOutputPushed,
  RunReceiptRecorded,
  RunRepairRequired,
  type Scope,
  type StepEnd,
  timeAfter,
} from "@foldwork/events";
import type { Attempt, Rows, Run, StepDefinition, StepState, Unit } from "@foldwork/projections";
import { requireStatus } from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";
import { retryTime } from "../../kernel/retry.ts";
import type { Repair } from "../../kernel/uncertain.ts";
import { mayRepeat } from "../../kernel/uncertain.ts";
import type { Observation } from "./inputs.ts";

/** How an attempt ends. */
export interface AttemptEnding {
  readonly status: AttemptEnd;
  readonly output: Json;
  readonly reason: string | null;
  readonly repaired: boolean;
  /** Whether the step is retried: as its retry policy allows, immediately, or never. */
  readonly again: "policy" | "now" | "never";
}

export const unitOf = ({ run, step, member }: Unit): Unit => ({ run, step, member });

/**
 * Derives an attempt's dispatch id. The id is lower-case hex, so that it is safe as a file name or
 * a command-line argument anywhere.
 */
export function dispatchIdOf(
  { realm, namespace }: Scope,
  unit: Unit,
  attempt: number,
  { salt }: AttemptSettings,
): string {
  const parts = [
    realm,
    namespace,
    unit.run,
    unit.step,
    unit.member,
    attempt,
    ...(salt ? [salt] : []),
  ];
  return hash("sha256", JSON.stringify(parts), "hex").slice(0, 32);
}

/** The settings that a worker applies to the attempts that it prepares. */
export interface AttemptSettings {
  /** Set if the worker's executor has a `validate` function. */
  readonly validated?: true;
  /** The run's salt, which is mixed into dispatch ids. */
  readonly salt?: number;
  /** The timeout for steps that have none of their own. */
  readonly timeoutMs?: number;
}

export function prepare(
  state: StepState,
  definition: StepDefinition,
  { scope, now }: Rows,
  settings: AttemptSettings,
): Decision {
  const { effect, resources, timeoutMs = settings.timeoutMs } = definition;
  const attempt = state.attempts + 1;
  const dispatchId = dispatchIdOf(scope, state, attempt, settings);
  const deadline = timeoutMs === undefined ? undefined : timeAfter(now, timeoutMs);
  const { validated } = settings;
  return [
    RunAttemptPrepared.of({
      ...unitOf(state),
      dispatchId,
      attempt,
      effect,
      resources,
      validated,
      deadline,
    }),
  ];
}

/**
 * The observation to record when an attempt times out. Work that may have had an effect is reported
 * as `unknown`, so that it is not retried automatically.
 */
export function timedOut({ effect, deadline }: Attempt): Observation {
  const reason = `it timed out at ${deadline}`;
  return mayRepeat(effect)
    ? { kind: "retryable_failure", reason }
    : { kind: "unknown", reason: `${reason}, and may still take effect` };
}

export function recordReceipt(attempt: Attempt, receipt: Json): Decision {
  const { run, dispatchId } = attempt;
  if (attempt.receipt === undefined) return [RunReceiptRecorded.of({ run, dispatchId, receipt })];
  if (isDeepStrictEqual(attempt.receipt, receipt)) return [];
  throw new FoldworkError("conflict", `${name(attempt)} already has another receipt`, {
    dispatchId,
  });
}

/**
 * Stores a pushed output until `validate` has checked it. `pushed` is the output that was pushed
 * earlier, if any, and the new result must agree with it.
 */
export function push(
  attempt: Attempt,
  ending: AttemptEnding,
  pushed: { output: Json } | undefined,
): Decision {
  const { run, dispatchId } = attempt;
  if (!pushed) return [RunOutputPushed.of({ run, dispatchId, output: ending.output })];
  if (ending.status === "succeeded" && isDeepStrictEqual(pushed.output, ending.output)) return [];
  throw new FoldworkError("conflict", `${name(attempt)} has had another result pushed`, {
    dispatchId,
  });
}

/** Whether recording an observation would change anything. */
export function changesAttempt(attempt: Attempt, seen: Observation): boolean {
  return endingOf(attempt, seen) !== undefined || progress(attempt, seen).length > 0;
}

/** The events for an observation that does not end the attempt. */
export function progress(attempt: Attempt, seen: Observation): Decision {
  const { run, dispatchId, status, settledAt } = attempt;
  if (settledAt || status === "repair_required") return [];
  if (seen.kind === "unknown") {
    const reason = seen.reason ?? "the executor does not know what became of it";
    return [RunRepairRequired.of({ ...unitOf(attempt), dispatchId, reason })];
  }
  if (seen.kind !== "admitted" && seen.kind !== "running") return [];
  if (status === seen.kind || status === "cancelling") return [];
  return [RunAttemptProgressed.of({ run, dispatchId, status: seen.kind })];
}

/** How an observation ends the attempt, if it does. */
export function endingOf(attempt: Attempt, seen: Observation): AttemptEnding | undefined {
  const reason = ("reason" in seen ? seen.reason : null) ?? null;
  const ending = { output: null, reason, repaired: false, again: "never" } as const;
  switch (seen.kind) {
    case "succeeded":
      return { ...ending, status: "succeeded", output: seen.output ?? null };
    case "retryable_failure":
      return { ...ending, status: "failed", again: "policy" };
    case "paused":
      return { ...ending, status: "paused", again: "now" };
    case "failed":
    case "cancelled":
      return { ...ending, status: seen.kind };
    case "unknown":
      return attempt.cancelRequested && !attempt.settledAt && mayRepeat(attempt.effect)
        ? { ...ending, status: "cancelled" }
        : undefined;
    default:
      return undefined;
  }
}

export function requireAgreement(settled: Attempt, { status, output }: AttemptEnding): void {
  if (settled.status === status && isDeepStrictEqual(settled.output, output)) return;
  const claim = settled.status === status ? "with another output" : `and cannot now be ${status}`;
  throw new FoldworkError(
    "conflict",
    `${name(settled)} has settled as ${settled.status} ${claim}`,
    {
      dispatchId: settled.dispatchId,
      status: settled.status,
    },
  );
}

export function repair(attempt: Attempt, resolution: Repair): AttemptEnding {
  requireStatus(name(attempt), attempt.status, "repair it", "repair_required");
  const ending = {
    output: null,
    reason: resolution.reason,
    repaired: true,
    again: "never",
  } as const;
  if (resolution.outcome === "succeeded") {
    return { ...ending, status: "succeeded", output: resolution.output ?? null };
  }
  if (resolution.outcome !== "retry") return { ...ending, status: resolution.outcome };
  if (!attempt.cancelRequested) return { ...ending, status: "failed", again: "now" };
  throw new FoldworkError(
    "illegal_transition",
    `${name(attempt)} was asked to cancel, so it cannot be retried; repair it as cancelled`,
    { status: attempt.status },
  );
}

type StepOutcome =
  { readonly close: StepEnd; readonly reason: string | null } | { readonly retryAt: string | null };

/**
 * Decides whether a step or member closes or retries once its attempt has settled. `state` must
 * already include that settlement.
 */
export function stepOutcomeOf(
  attempt: Attempt,
  { status, reason, again }: AttemptEnding,
  of: { run: Run; state: StepState; definition: StepDefinition; now: string },
): StepOutcome {
  if (status === "succeeded") return { close: status, reason: null };
  if (attempt.cancelRequested) return { close: status === "failed" ? status : "cancelled", reason };
  if (again === "now") return { retryAt: null };
  if (status === "cancelled") return { close: "failed", reason: reason ?? "it was cancelled" };
  const { retry } = of.definition;
  const maxAttempts = Math.min(retry.maxAttempts, of.run.retryCap ?? retry.maxAttempts);
  const failed = { attempt: of.state.failures, token: attempt.seq };
  const retryAt = again === "policy" ? retryTime({ ...retry, maxAttempts }, failed, of.now) : null;
  return retryAt ? { retryAt } : { close: "failed", reason };
}

function name({ attempt, step, member, dispatchId }: Attempt): string {
  const of = member === null ? "" : `member ${member} of `;
  return `attempt ${attempt} of ${of}step ${quote(step)} (${dispatchId})`;
}

/**
 * Whether an attempt that may not have reached the executor can be dispatched again under the same
 * id.
 */
export function mayDispatchAgain({ receipt, effect, cancelRequested }: Attempt): boolean {
  return receipt === undefined && mayRepeat(effect) && !cancelRequested;
}
