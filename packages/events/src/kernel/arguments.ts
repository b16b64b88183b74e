// Turns the arguments of a method into an operation's input, for the engine and the client alike.

import { FoldworkError, quote } from "./errors.ts";
import { isJsonObject } from "./json.ts";

const optionKeys = new Set(["requestId", "expectedHead", "signal", "actor", "meta", "timeoutMs"]);

export interface Signature {
  readonly name: string;
  readonly kind: "command" | "query";
  /** The fields that are arguments of their own. */
  readonly args?: readonly string[];
  /** The object after those is the input, and the options follow it. */
  readonly hasInputArgument?: boolean;
}

/** `fields` names those of the input, unless that has several shapes. */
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
  // What `map` passes beyond the query's own arguments, an index and a list, is no part of its input.
  const [stray] = rest.filter(isJsonObject).flatMap(Object.keys);
  if (stray !== undefined)
    throw new FoldworkError("invalid_input", `${name}: unexpected key ${quote(stray)}`);
  if (own === undefined) return { input: named };
  return { input: args.length === 0 ? own : { ...own, ...named } };
}

/** An input may have come from a request as it is, and its sender must not choose what the log says of who acted. */
export function refuseStamp(input: unknown, what: string): void {
  const key = ["actor", "meta"].find((one) => propertyOf(input, one) !== undefined);
  if (key === undefined) return;
  throw new FoldworkError(
    "invalid_input",
    `${what}: ${key} is not part of the input; pass it in the options, which are the next argument`,
  );
}

/** Refuses a key of a definition or of options that nothing would read. */
export function refuseUnknownKeys(given: object, known: readonly string[], what: string): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined)
    throw new FoldworkError("invalid_input", `${what} has no option ${quote(unknown)}`);
}

/** Joins a command's arguments, and parts its own input from the options that every command takes. Its own `fields` come first. */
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

/** Whether a value of any type has this key. A function may too, since some libraries' schemas are functions. */
export function hasProperty(value: unknown, key: PropertyKey): boolean {
  return (
    (typeof value === "function" || (typeof value === "object" && value !== null)) && key in value
  );
}

/** A copy of a value's own fields, for taking apart. A value that is no object has none. */
export function propertiesOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" ? { ...value } : {};
}

/** One property of a value of any type. */
export function propertyOf(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
}
