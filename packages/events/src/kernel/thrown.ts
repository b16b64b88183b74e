// Helpers that inspect a thrown value. User code can throw anything, even an object whose getters
// throw, so these helpers never throw themselves.

import { isFoldworkError, quote, shorten } from "./errors.ts";

/** The maximum length of an error message. A message this long fits in any event. */
const maxMessageLength = 4096;
const maxCauseDepth = 5;
const maxErrorsShown = 5;

/** Returns a readable message for a thrown value, including its causes. */
export function messageOf(thrown: unknown): string {
  return describe(thrown, maxCauseDepth).slice(0, maxMessageLength).toWellFormed();
}

/**
 * Returns the thrown value and the errors that it wraps, outermost first. Only the first error of
 * an `AggregateError` is followed.
 */
export function causesOf(thrown: unknown): unknown[] {
  const causes = [thrown];
  for (const error of causes) {
    const errors = propertyOf(error, "errors");
    for (const cause of [propertyOf(error, "cause"), propertyOf(errors, "0")]) {
      if (cause !== undefined && causes.length <= maxCauseDepth) causes.push(cause);
    }
  }
  return causes;
}

/** Whether a thrown value asks for no retry, as a `FinalError` does. */
export function isFinal(thrown: unknown): boolean {
  return propertyOf(thrown, "final") === true;
}

/**
 * Marks a promise as handled. Call this when refusing a promise in place of a value, so that an
 * unhandled rejection does not also end the process.
 */
export function ignoreRejection(value: unknown): void {
  if (value instanceof Promise) value.catch(() => {});
}

function describe(thrown: unknown, depth: number): string {
  try {
    if (typeof thrown !== "object" || thrown === null) return String(thrown);
    if (isFoldworkError(thrown)) return String(thrown.message);
    const own = headline(thrown);
    const inner = depth === 0 ? [] : wrappedBy(thrown).map((one) => describe(one, depth - 1));
    const unseen = inner.filter((text) => !own.includes(text));
    return unseen.length === 0 ? own : `${own}: ${unseen.join("; ")}`;
  } catch {
    return "a value that cannot be read";
  }
}

function headline(thrown: object): string {
  const [message, code, name] = ["message", "code", "name"].map((key) => propertyOf(thrown, key));
  if (typeof message === "string" && message !== "") {
    const text = shorten(message, 2 * maxMessageLength);
    return thrown instanceof Error || code === undefined ? text : `${text} (${formatValue(code)})`;
  }
  if (message !== undefined && message !== null && message !== "") return formatValue(message);
  return thrown instanceof Error ? formatValue(code ?? name) : ownText(thrown);
}

/** Formats an object with its custom `toString`, if it has one and is not an array. */
function ownText(thrown: object): string {
  const toText = propertyOf(thrown, "toString");
  const own = typeof toText === "function" && toText !== Object.prototype.toString;
  return own && !Array.isArray(thrown) ? String(thrown) : formatValue(thrown);
}

function wrappedBy(thrown: object): unknown[] {
  const [errors, cause] = [propertyOf(thrown, "errors"), propertyOf(thrown, "cause")];
  const gathered = Array.isArray(errors) ? errors.slice(0, maxErrorsShown) : [];
  return cause === undefined ? gathered : [...gathered, cause];
}

function formatValue(value: unknown): string {
  if (typeof value === "string") return value;
  // The client also runs in browsers, so `node:util` cannot be imported statically.
  const inspect = globalThis.process?.getBuiltinModule?.("node:util").inspect;
  return (
    inspect?.(value, { breakLength: Number.POSITIVE_INFINITY, customInspect: false }) ??
    quote(value)
  );
}

function propertyOf(value: unknown, key: string): unknown {
  try {
    return (value as Record<string, unknown> | null | undefined)?.[key];
  } catch {
    return undefined;
  }
}
