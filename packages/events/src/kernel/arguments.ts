// Turns the arguments of a method into an operation's input, for the engine and the client alike.

import { FoldworkError, quote } from "./errors.ts";
import { isJsonObject } from "./json.ts";

const optionKeys = new Set(["requestId", "expectedHead", "signal", "actor", "meta", "timeoutMs"]);

export interface Signature {
  readonly name: string;
  readonly kind: "command" | "query";
  /** The input fields that the method takes as positional arguments. */
  readonly args?: readonly string[];
  /**
   * True if the argument after the positional ones is the input, and the options come after that.
   */
  readonly hasInputArgument?: boolean;
}

/**
 * Converts a method's arguments to an input and options. `fields` lists the input's fields, and is
 * undefined if the input has several shapes.
 */
export function readArguments(
  { name, kind, args = [], hasInputArgument }: Signature,
  fields: readonly string[] | undefined,
  given: readonly unknown[],
): { input: unknown; options?: object } {
  const named = Object.fromEntries(args.map((field, at) => [field, given[at]]));
  const rest = given.slice(args.length);
  if (hasInputArgument) refuseStamp(rest[0], name);
  if (kind === "command") return splitArguments([...rest, named], name, fields);
  const own = !fields || fields.length > args.length ? rest.shift() : undefined;
  // Ignore the extra index and array that `Array.map` passes, but reject an extra object with keys.
  const [stray] = rest.filter(isJsonObject).flatMap(Object.keys);
  if (stray !== undefined)
    throw new FoldworkError("invalid_input", `${name}: unexpected key ${quote(stray)}`);
  if (own === undefined) return { input: named };
  return { input: args.length === 0 ? own : { ...own, ...named } };
}

/**
 * Rejects `actor` and `meta` in an input. An input may come straight from a request, whose sender
 * must not choose the actor that the log records.
 */
export function refuseStamp(input: unknown, what: string): void {
  const key = ["actor", "meta"].find((one) => propertyOf(input, one) !== undefined);
  if (key === undefined) return;
  throw new FoldworkError(
    "invalid_input",
    `${what}: ${key} is not part of the input; pass it in the options, which are the next argument`,
  );
}

/** Throws if a definition or an options object has an unknown key. */
export function refuseUnknownKeys(given: object, known: readonly string[], what: string): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined)
    throw new FoldworkError("invalid_input", `${what} has no option ${quote(unknown)}`);
}

/**
 * Merges a command's arguments, and separates its input from the options that every command takes.
 * A key in `fields` is input even if an option has the same name.
 */
export function splitArguments(
  parts: readonly unknown[],
  what: string,
  fields: readonly string[] = [],
): { input: Record<string, unknown>; options?: object } {
  const input: Record<string, unknown> = {};
  let options: Record<string, unknown> | undefined;
  for (const part of parts) {
    if (part === undefined) continue;
    if (typeof part !== "object" || part === null || Array.isArray(part)) {
      throw new FoldworkError("invalid_input", `${what}: expected an object, not ${quote(part)}`);
    }
    for (const [key, value] of Object.entries(part)) {
      if (value === undefined) continue;
      const isOption = optionKeys.has(key) && !fields.includes(key);
      if (isOption) options ??= {};
      const target = options && isOption ? options : input;
      if (key in target)
        throw new FoldworkError("invalid_input", `${what}: unexpected key ${quote(key)}`);
      target[key] = value;
    }
  }
  return { input, options };
}

/**
 * Whether a value of any type has this key. A function may too, since some libraries' schemas are
 * functions.
 */
export function hasProperty(value: unknown, key: PropertyKey): boolean {
  return (
    (typeof value === "function" || (typeof value === "object" && value !== null)) && key in value
  );
}

/**
 * Returns a shallow copy of a value's own fields, for destructuring. A value that is not an object
 * has none.
 */
export function propertiesOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" ? { ...value } : {};
}

/** Returns one property of a value of any type, or `undefined` if the value is not an object. */
export function propertyOf(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
}
