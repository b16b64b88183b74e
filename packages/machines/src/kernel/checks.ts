// Checks that every module shares, so that their errors are worded alike.
import { FoldworkError, isFoldworkError, quote } from "@foldwork/events";

/** Lets a command refuse unless its subject is unchanged. */
export interface RevisionOptions {
  /** Refuse with `stale_revision` unless this is the current revision. */
  readonly expectedRevision?: number;
}

export function found<Row>(row: Row | undefined, kind: string, id: string): Row {
  if (row !== undefined) return row;
  throw new FoldworkError("not_found", `there is no ${kind} ${quote(id)} in this namespace`, {
    id,
  });
}

export function requireRevision(what: string, actual: number, expected: number | undefined): void {
  if (expected === undefined || expected === actual) return;
  throw new FoldworkError(
    "stale_revision",
    `${what} is at revision ${actual}, not ${expected}; read it again`,
    { expected, actual },
  );
}

export function requireStatus<Status extends string>(
  what: string,
  status: Status,
  action: string,
  ...allowed: readonly Status[]
): void {
  if (allowed.includes(status)) return;
  const choices = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(allowed);
  throw new FoldworkError(
    "illegal_transition",
    `${what} is ${status}; to ${action}, it must be ${choices}`,
    { status },
  );
}

/**
 * Returns an error handler that rethrows a refusal with the index of the batch entry that caused
 * it.
 */
export function atEntry(index: number): (error: unknown) => never {
  return (error) => {
    if (
      !isFoldworkError(error) ||
      ["busy", "maintenance", "storage", "closed"].includes(error.code)
    )
      throw error;
    throw new FoldworkError(error.code, `entry ${index}: ${error.message}`, {
      ...error.details,
      index,
    });
  };
}
