// Computes the redacted form of one event.

import type { Json } from "@foldwork/events";
import {
  encodeJson,
  FoldworkError,
  isBuiltInType,
  isJsonObject,
  messageOf,
  quote,
  redactBuiltIn,
  sameJson,
  upcastEvent,
} from "@foldwork/events";
import { type Definition, fold, stepsOf } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import type { Runtime } from "../runtime.ts";
import type { StoredEvent } from "../store/port.ts";
import type { Replacement } from "./rewrite.ts";

/**
 * Throws if a reducer accepts the original event on an empty row but fails on its replacement.
 * Without this check, the failure would show only after the old data was gone.
 */
export function requireFoldable(
  { projectionRegistry }: Runtime,
  { event, ...next }: Replacement,
): void {
  const failureOn = (definition: Definition, stored: StoredEvent): unknown => {
    try {
      for (const step of stepsOf(definition, decodeForFold(stored)))
        fold(definition, step, undefined);
      return undefined;
    } catch (error) {
      return error;
    }
  };
  for (const definition of projectionRegistry.all) {
    const cause =
      definition.layout.events.has(event.type) && failureOn(definition, { ...event, ...next });
    if (!cause || failureOn(definition, event)) continue;
    throw new FoldworkError(
      "invalid_input",
      `after redaction, ${messageOf(cause)}; nothing was changed`,
      { seq: event.seq },
      { cause },
    );
  }
}

/** Returns the event's redacted form, or `undefined` if redaction would not change it. */
export function replacementOf(
  { eventRegistry }: Runtime,
  stored: StoredEvent,
): Replacement | undefined {
  const { seq, type } = stored;
  const definition = eventRegistry.definitionOf(type);
  const family = /^record\.(.+)\.(?:created|updated)$/.exec(type)?.[1];
  const isOurs = isBuiltInType(type) && family === undefined;
  if (!isOurs && !definition?.redact) {
    const [what, option] = family
      ? [`the family ${quote(family)}`, "records"]
      : [`the event ${quote(type)}`, "events"];
    const message = `${what} does not say what redaction leaves of it; give it a redact function, and pass it to openEngine in ${option} (with --config in the command)`;
    throw new FoldworkError("invalid_input", message, { seq, type });
  }
  const old = decodeForFold(stored);
  const { version, data } = definition ? upcastEvent(definition, old) : old;
  const redact = definition?.redact;
  let left: unknown;
  try {
    left = isOurs ? redactBuiltIn(type, data) : redact === "keep" ? data : redact?.(data);
  } catch (cause) {
    throw new FoldworkError(
      "invalid_input",
      `the redact function of ${quote(type)} failed on event ${seq}: ${messageOf(cause)}`,
      { seq, type },
      { cause },
    );
  }
  const { value, text } = encodeJson(left, `what redaction leaves of ${type}`);
  const isSame =
    sameJson(value, data) && (isOurs || (version === old.version && sameJson(value, old.data)));
  return isSame
    ? withoutMeta(stored)
    : { event: stored, version, data: text, meta: metaLeftOf(stored) };
}

/** Returns a replacement that removes only `meta`, or `undefined` if there is none to remove. */
export function withoutMeta(event: StoredEvent): Replacement | undefined {
  const meta = metaLeftOf(event);
  return meta === event.meta
    ? undefined
    : { event, version: event.version, data: event.data, meta };
}

/**
 * Returns the `meta` that survives redaction. Only a bare trace context does, since the engine
 * wrote it and it holds no user data.
 */
function metaLeftOf({ meta }: StoredEvent): string | null {
  const value: Json = JSON.parse(meta ?? "null");
  const isTrace =
    isJsonObject(value) &&
    "traceparent" in value &&
    Object.keys(value).every((key) => /^trace(parent|state)$/.test(key));
  return isTrace ? meta : null;
}
