import { FoldworkError, messageOf } from "@foldwork/events";

/** Connection failures, a server that is stopping or starting, and one that is full. */
const unreachableStates = /^(08...|57P0[1235]|53300)$/;

/** `place` names the server and the schema, and never the password. */
export function translate(error: unknown, place: string): FoldworkError {
  if (error instanceof FoldworkError) return error;
  const state = stateOf(error);
  const message = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  const as = (code: FoldworkError["code"], text: string, details = {}): FoldworkError =>
    new FoldworkError(code, text, { cause: state, ...details }, { cause: error });
  if (state === "55P03") return as("busy", `another process holds the lock on ${place}; try again`);
  if (state === "25P03") {
    return as(
      "aborted",
      `a transaction on ${place} sat idle past idleTimeoutMs, and was rolled back by the server`,
    );
  }
  if (state === "3D000") return as("not_found", `${place} cannot be opened: ${message}`);
  if (state === "42P05" || state === "26000") {
    const hint = "behind a pooler, pass prepare: false or add prepare=false to the URL";
    return as("storage", `PostgreSQL failed on ${place}: ${message}; ${hint}`);
  }
  if (state?.startsWith("XX00")) {
    return as("corrupt", `${place} is damaged (${message}); restore it from a backup or an export`);
  }
  if (state === undefined || unreachableStates.test(state))
    return as("storage", `${place} cannot be reached: ${message}`, { unreachable: true });
  return as("storage", `PostgreSQL failed on ${place}: ${message}`);
}

/** For a failure after COMMIT was sent. Only an answer from the server says that it did not commit. */
export function atCommit(error: FoldworkError): FoldworkError {
  if (!error.details.unreachable) return error;
  return new FoldworkError(
    "storage",
    `the connection was lost around COMMIT, so the outcome is unknown; try again with the same requestId (${error.message})`,
    { ...error.details, outcomeUnknown: true },
    { cause: error.cause },
  );
}

/** The SQLSTATE, if the error came from the server and not from the way to it. */
function stateOf(error: unknown): string | undefined {
  return error instanceof Error && "severity" in error && "code" in error
    ? String(error.code)
    : undefined;
}
