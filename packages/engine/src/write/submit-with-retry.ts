// The engine's own writes, which wait out a failing store and take effect once.

import { isStoreFailure, reconnectMs } from "../async/outages.ts";
import { backOff, retry } from "../async/retry.ts";
import type { StoredEvent } from "../store/port.ts";
import type { Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";
import type { Writer } from "./writer.ts";

export interface RetryOptions<T> {
  /** Ends the waiting, with the last failure. */
  readonly signal: AbortSignal;
  /** Told of each failure that is waited out. It may throw to end the waiting. */
  report(error: unknown): void;
  /** The longest wait between two tries. */
  readonly maxMs?: number;
  /** Brings a result up to date, when its commit turns out to have landed some time ago. */
  refresh?(writeScope: WriteScope, result: T): Promise<T>;
}

/** A try that got as far as its commit. */
interface Sent<T> {
  readonly result: T;
  readonly lastEvent: StoredEvent;
}

/** Submits the work until the store takes it. A commit whose answer was lost is not made twice. */
export async function submitWithRetry<T>(
  writer: Writer,
  work: Work<T>,
  { signal, report, refresh, maxMs = reconnectMs }: RetryOptions<T>,
): Promise<T> {
  let sent: Sent<T> | undefined;

  const runOnce = async (writeScope: WriteScope): Promise<T> => {
    if (sent && (await writeScope.batch.isCommitted(sent.lastEvent))) {
      return refresh ? refresh(writeScope, sent.result) : sent.result;
    }
    const { head } = writeScope;
    const result = await work.run(writeScope);
    const lastEvent = writeScope.head > head ? writeScope.batch.lastEvent : undefined;
    sent = lastEvent && { result, lastEvent };
    return result;
  };

  // A user's callback may throw what looks like a failure of the store. A real one fails the commit too.
  const run = async (writeScope: WriteScope): Promise<{ result: T } | { refusal: unknown }> => {
    if (!work.runsUserCode) return { result: await runOnce(writeScope) };
    return writeScope
      .attempt(() => runOnce(writeScope))
      .then(
        (result) => ({ result }),
        (refusal: unknown) => ({ refusal }),
      );
  };

  const outcome = await retry(
    () => writer.submit({ ...work, run }),
    async (error, failures) => {
      if (!isStoreFailure(error) || signal.aborted) throw error;
      report(error);
      await backOff(failures, signal, maxMs);
      if (signal.aborted) throw error;
    },
  );
  if ("result" in outcome) return outcome.result;
  throw outcome.refusal;
}
