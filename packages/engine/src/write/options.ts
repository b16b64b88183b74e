// The options that every command takes beside its own input.
import {
  encodeJson,
  FoldworkError,
  field,
  type Json,
  limits,
  quote,
  validateNow,
} from "@foldwork/events";
import { z } from "zod";

export interface Stamp {
  readonly actor: string | null;
  readonly meta: { readonly value: Json; readonly text: string } | undefined;
}

export const noStamp: Stamp = { actor: null, meta: undefined };

export interface Options {
  readonly requestId?: string;
  readonly expectedHead?: number;
  readonly signal?: AbortSignal;
  readonly actor?: string;
  readonly meta?: Stamp["meta"];
  readonly timeoutMs?: number;
}

const schema = z.strictObject({
  requestId: field.id.optional(),
  expectedHead: field.seq.optional(),
  signal: field.signal.optional(),
  actor: field.id.optional(),
  meta: z.unknown().optional(),
  timeoutMs: field.durationMs.optional(),
});
/** The lease already makes it happen once, and a repeat under a `requestId` would settle nothing. */
export const settleOptions = schema.pick({ actor: true, meta: true, timeoutMs: true });
const optionKeys = new Set(Object.keys(schema.shape));
const metaBounds = { bytes: limits.metaBytes, nesting: limits.nesting };
const none: Options = {};

export function readOptions(
  given: unknown,
  what: string,
  allowed: typeof settleOptions = schema,
): Options {
  if (given === undefined) return none;
  const { meta, ...options } = validateNow(allowed, given, `the options of ${what}`);
  return meta === undefined ? options : { ...options, meta: encodeJson(meta, "meta", metaBounds) };
}

/** Joins a method's arguments, and parts the command's own input from the common options. */
export function splitArguments(
  parts: readonly unknown[],
  what: string,
): { input: Record<string, unknown>; options: Options } {
  const input: Record<string, unknown> = {};
  let options: Record<string, unknown> | undefined;
  for (const part of parts) {
    if (part === undefined) continue;
    if (typeof part !== "object" || part === null || Array.isArray(part)) {
      throw new FoldworkError("invalid_input", `${what}: expected an object, not ${quote(part)}`);
    }
    for (const [key, value] of Object.entries(part)) {
      if (value === undefined) continue;
      if (optionKeys.has(key)) options ??= {};
      const target = options && optionKeys.has(key) ? options : input;
      if (key in target)
        throw new FoldworkError("invalid_input", `${what}: unexpected key ${quote(key)}`);
      target[key] = value;
    }
  }
  return { input, options: readOptions(options, what) };
}
