// Schemas for the values that every built-in module takes.

import { z } from "zod";
import { FoldworkError } from "./errors.ts";
import type { JsonBounds } from "./json.ts";
import { encodeJson, type Json, toJson } from "./json.ts";
import { exceeds, isStorableText, limits } from "./limits.ts";
import { isStorableTime } from "./time.ts";
import { overLimit } from "./validate.ts";

export const id = z.string().check((context) => {
  const input = context.value;
  const refuse = (message: string, params?: typeof overLimit): void => {
    context.issues.push({ code: "custom", input, message, params });
  };
  if (input === "") refuse("must not be empty");
  else if (exceeds(input, limits.idBytes)) refuse(`is over ${limits.idBytes} bytes`, overLimit);
  else if (!isStorableText(input)) refuse("must not hold a NUL or half a surrogate pair");
});

/** How many entries of a list are validated at a time. */
const entriesPerStep = 16;

/**
 * An array schema that stops at the first chunk with an invalid entry. Zod's own array creates an
 * issue for every invalid entry, and a million issues exhaust the heap.
 */
const List = z.core.$constructor<z.ZodArray>("List", (list, definition) => {
  z.ZodArray.init(list, definition);
  const parseAll = list._zod.parse;
  list._zod.parse = (payload, context) => {
    const input: unknown = payload.value;
    if (!Array.isArray(input) || input.length <= entriesPerStep) return parseAll(payload, context);
    const output: unknown[] = [];
    for (let from = 0; from < input.length && payload.issues.length === 0; from += entriesPerStep) {
      const step = parseAll(
        { value: input.slice(from, from + entriesPerStep), issues: [] },
        context,
      );
      if (step instanceof Promise)
        throw new TypeError("the entries of a list are checked synchronously");
      output.push(...(step.value as unknown[]));
      for (const { path: [at, ...within] = [], ...issue } of step.issues)
        payload.issues.push({
          ...issue,
          path: [from + Number(at), ...within],
        } as z.core.$ZodRawIssue);
    }
    payload.value = output;
    return payload;
  };
});

/**
 * The schema to use for every list in an input. The length is checked first, so an oversized list
 * is refused without reading its entries.
 */
export function listOf<One extends z.ZodType>(
  one: One,
  maxEntries: number,
  message = `may hold at most ${maxEntries} entries`,
): z.ZodType<z.output<One>[]> {
  return z.preprocess(
    (input, context) => {
      if (Array.isArray(input) && input.length > maxEntries) {
        context.issues.push({ code: "custom", input, message, params: overLimit });
      }
      return input;
    },
    new List({ type: "array", element: one }) as z.ZodArray<One>,
  );
}

/** A list of labels, deduplicated and sorted. */
export const labels = listOf(
  id,
  limits.labels,
  `there may be at most ${limits.labels} labels`,
).transform((values) => [...new Set(values)].sort());

const isoTime = z.iso.datetime({ offset: true });

/** Parses a `Date` or an ISO string with an offset into UTC text with milliseconds. */
export const time = z
  .unknown()
  .meta({ type: "string", format: "date-time" })
  .transform((input, context) => {
    const date = new Date(
      input instanceof Date ? input : (isoTime.safeParse(input).data ?? Number.NaN),
    );
    if (isStorableTime(date.getTime())) return date.toISOString();
    const message =
      "must be a Date or an ISO 8601 time with an offset, such as 2026-01-05T10:00:00Z";
    context.issues.push({ code: "custom", input, message });
    return z.NEVER;
  });

/** The address of a recipient, such as an agent, in the form `kind:id`. */
export const target = id.regex(/^[^:]+:./s, "must be kind:id, such as agent:a");

export const ref = z.strictObject({ kind: id, id, url: z.string().optional() });

/** Accepts one value or a list of values, and always outputs a list. */
export const oneOrMany = <One extends z.ZodType>(one: One): z.ZodType<z.output<One>[]> =>
  z.preprocess((given) => (Array.isArray(given) ? given : [given]), listOf(one, limits.links));

export const durationMs = z.int().positive();

export const seq = z.int().nonnegative();

const jsonWithin = (bounds?: JsonBounds): z.ZodType<Json, unknown> =>
  z.unknown().transform((input, context) => {
    try {
      return bounds ? encodeJson(input, "the value", bounds).value : toJson(input, "the value");
    } catch (error) {
      if (!(error instanceof FoldworkError)) throw error;
      const params = error.code === "limit_exceeded" ? overLimit : undefined;
      context.issues.push({ code: "custom", input, message: error.message, params });
      return z.NEVER;
    }
  });

/**
 * User-supplied JSON. The value is validated and copied, so the caller's later mutations have no
 * effect.
 */
export const json = jsonWithin();

/**
 * User-supplied JSON for an input or an output. The limits are tighter than those of `json`,
 * because the value must fit in an event beside other fields.
 */
export const value = jsonWithin({ bytes: limits.valueBytes, nesting: limits.nesting - 2 });

/** A job's name. `@` is not allowed, because it separates the name from a version. */
export const jobName = z
  .string()
  .regex(/^[\w.:/-]{1,128}$/, "must be at most 128 letters, digits and the signs _ . : / -");

/**
 * A JSON field of an event or a row. Only its presence is checked here, because the enclosing value
 * is validated as JSON.
 */
export const storedJson = z.unknown().refine((value) => value !== undefined) as z.ZodType<
  Json,
  Json
>;

export const pageLimit = z
  .int()
  .positive()
  .refine((limit) => limit <= limits.page, {
    error: `a page holds at most ${limits.page} rows; pass \`after: next\` for more`,
    params: overLimit,
  });

export const page = {
  limit: pageLimit.optional().describe("the maximum number of rows"),
  after: z.string().optional().describe("the `next` of the page before"),
};

export const expectedRevision = seq.optional().describe("refuse unless this is its revision");

export const newId = id.optional().describe("its id; a UUIDv7 by default");

export const reason = z.string().describe("why");

/** An optional payload or other user data; `null` by default. */
export const ownJson = json.default(null).describe("your own JSON");

/** A schema for a function. Its JSON Schema matches nothing, since JSON has no functions. */
export const callback = <Fn>(): z.ZodType<Fn, Fn> =>
  z
    .unknown()
    .refine((value) => typeof value === "function", "must be a function")
    .meta({ not: {} }) as z.ZodType<Fn, Fn>;

export const signal = z.instanceof(AbortSignal);

export const reach = {
  allNamespaces: z.boolean().optional().describe("every namespace of the realm"),
  allRealms: z.boolean().optional().describe("the whole store"),
};
