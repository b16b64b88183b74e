// What each of PostgreSQL's failures means for the caller and for the connection.
import { type ErrorCode, FoldworkError, messageOf, propertyOf } from "@foldwork/events";
import { ReplyTimeoutError } from "./reply-timeout.ts";

interface Meaning {
  readonly code: ErrorCode;
  /** Builds the message. `place` names the server and the schema, and never the password. */
  text(place: string, serverMessage: string): string;
  /** Details to add to the error. Either flag makes the error transient. */
  readonly details?: { readonly unreachable: true } | { readonly transient: true };
  /**
   * Set if the server or a pooler may report this error even though the transaction has committed.
   */
  readonly mayHaveCommitted?: true;
}

const failed = (place: string, serverMessage: string): string =>
  `PostgreSQL failed on ${place}: ${serverMessage}`;
const transient = { transient: true } as const;

const final: Meaning = { code: "storage", text: failed };
const retryable: Meaning = { ...final, details: transient };
const unreachable: Meaning = {
  code: "storage",
  text: (place, serverMessage) => `${place} cannot be reached: ${serverMessage}`,
  details: { unreachable: true },
  mayHaveCommitted: true,
};
const damaged: Meaning = {
  code: "corrupt",
  text: (place, serverMessage) =>
    `${place} is damaged (${serverMessage}); restore it from a backup or an export`,
};
const unprepared: Meaning = {
  code: "storage",
  text: (place, serverMessage) =>
    `${failed(place, serverMessage)}; behind a pooler, pass prepare: false or add prepare=false to the URL`,
};
const readOnly: Meaning = {
  ...retryable,
  text: (place, serverMessage) =>
    `${place} takes no writes (${serverMessage}); it is a standby, or was demoted, or is set to read-only`,
};

const untrusted: Meaning = {
  code: "storage",
  text: (place, serverMessage) =>
    `the TLS certificate of ${place} was not accepted (${serverMessage}); give its authority's certificate with sslrootcert=FILE, or use sslmode=no-verify to encrypt without that check`,
};
const withoutTls: Meaning = {
  code: "storage",
  text: (place) =>
    `${place} does not offer TLS, which the URL asks for; turn it on there, or use sslmode=disable`,
};

/** Node's codes for a certificate that fails its check. */
const certificateCodes =
  /CERT|^UNABLE_TO_(VERIFY|GET_ISSUER)|^INVALID_(CA|PURPOSE)$|^HOSTNAME_MISMATCH$/;

/**
 * Meanings by SQLSTATE, or else by its class (the first two characters). Any other code is `final`.
 */
const meanings: Readonly<Record<string, Meaning>> = {
  "08": unreachable, // connection_exception, which is also what PgBouncer reports for everything
  "25006": readOnly, // read_only_sql_transaction
  "25P02": retryable, // in_failed_sql_transaction: a pool's last user left the connection in one
  // idle_in_transaction_session_timeout
  "25P03": {
    code: "aborted",
    text: (place) =>
      `a transaction on ${place} sat idle past idleTimeoutMs, and was rolled back by the server`,
    details: transient,
  },
  "25P04": { ...retryable, mayHaveCommitted: true }, // transaction_timeout, from PostgreSQL 17 on
  "26000": unprepared, // invalid_sql_statement_name
  // dependent_objects_still_exist
  "2BP01": {
    code: "conflict",
    text: (place, serverMessage) => `in ${place}, ${serverMessage}; drop or change those first`,
  },
  // invalid_catalog_name
  "3D000": {
    code: "not_found",
    text: (place, serverMessage) =>
      `${place} cannot be opened: ${serverMessage}; createdb makes a database`,
  },
  "40": retryable, // transaction_rollback: a deadlock, or a standby's conflict with recovery
  "40002": final, // transaction_integrity_constraint_violation
  "40003": { ...retryable, mayHaveCommitted: true }, // statement_completion_unknown
  "42P05": unprepared, // duplicate_prepared_statement
  "53": { ...retryable, mayHaveCommitted: true }, // insufficient_resources, such as disk or memory
  "53300": unreachable, // too_many_connections
  "55000": retryable, // object_not_in_prerequisite_state: the database allows no connections now
  "55006": retryable, // object_in_use
  // lock_not_available
  "55P03": {
    code: "busy",
    text: (place) => `another process holds the lock on ${place}; try again`,
  },
  "57": unreachable, // operator_intervention: the server is stopping or starting, or ended the session
  // query_canceled, which also ends a wait for the lock if statement_timeout is below lock_timeout
  "57014": {
    code: "busy",
    text: (place, serverMessage) => `${place} is locked or too slow (${serverMessage}); try again`,
  },
  "58": { ...final, mayHaveCommitted: true }, // system_error: a file of the server's is missing or in the way
  "58000": { ...retryable, mayHaveCommitted: true }, // system_error
  "58030": { ...retryable, mayHaveCommitted: true }, // io_error
  "72000": retryable, // snapshot_too_old
  XX: unreachable, // internal_error, which some poolers give when they are full
  XX001: damaged, // data_corrupted
  XX002: damaged, // index_corrupted
};

export function translate(error: unknown, place: string): FoldworkError {
  if (error instanceof FoldworkError) return error;
  const { code, text, details } = meaningOf(error);
  const serverMessage = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  return new FoldworkError(
    code,
    text(place, serverMessage),
    { cause: stateOf(error), ...details },
    { cause: error },
  );
}

/**
 * Translates a failure that came after COMMIT was sent. The outcome is unknown unless the server
 * clearly refused the commit.
 */
export function atCommit(error: FoldworkError): FoldworkError {
  if (!meaningOf(error.cause).mayHaveCommitted) return error;
  return new FoldworkError(
    "storage",
    `COMMIT was sent but not confirmed, so the outcome is unknown; try again with the same requestId (${error.message})`,
    { ...error.details, outcomeUnknown: true },
    { cause: error.cause },
  );
}

/**
 * Whether the connection is open but useless, because the server is silent or has become read-only.
 * The pool's other connections are then probably stale too.
 */
export function isStale({ cause }: FoldworkError): boolean {
  return cause instanceof ReplyTimeoutError || meaningOf(cause) === readOnly;
}

function meaningOf(error: unknown): Meaning {
  const state = stateOf(error);
  if (state === undefined) {
    if (certificateCodes.test(String(propertyOf(error, "code")))) return untrusted;
    return /does not support SSL/.test(messageOf(error)) ? withoutTls : unreachable;
  }
  return meanings[state] ?? meanings[state.slice(0, 2)] ?? final;
}

/**
 * Returns the SQLSTATE, if the error came from the server and not from the network or the driver.
 */
function stateOf(error: unknown): string | undefined {
  return error instanceof Error && "severity" in error && "code" in error
    ? String(error.code)
    : undefined;
}
