// The options that every command takes beside its own input.
import { encodeJson, field, isJsonObject, type Json, limits, validateNow } from "@foldwork/events";
import { z } from "zod";
import type { TraceContext } from "../async/tracing.ts";

/** The actor, metadata and trace context that a command's events are stored with. */
export interface Stamp {
  readonly actor: string | null;
  readonly meta: { readonly value: Json; readonly text: string } | undefined;
  readonly trace?: TraceContext;
  readonly cause?: number;
  /** The own time of an event that is being imported. */
  readonly occurredAt?: string;
}

/**
 * Applies a command's options to the enclosing stamp, and merges the trace context into `meta`. A
 * `meta` that is not an object gets no trace context, and one that already has a trace context
 * keeps it.
 */
export function stampWith(outer: Stamp, own: Options): Stamp {
  const { actor = outer.actor, meta = outer.meta, trace = outer.trace, cause = outer.cause } = own;
  const given = meta?.value ?? {};
  if (!trace || !isJsonObject(given)) return { actor, meta, trace, cause };
  const value = Object.freeze({ ...trace, ...given });
  return { actor, meta: { value, text: JSON.stringify(value) }, trace, cause };
}

export const noStamp: Stamp = { actor: null, meta: undefined };

export interface Options {
  readonly requestId?: string;
  readonly expectedHead?: number;
  readonly signal?: AbortSignal;
  readonly actor?: string;
  readonly meta?: Stamp["meta"];
  readonly timeoutMs?: number;
  /** Set by the engine when tracing is on. Callers cannot pass this option. */
  readonly trace?: TraceContext;
  /** Set by the engine too: the `seq` of the event that led to the command. */
  readonly cause?: number;
}

const schema = z.strictObject({
  requestId: field.id.optional(),
  expectedHead: field.seq.optional(),
  signal: field.signal.optional(),
  actor: field.id.optional(),
  meta: z.unknown().optional(),
  timeoutMs: field.durationMs.optional(),
});
/** The options of a built-in command. It runs no user code, so `timeoutMs` is rejected. */
export const builtInOptions = schema.extend({
  timeoutMs: z
    .undefined("limits only a transaction or a command of your own; to stop waiting, pass a signal")
    .optional(),
});

/**
 * The options for settling leased work. There is no `requestId`: the lease already makes the
 * command happen once, and a deduplicated repeat would settle nothing.
 */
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
