// The client-side timeout for a reply from the server.

export class ReplyTimeoutError extends Error {
  constructor(ms: number) {
    super(`no answer came for ${ms} ms; replyTimeoutMs sets how long to wait`);
  }
}

/** Signs that the server is still working. Each one restarts the timeout. */
interface ProgressChecks {
  /** Returns a count, such as of bytes read, that changes while the reply is arriving. */
  received?(): number | undefined;
  /** Called halfway to the timeout. Returns whether there is good reason to keep waiting. */
  isWorking?(): boolean | Promise<boolean>;
}

/**
 * The timeout is counted in this many checks rather than read from a clock. Any period in which
 * this process was frozen or busy then counts as one check at most.
 */
const checks = 10;

/** Settles as `answer` does, or rejects with `ReplyTimeoutError` after `ms` without progress. */
export function withReplyTimeout<T>(
  answer: Promise<T>,
  ms: number,
  signs: ProgressChecks = {},
): Promise<T> {
  return new Promise((resolve, reject) => {
    let quiet = 0;
    let received = signs.received?.();
    const check = async (): Promise<void> => {
      const before = received;
      received = signs.received?.();
      quiet = received === before ? quiet + 1 : 0;
      if (quiet === checks) {
        clearInterval(timer);
        reject(new ReplyTimeoutError(ms));
      } else if (quiet === checks / 2 && (await signs.isWorking?.())) {
        quiet = 0;
      }
    };
    // Timers run before sockets are read, so `setImmediate` lets pending data in before each check.
    const timer = setInterval(() => setImmediate(check), ms / checks).unref();
    answer.finally(() => clearInterval(timer)).then(resolve, reject);
  });
}
