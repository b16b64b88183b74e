import { types } from "node:util";
import { type ErrorCode, FoldworkError } from "@foldwork/engine";

export const statuses: Record<ErrorCode, number> = {
  invalid_input: 400,
  limit_exceeded: 400,
  forbidden: 403,
  not_found: 404,
  aborted: 408,
  conflict: 409,
  illegal_transition: 409,
  stale_revision: 409,
  lease_lost: 409,
  cycle: 409,
  job_failed: 409,
  corrupt: 500,
  projection_failed: 500,
  unsupported_version: 500,
  storage: 500,
  busy: 503,
  maintenance: 503,
  closed: 503,
};

export interface Failure {
  readonly status: number;
  readonly error: { readonly code: string; readonly message: string; readonly details?: object };
}

/**
 * An error of the HTTP layer itself, with an explicit status that its code alone would not imply.
 */
export class Refused extends Error {
  readonly failure: Failure;

  constructor(status: number, code: ErrorCode | "unauthorized", message: string) {
    super(message);
    this.failure = { status, error: { code, message } };
  }
}

export const unauthorized = new Refused(
  401,
  "unauthorized",
  "this request needs credentials that the server accepts",
);

/**
 * Converts a thrown value to an HTTP status and error body. A store fault may name a path or a row
 * of another scope, so only a caller who sees the whole store gets its details.
 */
export function failureOf(error: unknown, seesAll: boolean): Failure {
  // `authorize` may throw anything, even a proxy on which `instanceof` throws.
  const known = types.isNativeError(error) ? error : undefined;
  if (known instanceof Refused) return known.failure;
  if (!isRefusal(known))
    return { status: 500, error: { code: "internal", message: "the server failed" } };
  const { code, message, details } = known;
  const status =
    details.unreachable || details.transient || details.outcomeUnknown ? 503 : statuses[code];
  if (status < 500 || seesAll) return { status, error: { code, message, details } };
  const plain = status === 503 ? "the server cannot answer now; try again" : "the store failed";
  return { status, error: { code, message: plain } };
}

/**
 * Recognizes a `FoldworkError`, also by its name. The CLI bundles its own copy of the library, and
 * the commands in a config file throw errors from another copy.
 */
function isRefusal(error: Error | undefined): error is FoldworkError {
  return (
    error instanceof FoldworkError ||
    (error?.name === "FoldworkError" &&
      "code" in error &&
      Object.hasOwn(statuses, String(error.code)))
  );
}

export function refusal(
  { status, error }: Failure,
  headers: Record<string, string> = {},
): Response {
  const retry = status === 503 || status === 429 ? { "retry-after": "1" } : undefined;
  const challenge = status === 401 ? { "www-authenticate": "Bearer" } : undefined;
  return Response.json({ error }, { status, headers: { ...retry, ...challenge, ...headers } });
}
