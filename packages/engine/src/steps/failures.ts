// Which of a workflow's failed steps ended the job. Retrying the job runs those again. A failure
// that the function went on from stays, so that the function takes the same branch.

import { isFinal, propertyOf } from "@foldwork/events";
import { FinalError } from "../workers/worker.ts";
import { isInstance } from "./effects.ts";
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

/** When every step of a `Promise.any` has failed for good, another attempt would only replay that. */
export function finalIfAllAre(thrown: unknown): unknown {
  const isHopeless =
    isInstance(thrown, AggregateError) && thrown.errors.length > 0 && thrown.errors.every(isFinal);
  return isHopeless ? new FinalError(thrown.message, { cause: thrown }) : thrown;
}

/** The steps whose errors are within this one, at any depth. */
export function stepsBehind(thrown: unknown): Set<string> {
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
export function fatalFailures(failures: readonly Failure[], named: ReadonlySet<string>): string[] {
  const since = Math.min(
    ...failures.filter(({ name }) => named.has(name)).map(({ askedAt }) => askedAt),
  );
  const isBeside = (toldAt: number): boolean => named.size === 0 || toldAt > since;
  const others = failures.filter(
    ({ toldAt, wasHandled }) => toldAt === undefined || (!wasHandled && isBeside(toldAt)),
  );
  return [...new Set([...named, ...others.map(({ name }) => name)])];
}
