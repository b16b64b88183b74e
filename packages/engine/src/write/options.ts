// The options that every command takes beside its own input.
import { encodeJson, field, isJsonObject, type Json, limits, validateNow } from "@foldwork/events";
import { z } from "zod";
import type { TraceContext } from "../async/tracing.ts";

export interface Stamp {
  readonly actor: string | null;
  readonly meta: { readonly value: Json; readonly text: string } | undefined;
  readonly trace?: TraceContext;
}

/** A `meta` that is no object has no room for the trace, and one that names a trace keeps its own. */
export function stampWith(outer: Stamp, own: Options): Stamp {
  const { actor = outer.actor, meta = outer.meta, trace = outer.trace } = own;
  const given = meta?.value ?? {};
  if (!trace || !isJsonObject(given)) return { actor, meta, trace };
  const value = Object.freeze({ ...trace, ...given });
  return { actor, meta: { value, text: JSON.stringify(value) }, trace };
}

export const noStamp: Stamp = { actor: null, meta: undefined };

export interface Options {
  readonly requestId?: string;
  readonly expectedHead?: number;
  readonly signal?: AbortSignal;
  readonly actor?: string;
  readonly meta?: Stamp["meta"];
  readonly timeoutMs?: number;
  /** Not an option of the caller's: the engine sets it when it traces. */
  readonly trace?: TraceContext;
}

const schema = z.strictObject({
  requestId: field.id.optional(),
  expectedHead: field.seq.optional(),
  signal: field.signal.optional(),
  actor: field.id.optional(),
  meta: z.unknown().optional(),
  timeoutMs: field.durationMs.optional(),
});
/** A built-in command runs no code of the user's, so it has none to time. */
export const builtInOptions = schema.extend({
  timeoutMs: z
    .undefined("limits only a transaction or a command of your own; to stop waiting, pass a signal")
    .optional(),
});

/** The lease already makes it happen once, and a repeat under a `requestId` would settle nothing. */
export const settleOptions = schema.pick({ actor: true, meta: true, timeoutMs: true });

const metaBounds = { bytes: limits.metaBytes, nesting: limits.nesting };
const none: Options = {};

export function readOptions(
  given: unknown,
  what: string,
  allowed: z.ZodType<Omit<Options, "meta"> & { meta?: unknown }> = schema,
): Options {
  if (given === undefined) return none;
  const { meta, ...options } = validateNow(allowed, given, `the options of ${what}`);
  return meta === undefined ? options : { ...options, meta: encodeJson(meta, "meta", metaBounds) };
}
