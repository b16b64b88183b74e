import { FoldworkError } from "./errors.ts";
import { exceeds, limits } from "./limits.ts";
import { ignoreRejection } from "./thrown.ts";

/** A value that JSON can hold. An `undefined` property counts as absent. */
export type Json =
  null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json | undefined };

/** JSON as a command's input. Unlike `Json`, this type accepts values typed by an interface. */
export type JsonInput =
  Json | readonly JsonInput[] | { readonly [key: string]: JsonInput | undefined } | InterfaceObject;

/** Any object except a function, an iterable, a Date, or one with a `Symbol.toStringTag`. */
type InterfaceObject = object & {
  readonly toUTCString?: never;
  readonly [Symbol.hasInstance]?: never;
  readonly [Symbol.iterator]?: never;
  readonly [Symbol.toStringTag]?: never;
};

type NonJson = Date | RegExp | ReadonlySet<unknown> | ReadonlyMap<unknown, unknown> | bigint;

/**
 * The types within `T` that do not survive a JSON round trip. The search stops six levels deep, so
 * that it terminates on recursive types.
 */
type NonJsonIn<T, Depth extends readonly 0[] = []> = unknown extends T
  ? never
  : Depth["length"] extends 6
    ? never
    : T extends NonJson
      ? T
      : T extends readonly (infer One)[]
        ? NonJsonIn<One, [...Depth, 0]>
        : T extends object
          ? NonJsonIn<T[keyof T], [...Depth, 0]>
          : never;

/**
 * Causes a compile error if `T` contains a Date, a Set or another non-JSON type. This is an indexed
 * access and not a conditional type, so that an unresolved generic `T` is accepted.
 */
export type JsonOnly<T> = {
  [verdict: string]: unknown;
  unfit: { readonly "must be JSON, but holds": NonJsonIn<T> };
}[[NonJsonIn<T>] extends [never] ? string : "unfit"];

/** A value that is read-only at every depth. */
export type Frozen<T> = Json extends T
  ? T
  : T extends object
    ? { readonly [K in keyof T]: Frozen<T[K]> }
    : T;

export interface JsonBounds {
  readonly bytes: number;
  readonly nesting: number;
  /**
   * Convert a Date to ISO text instead of refusing it. Use this to compare or send values, not to
   * store them.
   */
  readonly dates?: boolean;
}

export const dataBounds: JsonBounds = { bytes: limits.dataBytes, nesting: limits.nesting };

/**
 * Returns a deeply frozen copy, equal to what a JSON round trip would produce. Throws, with the
 * path, on a value that JSON cannot represent. Parts shared with `previous`, an earlier result of
 * this function, are reused without being copied or checked.
 */
export function toJson(value: unknown, what: string, bounds = dataBounds, previous?: Json): Json {
  try {
    return copy(value, previous, bounds.nesting, { left: bounds.bytes, dates: bounds.dates });
  } catch (error) {
    throw error instanceof JsonViolation ? error.explain(what, bounds) : error;
  }
}

/** Like `toJson`, but also returns the JSON text, and checks its exact size in bytes. */
export function encodeJson(
  value: unknown,
  what: string,
  bounds = dataBounds,
): { value: Json; text: string } {
  const json = toJson(value, what, bounds);
  const text = JSON.stringify(json);
  if (exceeds(text, bounds.bytes)) throw new JsonViolation("size").explain(what, bounds);
  return { value: json, text };
}

export function parseFrozen(text: string): Json {
  const value: Json = JSON.parse(text);
  if (typeof value === "object" && value !== null) freeze(value);
  return value;
}

/** Returns JSON text with sorted keys, so that equal values have equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_key, part: Json) =>
    isJsonObject(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part,
  );
}

export function sameJson(a: unknown, b: unknown): boolean {
  return a === b || canonicalJson(a) === canonicalJson(b);
}

export function isJsonObject(value: unknown): value is { readonly [key: string]: Json } {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function formatPath(path: readonly PropertyKey[]): string {
  const step = (key: PropertyKey): string =>
    typeof key === "string" && /^[A-Za-z_]\w*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  return path.map(step).join("").replace(/^\./, "");
}

function freeze(value: object): void {
  for (const part of Array.isArray(value) ? value : Object.values(value)) {
    if (typeof part === "object" && part !== null) freeze(part);
  }
  Object.freeze(value);
}

/**
 * The recursive step of `toJson`. Each value visited is charged to `budget`, so a huge value, or
 * one that expands through shared references, is refused early.
 */
function copy(
  value: unknown,
  previous: Json | undefined,
  depth: number,
  budget: { left: number; dates?: boolean },
): Json {
  budget.left -= typeof value === "string" ? value.length + 1 : 1;
  if (budget.left < 0) throw new JsonViolation("size");
  if (typeof value === "string" || typeof value === "boolean" || value === null) return value;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new JsonViolation("kind", String(value));
    return value === 0 ? 0 : value; // JSON writes -0 as 0.
  }
  if (typeof value !== "object") {
    throw new JsonViolation("kind", value === undefined ? "undefined" : `a ${typeof value}`);
  }
  if (value === previous) return previous;
  if (depth === 0) throw new JsonViolation("depth");

  let key: string | number = 0;
  try {
    if (Array.isArray(value)) {
      const before: readonly Json[] | undefined = Array.isArray(previous) ? previous : undefined;
      const list: Json[] = [];
      for (; key < value.length; key++)
        list.push(copy(value[key], before?.[key], depth - 1, budget));
      return Object.freeze(list);
    }
    if (isPlain(value)) {
      const before = isJsonObject(previous) ? previous : undefined;
      // A spread keeps V8's fast layout, which adding the keys one by one would lose.
      const object = { ...value };
      for (const symbol of Object.getOwnPropertySymbols(object))
        Reflect.deleteProperty(object, symbol);
      for (key of Object.keys(object)) {
        const part = object[key];
        if (part === undefined) {
          delete object[key];
          continue;
        }
        // An inherited `before[key]` is not part of the earlier result, so it must not be reused.
        const shared = typeof part === "object" && before && Object.hasOwn(before, key);
        const json = copy(part, shared ? before[key] : undefined, depth - 1, budget);
        if (json !== part || json === 0) object[key] = json;
      }
      return Object.freeze(object as Record<string, Json>);
    }
  } catch (error) {
    if (error instanceof JsonViolation) error.trail.unshift({ holder: value, key });
    throw error;
  }
  if (budget.dates && value instanceof Date && !Number.isNaN(value.getTime()))
    return value.toJSON();
  ignoreRejection(value);
  throw new JsonViolation("kind", `an instance of ${value.constructor?.name ?? "a class"}`);
}

function isPlain(value: object): value is Record<string, unknown> {
  const prototype: object | null = Object.getPrototypeOf(value);
  // The last condition accepts a plain object from another V8 context.
  return prototype === Object.prototype || !prototype || !Object.getPrototypeOf(prototype);
}

/**
 * Thrown by `copy` for a value that is not JSON or exceeds a bound. The path is collected as the
 * stack unwinds, so a successful copy does no work to track it.
 */
class JsonViolation {
  readonly trail: { holder: object; key: string | number }[] = [];
  readonly problem: "kind" | "depth" | "size";
  readonly found: string | undefined;

  constructor(problem: JsonViolation["problem"], found?: string) {
    this.problem = problem;
    this.found = found;
  }

  explain(what: string, bounds: JsonBounds): FoldworkError {
    const holders = this.trail.map((step) => step.holder);
    const loop = holders.findIndex((holder, index) => holders.indexOf(holder) < index);
    const path = this.trail.slice(0, loop < 0 ? undefined : loop).map((step) => step.key);
    if (loop < 0 && this.problem !== "kind") {
      const bound =
        this.problem === "size"
          ? `is over ${bounds.bytes.toLocaleString("en")} bytes as JSON`
          : `is nested more than ${bounds.nesting} deep`;
      return new FoldworkError("limit_exceeded", `${what} ${bound}`);
    }
    const found = loop < 0 ? this.found : "a cycle";
    const place = path.length > 0 ? ` at ${formatPath(path)}` : "";
    return new FoldworkError(
      "invalid_input",
      `${what} holds ${found}${place}, which JSON cannot hold`,
      { path },
    );
  }
}
