import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { FoldworkError, messageOf, quote } from "@foldwork/events";

const corruptionCodes = /^SQLITE_(CORRUPT|IOERR_CORRUPTFS|IOERR_DATA)/;
/**
 * Codes of transient failures: a lack of space, memory or file descriptors, an I/O error, or a race
 * with another process.
 */
const transientCodes =
  /^(SQLITE_(FULL|NOMEM|IOERR|LOCKED|SCHEMA|INTERRUPT|READONLY_(RECOVERY|CANTLOCK|CANTINIT))|E(NOSPC|DQUOT|NOMEM|MFILE|NFILE|AGAIN|BUSY|IO)$)/;

export function translate(error: unknown, path: string): FoldworkError {
  if (error instanceof FoldworkError) return error;
  const cause = driverError(error);
  const code = codeOf(cause);
  const message = messageOf(cause);
  const as = (kind: FoldworkError["code"], text: string, details = {}): FoldworkError =>
    new FoldworkError(kind, text, { path, cause: code, ...details }, { cause });
  const failed = `SQLite failed on ${quote(path)}: ${message}`;
  if (isBusy(error))
    return as("busy", `another process holds the lock on ${quote(path)}; try again`);
  if (code === "SQLITE_NOTADB")
    return as("invalid_input", `${quote(path)} is not a Foldwork store: ${message}`);
  if (corruptionCodes.test(code)) {
    return as(
      "corrupt",
      `${quote(path)} is damaged (${message}); restore it from a backup or an export`,
    );
  }
  // SQLite returns the same code for a lack of permission and for a lack of file descriptors.
  if (transientCodes.test(code) || (code === "SQLITE_CANTOPEN" && isAccessible(path)))
    return as("storage", failed, { transient: true });
  if (code.startsWith("SQLITE_READONLY")) {
    // Opening a read-only file leaves read-only -wal and -shm files, which outlast a chmod of it.
    const needs = "the file, its folder, and any -wal and -shm files beside it must be writable";
    return as("storage", `${quote(path)} is read-only; ${needs}`);
  }
  if (/^no such table: foldwork_\d/.test(message)) {
    return as("corrupt", `a projection's table is gone (${message}); rebuild to fix it`);
  }
  return as("storage", failed);
}

/**
 * Whether an application statement failed because of the store, and not because the statement was
 * wrong.
 */
export function isStoreFailure(error: unknown): boolean {
  return corruptionCodes.test(codeOf(error)) || transientCodes.test(codeOf(error));
}

export function lostLocks(path: string, outcome: string): FoldworkError {
  const how =
    "as happens when it copies the store's files or opens them with a second SQLite library";
  return new FoldworkError(
    "storage",
    `this process lost its locks on ${quote(path)} or its -wal file, ${how}; ${outcome}`,
    { path, transient: true },
  );
}

/** Creates the driver's error for a lock that is held, so that `retryWhileBusy` retries. */
export function locked(): Error {
  return Object.assign(new Error("database is locked"), { code: "SQLITE_BUSY" });
}

/** Runs an optional step, and returns `undefined` if it throws. */
export function ifPossible<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}

/**
 * Retries `attempt` while it throws SQLITE_BUSY, for up to `timeoutMs`. SQLite's own busy handler
 * is turned off, because it would block the event loop.
 */
export async function retryWhileBusy<T>(timeoutMs: number, attempt: () => T): Promise<T> {
  for (let deadline: number | undefined; ; ) {
    try {
      return attempt();
    } catch (error) {
      deadline ??= performance.now() + timeoutMs;
      if (!isBusy(error) || performance.now() >= deadline) throw error;
    }
    // Short, random waits give each process a chance to get in between another's commits.
    await setTimeout(1 + Math.random() * 2);
  }
}

export function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL)/.test(codeOf(driverError(error)));
}

function isAccessible(path: string): boolean {
  const check = (): boolean => {
    for (const name of [path, dirname(path), `${path}-wal`, `${path}-shm`])
      if (name === path || existsSync(name)) accessSync(name, constants.R_OK | constants.W_OK);
    return true;
  };
  return ifPossible(check) ?? false;
}

/**
 * Unwraps the driver's error. Drizzle wraps some errors in one whose message quotes the whole
 * statement.
 */
function driverError(error: unknown): unknown {
  return error instanceof Error && !("code" in error) && error.cause ? error.cause : error;
}

export function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}
