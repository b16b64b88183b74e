// Calls that are made in the same turn of the event loop share one request to `POST /batch`. Each
// still has its own outcome, request id, signal and retries, and is answered as soon as it ends.

import { isFoldworkError, parseFrozen, propertiesOf } from "@foldwork/events";

/** The server's limit on calls, and a size that keeps a request well within its limit on a body. */
const max = { calls: 100, chars: 128 * 1024 };

/** One line of the response. */
export interface CallOutcome {
  readonly index: number;
  readonly status: number;
  readonly result: unknown;
  readonly error: unknown;
}

export interface SharedCall {
  /** The call as an entry of the batch, in JSON. */
  readonly text: string;
  /** Aborts when the caller no longer waits. */
  readonly signal: AbortSignal;
}

interface Joined extends SharedCall {
  resolve(outcome: CallOutcome | undefined): void;
  reject(error: unknown): void;
}

/** Sends a batch's body. Throws for any response but a 200. */
type Send = (body: string, signal: AbortSignal) => Promise<Response>;

interface Batch {
  readonly calls: Joined[];
  chars: number;
  /** The `fetch` of its callers, which the key cannot hold. */
  readonly fetch: unknown;
}

/** The batches that have not been sent yet, by server, token and scope. */
const open = new Map<string, Batch>();

const soon: (task: () => void) => unknown = (task) =>
  (globalThis.setImmediate ?? queueMicrotask)(task);

/**
 * Adds a call to the open batch of this `key`. Resolves with `undefined` if the call has not been
 * made, and must go in a request of its own: it is large, or alone, or the server refused the batch.
 */
export function shareRequest(
  { key, fetch }: { key: string; fetch: unknown },
  { text, signal }: SharedCall,
  send: Send,
): Promise<CallOutcome | undefined> {
  return new Promise((resolve, reject) => {
    if (text.length > max.chars / 4) return resolve(undefined);
    let batch = open.get(key);
    if (
      !batch ||
      batch.fetch !== fetch ||
      batch.calls.length === max.calls ||
      batch.chars + text.length > max.chars
    ) {
      const created: Batch = { calls: [], chars: 0, fetch };
      soon(() => {
        if (open.get(key) === created) open.delete(key);
        void sendBatch(
          created.calls.filter((call) => !call.signal.aborted),
          send,
        );
      });
      open.set(key, created);
      batch = created;
    }
    batch.calls.push({ text, signal, resolve, reject });
    batch.chars += text.length;
  });
}

async function sendBatch(calls: readonly Joined[], send: Send): Promise<void> {
  if (calls.length < 2) return calls[0]?.resolve(undefined);
  const request = new AbortController();
  const unanswered = new Set(calls);
  for (const call of calls)
    call.signal.addEventListener("abort", () => {
      if (unanswered.delete(call) && unanswered.size === 0) request.abort();
    });
  let response: Response | undefined;
  try {
    response = await send(`{"calls":[${calls.map(({ text }) => text)}]}`, request.signal);
    for await (const outcome of outcomesIn(response)) {
      const call = calls[outcome.index];
      if (call && unanswered.delete(call)) call.resolve(outcome);
    }
    if (unanswered.size > 0) throw new Error("its answer was cut short");
  } catch (error) {
    // A refusal of the whole batch, as by a proxy's rules or a small limit on bodies, ran no call.
    const wasRefused = !response && isFoldworkError(error) && !error.details.transient;
    for (const call of unanswered) wasRefused ? call.resolve(undefined) : call.reject(error);
  }
}

async function* outcomesIn({ body }: Response): AsyncGenerator<CallOutcome, void> {
  const reader = body?.getReader();
  const decoder = new TextDecoder();
  for (let rest = ""; reader; ) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = decoder.decode(value, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const { index, status, result, error } = propertiesOf(parseFrozen(line));
      yield { index: Number(index), status: Number(status), result, error };
    }
  }
}
