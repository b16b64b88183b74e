// How a workflow fails: which of its failed steps ended the job. Retrying the job runs those again. A failure
// that the function went on from stays, so that the function takes the same branch.

import { hasCode, isFinal, propertyOf, quote } from "@foldwork/events";
import { hasAttemptsLeft, passCommands } from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import { FinalError } from "../../workers/worker.ts";
import { isInstance } from "./effects.ts";
import type { JournalCopy } from "./journal.ts";
import { StepError } from "./step.ts";

/** A failed step in one pass. Its times count the results that the function had been given. */
export interface Failure {
  readonly name: string;
  readonly askedAt: number;
  /** Absent if the function ended before it was told. */
  readonly toldAt?: number;
  /** The function began a step as soon as it was told. */
  readonly wasHandled: boolean;
}

const mostErrors = 20_000;

/** Marks the steps whose failures ended the job, and gives what the attempt fails with. */
export async function noteFailure(
  journal: JournalCopy,
  failures: readonly Failure[],
  error: unknown,
): Promise<{ thrown: unknown }> {
  const { retry, lease } = journal.assignment.work;
  const thrown = finalIfAllAre(error);
  const named = stepsBehind(thrown);
  // A later attempt may yet go on from the failures that this error does not name.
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

/** Fails a job whose function did this after the job had parked. Every other pass would park at the same place. */
export function failParked({ assignment, holder }: JournalCopy, what: string): void {
  const reason = `${what} after the job had parked, so the function has a plain await beside a step that waits; do that work inside a step`;
  const fail = async (): Promise<void> => {
    if (await assignment.writeAfterwards((ctx) => passCommands.failParked(ctx, holder, reason)))
      throw new FinalError(`job ${quote(holder.id)} failed: ${reason}`);
  };
  fail().catch((error: unknown) => hasCode(error, "closed") || assignment.report(error));
}

/** When every step of a `Promise.any` has failed for good, another attempt would only replay that. */
function finalIfAllAre(thrown: unknown): unknown {
  const isHopeless =
    isInstance(thrown, AggregateError) && thrown.errors.length > 0 && thrown.errors.every(isFinal);
  return isHopeless ? new FinalError(thrown.message, { cause: thrown }) : thrown;
}

/** The steps whose errors are within this one, at any depth. */
function stepsBehind(thrown: unknown): Set<string> {
  const errors = new Set([thrown]);
  const steps = new Set<string>();
  for (const error of errors) {
    if (isInstance(error, StepError)) steps.add(error.step);
    else if (isInstance(error, Error) && errors.size < mostErrors)
      for (const inner of [error.cause, propertyOf(error, "errors")].flat()) errors.add(inner);
  }
  return steps;
}

/**
 * `named` are the steps that the thrown error names. The failures beside those count too, since a
 * function that waits for several steps can throw only one error. If it names none, every failure
 * that was not handled may be its reason.
 */
function fatalFailures(failures: readonly Failure[], named: ReadonlySet<string>): string[] {
  const since = Math.min(
    ...failures.filter(({ name }) => named.has(name)).map(({ askedAt }) => askedAt),
  );
  const isBeside = (toldAt: number): boolean => named.size === 0 || toldAt > since;
  const others = failures.filter(
    ({ toldAt, wasHandled }) => toldAt === undefined || (!wasHandled && isBeside(toldAt)),
  );
  return [...new Set([...named, ...others.map(({ name }) => name)])];
}
