import type { Event } from "@foldwork/events";
import { forgettingStream, storeScope } from "@foldwork/events";
import type { EventFilter } from "../store/port.ts";

type Header = Pick<Event, "realm" | "namespace" | "stream" | "type">;

/**
 * Returns an in-memory predicate that matches the same events as the store's SQL for this filter.
 */
export function matcher({
  realm,
  namespace,
  stream,
  types,
  withForgetting,
}: EventFilter): (event: Header) => boolean {
  const exact = types && new Set(types);
  const patterns = types?.filter((type) => type.includes("*")).map((type) => type.split("*")) ?? [];
  return (event) =>
    (((realm ?? event.realm) === event.realm &&
      (namespace ?? event.namespace) === event.namespace) ||
      (withForgetting === true &&
        event.realm === storeScope.realm &&
        event.stream === forgettingStream)) &&
    (stream ?? event.stream) === event.stream &&
    (!exact || exact.has(event.type) || patterns.some((pattern) => fits(pattern, event.type)));
}

/**
 * Matches a type against a pattern that was split at each `*`. Taking each piece's first occurrence
 * is enough, and avoids the backtracking of a RegExp.
 */
function fits([first = "", ...pieces]: readonly string[], type: string): boolean {
  const last = pieces.pop();
  if (last === undefined) return type === first;
  let at = first.length;
  for (const piece of pieces) {
    const found = type.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return type.startsWith(first) && type.endsWith(last) && at <= type.length - last.length;
}
