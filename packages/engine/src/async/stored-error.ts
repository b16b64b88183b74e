// Serializes errors for the log, so that a workflow can branch on the same error in every replay.

import { isJsonObject, type Json, limits, messageOf, toJson } from "@foldwork/events";

/** The maximum total size of one error's fields. */
const maxBytes = 16_384;
const maxCauseDepth = 3;

/**
 * Converts any thrown value to JSON: its name, message and cause, and each other field that is JSON
 * and fits.
 */
export function storedError(thrown: unknown, depth = maxCauseDepth): Json {
  const read = <T>(get: (source: object) => T): T | undefined => {
    try {
      return typeof thrown === "object" && thrown !== null ? get(thrown) : undefined;
    } catch {
      return undefined;
    }
  };
  // A DOMException has its code on its prototype.
  const names = new Set(["name", "message", "code", ...(read(Object.keys) ?? [])]);
  const fields = new Map<string, Json>([
    ["name", "Error"],
    ["message", messageOf(thrown)],
  ]);
  let left = maxBytes;
  for (const name of names) {
    if (name === "stack" || name === "cause") continue;
    const bounds = { bytes: left, nesting: limits.nesting / 2 };
    const value = read((source) => toJson(Reflect.get(source, name), name, bounds));
    if (value === undefined || (fields.has(name) && typeof value !== "string")) continue;
    left -= name.length + JSON.stringify(value).length;
    if (left >= 0) fields.set(name, value);
  }
  const cause = read((source): unknown => Reflect.get(source, "cause"));
  if (cause !== undefined && depth > 0) fields.set("cause", storedError(cause, depth - 1));
  return Object.fromEntries(fields);
}

/** Rebuilds an `Error` from the output of `storedError`. */
export function revivedError(stored: Json | undefined): Error | undefined {
  if (!isJsonObject(stored)) return undefined;
  const { message, cause, ...fields } = structuredClone(stored);
  const error = new Error(
    String(message),
    cause === undefined ? {} : { cause: revivedError(cause) },
  );
  for (const [name, value] of Object.entries(fields))
    Object.defineProperty(error, name, {
      value,
      enumerable: true,
      writable: true,
      configurable: true,
    });
  return error;
}
