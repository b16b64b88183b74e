import { setTimeout } from "node:timers/promises";
import { FoldworkError, messageOf, quote } from "@foldwork/events";

export function translate(error: unknown, path: string): FoldworkError {
  if (error instanceof FoldworkError) return error;
  const cause = driverError(error);
  const code = codeOf(cause);
  const message = messageOf(cause);
  const as = (kind: FoldworkError["code"], text: string): FoldworkError =>
    new FoldworkError(kind, text, { path, cause: code }, { cause });
  if (isBusy(error))
    return as("busy", `another process holds the lock on ${quote(path)}; try again`);
  if (code === "SQLITE_NOTADB")
    return as("invalid_input", `${quote(path)} is not a Foldwork store: ${message}`);
  if (code.startsWith("SQLITE_CORRUPT")) {
    return as(
      "corrupt",
      `${quote(path)} is damaged (${message}); restore it from a backup or an export`,
    );
  }
  if (code.startsWith("SQLITE_READONLY")) {
    // Opening a read-only file leaves read-only -wal and -shm files, which outlast a chmod of it.
    const needs = "the file, its folder, and any -wal and -shm files beside it must be writable";
    return as("storage", `${quote(path)} is read-only; ${needs}`);
  }
  if (/^no such table: foldwork_\d/.test(message)) {
    return as("corrupt", `a projection's table is gone (${message}); rebuild to mend it`);
  }
  return as("storage", `SQLite failed on ${quote(path)}: ${message}`);
}

/** SQLite's own busy handler would block the event loop, so it is off and the wait is here. */
export async function whenFree<T>(timeoutMs: number, attempt: () => T): Promise<T> {
  for (let deadline: number | undefined; ; ) {
    try {
      return attempt();
    } catch (error) {
      deadline ??= performance.now() + timeoutMs;
      if (!isBusy(error) || performance.now() >= deadline) throw error;
    }
    // The lock has no queue. Short, uneven waits give each process its chance between another's commits.
    await setTimeout(1 + Math.random() * 2);
  }
}

function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL)/.test(codeOf(driverError(error)));
}

/** Drizzle wraps some errors in one whose message quotes the whole statement. */
function driverError(error: unknown): unknown {
  return error instanceof Error && !("code" in error) && error.cause ? error.cause : error;
}

function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}
