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

/** A list is checked so many entries at a time. */
const entriesPerStep = 16;

/** An array that stops at its first bad entries. Zod's own makes an issue of each, and a million of those fill the heap. */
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

/** Every list in an input is one of these. The count is checked first, so a huge list is not read. */
export function listOf<One extends z.ZodType>(
  one: One,
  most: number,
  message = `may hold at most ${most} entries`,
): z.ZodType<z.output<One>[]> {
  return z.preprocess(
    (input, context) => {
      if (Array.isArray(input) && input.length > most) {
        context.issues.push({ code: "custom", input, message, params: overLimit });
      }
      return input;
    },
    new List({ type: "array", element: one }) as z.ZodArray<One>,
  );
}

/** A set, kept sorted. */
export const labels = listOf(
  id,
  limits.labels,
  `there may be at most ${limits.labels} labels`,
).transform((values) => [...new Set(values)].sort());

const isoTime = z.iso.datetime({ offset: true });

/** Takes a Date or an ISO string with an offset, and gives UTC with milliseconds. */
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

/** Who or what is meant, as `kind:id`. */
export const target = id.regex(/^[^:]+:./s, "must be kind:id, such as agent:a");

export const ref = z.strictObject({ kind: id, id, url: z.string().optional() });

/** One value or a list of them, as a list. */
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

/** The user's own JSON on its way in: checked, and copied so that later changes do not reach it. */
export const json = jsonWithin();

/** The same for an input or an output, which must fit an event beside other fields. */
export const value = jsonWithin({ bytes: limits.valueBytes, nesting: limits.nesting - 2 });

/** It has no `@`, which parts it from a version. */
export const jobName = z
  .string()
  .regex(/^[\w.:/-]{1,128}$/, "must be at most 128 letters, digits and the signs _ . : / -");

/** JSON inside an event or a row, which is checked as a whole. */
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
  limit: pageLimit.optional().describe("how many rows at most"),
  after: z.string().optional().describe("the `next` of the page before"),
};

export const expectedRevision = seq.optional().describe("refuse unless this is its revision");

export const newId = id.optional().describe("its id; a UUIDv7 by default");

export const reason = z.string().describe("why");

/** A payload or other data of the user's, which may be left out. */
export const ownJson = json.default(null).describe("your own JSON");

/** No JSON is a function, which is what its JSON Schema says. */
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
