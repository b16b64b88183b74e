// Decides which of a workflow's failed steps caused the job to fail. Retrying the job runs those
// steps again. A failure that the function handled stays in the journal, so that the function takes
// the same branch on replay.

import { hasCode, isFinal, propertyOf, quote } from "@foldwork/events";
import { hasAttemptsLeft, passCommands } from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import { FinalError } from "../../workers/worker.ts";
import { isInstance } from "./effects.ts";
import type { JournalCopy } from "./journal.ts";
import { StepError } from "./step.ts";

/**
 * A failed step in one pass. Times are logical: each is the number of results that the function had
 * received.
 */
export interface Failure {
  readonly name: string;
  readonly askedAt: number;
  /** When the function received the failure. Absent if the function ended first. */
  readonly deliveredAt?: number;
  /** True if the function began another step directly after it received the failure. */
  readonly wasHandled: boolean;
}

const maxErrors = 20_000;

/** Marks as `fatal` the steps whose failures ended the job, and returns the attempt's error. */
export async function noteFailure(
  journal: JournalCopy,
  failures: readonly Failure[],
  error: unknown,
): Promise<{ thrown: unknown }> {
  const { retry, lease } = journal.assignment.work;
  const thrown = finalIfAllAre(error);
  const named = stepsBehind(thrown);
  // A later attempt may still handle the failures that this error does not name.
  const isLast = isFinal(thrown) || !hasAttemptsLeft(retry, lease.attempt);
  const names = isLast ? fatalFailures(failures, named) : [...named];
  const steps = names
    .flatMap((name) => journal.steps.get(name) ?? [])
    .filter(({ fatal }) => !fatal);
  const mark = (step: JobStep): Promise<void> =>
    journal.write((ctx, holder) =>
      passCommands.amend(ctx, holder, step, { attempts: step.attempts, fatal: true }),
    );
  await Promise.all(steps.map(mark));
  return { thrown };
}

/**
 * Fails a job whose function began a step or ended, as `what` says, after the job had parked. Every
 * later pass would park at the same place, so the job could never finish.
 */
export function failParked({ assignment, holder }: JournalCopy, what: string): void {
  const reason = `${what} after the job had parked, so the function has a plain await beside a step that waits; do that work inside a step`;
  const fail = async (): Promise<void> => {
    if (await assignment.writeAfterwards((ctx) => passCommands.failParked(ctx, holder, reason)))
      throw new FinalError(`job ${quote(holder.id)} failed: ${reason}`);
  };
  fail().catch((error: unknown) => hasCode(error, "closed") || assignment.report(error));
}

/**
 * Makes an `AggregateError` final if all its errors are. When every step of a `Promise.any` has
 * failed permanently, another attempt would only replay those failures.
 */
function finalIfAllAre(thrown: unknown): unknown {
  const areAllFinal =
    isInstance(thrown, AggregateError) && thrown.errors.length > 0 && thrown.errors.every(isFinal);
  return areAllFinal ? new FinalError(thrown.message, { cause: thrown }) : thrown;
}

/** The names of the steps whose `StepError` is `thrown`, or is nested in it at any depth. */
function stepsBehind(thrown: unknown): Set<string> {
  const errors = new Set([thrown]);
  const steps = new Set<string>();
  for (const error of errors) {
    if (isInstance(error, StepError)) steps.add(error.step);
    else if (isInstance(error, Error) && errors.size < maxErrors)
      for (const inner of [error.cause, propertyOf(error, "errors")].flat()) errors.add(inner);
  }
  return steps;
}

/**
 * The names of the failed steps that ended the job. `named` holds the steps that the thrown error
 * names. Unhandled failures that were concurrent with those count too, since a function that waits
 * for several steps can throw only one error. If `named` is empty, every unhandled failure counts.
 */
function fatalFailures(failures: readonly Failure[], named: ReadonlySet<string>): string[] {
  const since = Math.min(
    ...failures.filter(({ name }) => named.has(name)).map(({ askedAt }) => askedAt),
  );
  const isBeside = (deliveredAt: number): boolean => named.size === 0 || deliveredAt > since;
  const others = failures.filter(
    ({ deliveredAt, wasHandled }) =>
      deliveredAt === undefined || (!wasHandled && isBeside(deliveredAt)),
  );
  return [...new Set([...named, ...others.map(({ name }) => name)])];
}
