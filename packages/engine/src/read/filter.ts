import {
  type EventType,
  eventTypes,
  field,
  forgettingStream,
  isStorableText,
  patternsOf,
} from "@foldwork/events";
import { type Access, type ReachOptions, reachOf } from "@foldwork/projections";
import { z } from "zod";
import type { EventRegistry } from "../log/upcast.ts";
import type { EventFilter } from "../store/port.ts";

/** Selects events. An empty filter selects every event in this namespace. */
export interface FeedFilter<Types extends readonly EventType[] = readonly EventType[]>
  extends ReachOptions {
  readonly types?: Types;
  readonly stream?: string;
}

export const feedFilter = z.strictObject({
  ...field.reach,
  types: eventTypes.optional(),
  stream: z
    .string()
    .refine(isStorableText, "must not hold a NUL or half a surrogate pair")
    .optional(),
});

/** With `registry`, a renamed type is matched under all its names. */
export function storeFilter(
  access: Access,
  filter: FeedFilter,
  registry?: EventRegistry,
): EventFilter {
  const types = patternsOf(filter.types);
  const reach = reachOf(access, filter);
  return {
    realm: reach === "store" ? undefined : access.scope.realm,
    namespace: reach === "namespace" ? access.scope.namespace : undefined,
    stream: filter.stream,
    withForgetting:
      access.root && reach !== "store" && (filter.stream ?? forgettingStream) === forgettingStream,
    types: types && (registry?.withOtherNames(types) ?? types),
  };
}
