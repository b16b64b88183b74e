import { abortedBy, FoldworkError, field } from "@foldwork/events";
import type { Progress } from "@foldwork/machines";
import { z } from "zod";
import { childOf } from "../async/signals.ts";
import { admit, type Runtime } from "../runtime.ts";

/** The options of a long-running operation. */
export interface LongOptions {
  readonly signal?: AbortSignal;
  onProgress?(progress: Progress): void;
}

export const longOptions = z.strictObject({
  signal: field.signal.optional(),
  onProgress: field.callback<(progress: Progress) => void>().optional(),
});

/**
 * Runs a long operation with an abort signal whose reason is a `FoldworkError`. The signal aborts
 * if the caller's does, if the log loses events, or if the engine closes. Closing waits for the
 * operation to end.
 */
export async function runLong<T>(
  runtime: Runtime,
  given: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  admit(runtime);
  const life = childOf();
  const abort = (): void => given && life.abort(abortedBy(given));
  if (given?.aborted) abort();
  life.signal.throwIfAborted();
  given?.addEventListener("abort", abort);
  const begin = async (): Promise<T> => {
    // Read the head first, so that a loss of events from before this call does not abort the work.
    await runtime.connection.head();
    const { history } = runtime.connection.lineage;
    const stop = (): void => life.abort(history.reason);
    history.addEventListener("abort", stop);
    return work(life.signal).finally(() => history.removeEventListener("abort", stop));
  };
  const result = begin();
  const service = {
    async stop(): Promise<void> {
      life.abort(new FoldworkError("closed", "the engine was closed"));
      await result.catch(() => {});
    },
  };
  runtime.services.add(service);
  try {
    return await result;
  } finally {
    runtime.services.delete(service);
    given?.removeEventListener("abort", abort);
  }
}

/**
 * Returns a function that reports the progress of work with several phases, each of which goes
 * through the log up to `head`. That function throws once the signal has aborted.
 */
export function progressIn(
  phases: number,
  head: number,
  { signal, onProgress }: LongOptions,
): (phase: number, seq: number) => void {
  let done = 0;
  return (phase, seq) => {
    signal?.throwIfAborted();
    // A phase runs again for events committed meanwhile. Progress must not go back.
    done = Math.max(done, head * phase + Math.min(seq, head));
    onProgress?.({ done, total: head * phases });
  };
}
