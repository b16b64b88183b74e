// Choosing events by their types.

import { z } from "zod";
import { propertyOf } from "./arguments.ts";
import type { EventDefinition } from "./define.ts";
import { upcastEvent } from "./define.ts";
import type { LoggedEvent } from "./envelope.ts";
import { listOf } from "./fields.ts";
import { limits } from "./limits.ts";

/** A type's name, in which `*` stands for anything, or its definition, which also types the data. */
export type EventType = string | EventDefinition;

/** The events that a list of types lets through. */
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

/** A definition in a filter promises its type's data, so it upcasts an older version and refuses a newer. `lift` gets the other types. */
export function lifter(
  lift: (event: LoggedEvent) => LoggedEvent,
  types: readonly EventType[] = [],
): (event: LoggedEvent) => LoggedEvent {
  const named = new Map(
    types.filter((type) => typeof type !== "string").map((type) => [type.type, type]),
  );
  return (event) => {
    const definition = named.get(event.type);
    return definition ? upcastEvent(definition, event) : lift(event);
  };
}
