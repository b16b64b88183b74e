// Filters that select events by type.

import { z } from "zod";
import { propertyOf } from "./arguments.ts";
import type { EventDefinition } from "./define.ts";
import { namesOf, upcastEvent } from "./define.ts";
import type { LoggedEvent } from "./envelope.ts";
import { listOf } from "./fields.ts";
import { limits } from "./limits.ts";

/**
 * An event type in a filter: a name, in which `*` is a wildcard, or a definition, which also gives
 * the data its TypeScript type.
 */
export type EventType = string | EventDefinition;

/** The union of the events that match a list of types. */
export type EventsOf<Types extends readonly EventType[]> = Types[number] extends infer Type
  ? Type extends EventDefinition<infer Name, infer _Input, infer Data>
    ? LoggedEvent<Data, Name>
    : LoggedEvent
  : never;

const type = z.custom<EventType>(
  (value) =>
    typeof value === "string"
      ? /^[\w.:/*-]{1,128}$/.test(value)
      : typeof propertyOf(value, "of") === "function",
  "must be an event's definition, or its type with * for any part",
);

export const eventTypes: z.ZodType<EventType[]> = listOf(
  type,
  limits.typeFilters,
  `there may be at most ${limits.typeFilters} types`,
);

/** The patterns of stored types that a filter's `types` stand for. */
export function patternsOf(types: readonly EventType[] | undefined): string[] | undefined {
  return types?.flatMap((type) => (typeof type === "string" ? type : namesOf(type)));
}

/**
 * Returns a function that upcasts the events of a filter. A definition in `types` promises the
 * shape of its data, so older versions are upcast to it and newer ones throw. Events of any other
 * type are passed to `lift`.
 */
export function upcaster(
  lift: (event: LoggedEvent) => LoggedEvent,
  types: readonly EventType[] = [],
): (event: LoggedEvent) => LoggedEvent {
  const named = new Map(
    types
      .filter((type) => typeof type !== "string")
      .flatMap((type) => namesOf(type).map((name) => [name, type] as const)),
  );
  return (event) => {
    const definition = named.get(event.type);
    return definition ? upcastEvent(definition, event) : lift(event);
  };
}
