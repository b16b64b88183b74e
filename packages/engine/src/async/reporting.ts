// Reports the errors of background work. The client shares this file, so it must not need Node.

import { messageOf, quote, shorten } from "@foldwork/events";
import { type Observable, Subject } from "rxjs";

/** The background task in which an error occurred. */
export interface ErrorSource {
  readonly kind: "worker" | "consumer" | "projection" | "forgetting";
  /** The worker's queue, such as `jobs`, or the name of the consumer or the projection. */
  readonly name: string;
  /** The work or event that was being handled, such as `item "a"`. */
  readonly subject?: string;
}

export type Report = (error: unknown, source: ErrorSource) => void;

/**
 * The maximum number of errors that the default printer shows in a minute. Repeats within that
 * minute are not shown.
 */
const linesPerMinute = 10;

/**
 * Returns a reporter that passes errors to the user's `onError`, or prints them if there is none.
 * The reporter never throws.
 */
export function reporterOf(onError: Report | undefined): Report {
  const print = printer();
  if (!onError) return print;
  return (error, source) => {
    (async () => onError(error, source))().catch((failure: unknown) => {
      print(error, source);
      print(failure, { ...source, subject: "in onError" });
    });
  };
}

function printer(): Report {
  const shown = new Set<string>();
  let [since, held] = [Number.NEGATIVE_INFINITY, 0];
  return (error, { kind, name, subject }) => {
    if (performance.now() - since > 60_000) {
      if (held > 0) console.error(`foldwork: ${held} more errors were not shown`);
      [since, held] = [performance.now(), 0];
      shown.clear();
    }
    const message = shorten(messageOf(error), 1000);
    const key = `${kind} ${name} ${message}`;
    if (!shown.has(key) && shown.size < linesPerMinute) {
      shown.add(key);
      const line = `foldwork: ${kind} ${quote(name)}${subject ? `, ${subject}` : ""}: ${message}`;
      // A message may quote a user's text, so remove control characters that a terminal would act
      // on.
      console.error(line.replace(/\p{Cc}+/gu, " "));
    } else if (held++ === 0) {
      console.error(
        "foldwork: repeated and further errors are held back for a minute; pass onError to get each",
      );
    }
  };
}

/**
 * The `errors` of a worker or a consumer. With no subscriber, an error goes to the engine's
 * reporter.
 */
export class ErrorChannel {
  readonly #subject = new Subject<unknown>();
  readonly errors: Observable<unknown> = this.#subject.asObservable();
  readonly #report: Report;
  readonly #source: ErrorSource;

  constructor(report: Report, source: ErrorSource) {
    this.#report = report;
    this.#source = source;
  }

  next(error: unknown, subject?: string): void {
    if (this.#subject.observed) this.#subject.next(error);
    else this.#report(error, subject === undefined ? this.#source : { ...this.#source, subject });
  }

  complete(): void {
    this.#subject.complete();
  }
}
