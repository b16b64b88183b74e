// Submits the engine's own writes, which are retried while the store fails and take effect only
// once.

import { isStoreFailure, reconnectMs } from "../async/outages.ts";
import { backOff, retry } from "../async/retry.ts";
import type { Abortable } from "../async/signals.ts";
import type { StoredEvent } from "../store/port.ts";
import type { Batch } from "./batch.ts";
import type { Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";
import type { Writer } from "./writer.ts";

interface RetryOptions<T> {
  /** Stops the retries. The call then rejects with the last failure. */
  readonly until: Abortable;
  /** Called with each failure that will be retried. Throw from it to stop the retries. */
  report(error: unknown): void;
  /** The maximum delay between two tries. */
  readonly maxMs?: number;
  /** Updates the result of an earlier try whose commit turns out to have succeeded. */
  refresh?(writeScope: WriteScope, result: T): Promise<T>;
}

/** A try that reached its commit, which may or may not have succeeded. */
interface CommitAttempt<T> {
  readonly result: T;
  readonly lastEvent: StoredEvent;
  readonly batch: Batch;
}

/**
 * Submits the work until the store accepts it. A commit whose acknowledgement was lost is not
 * repeated.
 */
export async function submitWithRetry<T>(
  writer: Writer,
  work: Work<T>,
  { until, report, refresh, maxMs = reconnectMs }: RetryOptions<T>,
): Promise<T> {
  let sent: CommitAttempt<T> | undefined;

  const runOnce = async (writeScope: WriteScope): Promise<T> => {
    // Another process with the same owner may have committed the very event that was discarded here.
    if (sent && !sent.batch.isDiscarded && (await writeScope.batch.isCommitted(sent.lastEvent))) {
      return refresh ? refresh(writeScope, sent.result) : sent.result;
    }
    const { head } = writeScope;
    const result = await work.run(writeScope);
    const lastEvent = writeScope.head > head ? writeScope.batch.lastEvent : undefined;
    sent = lastEvent && { result, lastEvent, batch: writeScope.batch };
    return result;
  };

  // A user's callback may throw an error that looks like a store failure, so return its errors as
  // values and do not retry them. A real store failure also fails the commit, and is retried.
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
      const { signal } = until;
      if (!isStoreFailure(error) || signal.aborted) throw error;
      report(error);
      await backOff(failures, signal, maxMs);
      if (signal.aborted) throw error;
    },
  );
  if ("result" in outcome) return outcome.result;
  throw outcome.refusal;
}
