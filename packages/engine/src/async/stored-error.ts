// What the log keeps of an error, so that a workflow can branch on it in every pass.

import { isJsonObject, type Json, limits, messageOf, toJson } from "@foldwork/events";

/** The fields of one error have so much room together. */
const mostBytes = 16_384;
const deepestCause = 3;

/** The name, the message and the cause of anything thrown, and each field that is JSON and fits. */
export function storedError(thrown: unknown, depth = deepestCause): Json {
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
  let left = mostBytes;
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

/** An `Error` with what `storedError` kept. */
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
