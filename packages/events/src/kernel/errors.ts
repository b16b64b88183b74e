/** Why Foldwork refused or failed. Only `busy` is worth retrying as is. */
export type ErrorCode =
  | "invalid_input"
  | "not_found"
  | "conflict"
  | "stale_revision"
  | "illegal_transition"
  | "cycle"
  | "lease_lost"
  | "forbidden"
  | "limit_exceeded"
  | "busy"
  | "aborted"
  | "corrupt"
  | "projection_failed"
  | "unsupported_version"
  | "maintenance"
  | "closed"
  | "storage"
  | "job_failed";

/** The error class for all of Foldwork's failures. `code` is for programs, `message` for people. */
export class FoldworkError extends Error {
  override readonly name = "FoldworkError";
  readonly code: ErrorCode;
  /** The facts behind the message, such as an id, a path or the expected and actual revision. */
  readonly details: Readonly<Record<string, unknown>>;

  constructor(
    code: ErrorCode,
    message: string,
    details: Readonly<Record<string, unknown>> = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.code = code;
    this.details = details;
  }
}

/** Like `instanceof FoldworkError`, but does not throw on a revoked proxy. */
export function isFoldworkError(error: unknown): error is FoldworkError {
  try {
    return error instanceof FoldworkError;
  } catch {
    return false;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is FoldworkError {
  return isFoldworkError(error) && codes.includes(error.code);
}

/** Whether an error is a temporary failure of the store, so that the call is worth retrying. */
export function isTransient(error: unknown): error is FoldworkError {
  if (hasCode(error, "busy", "maintenance")) return true;
  if (!hasCode(error, "storage", "aborted")) return false;
  return error.details.unreachable === true || error.details.transient === true;
}

/** Formats a user's value for an error message: quoted, escaped and truncated. */
export function quote(value: unknown): string {
  try {
    return shorten(JSON.stringify(value) ?? String(value), 120);
  } catch {
    return "a value that JSON cannot hold";
  }
}

export function shorten(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars - 3).toWellFormed()}...` : text;
}

export function abortedBy(signal: AbortSignal): FoldworkError {
  return new FoldworkError("aborted", "the signal was aborted", {}, { cause: signal.reason });
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw abortedBy(signal);
}
