// Formats 1 and 2 logged some events about the whole store, or about another scope, in the scope of
// their caller. An event's scope is part of its hash and cannot change, so every scoped read of the
// log skips those events. Format 3 logs them in `storeScope`, which no scoped read reaches.

import type { Json, LoggedEvent, Scope } from "@foldwork/events";
import {
  defaultScope,
  Forgot,
  isJsonObject,
  LogSealed,
  RequestPart,
  RequestRecorded,
} from "@foldwork/events";

type Placed = Pick<LoggedEvent, "realm" | "type" | "version" | "data">;

/** Whether this event must be hidden from a reader that is limited to the scope `visible`. */
export function isMisplaced(event: Placed, visible: Partial<Scope>): boolean {
  if (isForgettingRecord(event)) return true;
  if (event.version > 1) return false;
  // A part of a long result does not record which scope its rows belong to.
  if (event.type === RequestPart.type) return true;
  if (event.type !== RequestRecorded.type || !isJsonObject(event.data)) return false;
  const { input, result } = event.data;
  // A transaction callback on the root engine could have returned data from any realm.
  const mayBeRoots = input === null && result !== undefined && event.realm === defaultScope.realm;
  return mayBeRoots || reachesBeyond(result, visible);
}

export function isForgettingRecord({ type }: Pick<Placed, "type">): boolean {
  return type === Forgot.type || type === LogSealed.type;
}

/** Whether a request's result contains a row from outside the scope `visible`. */
function reachesBeyond(value: Json | undefined, visible: Partial<Scope>): boolean {
  if (Array.isArray(value)) return value.some((one) => reachesBeyond(one, visible));
  if (!isJsonObject(value)) return false;
  const { realm, namespace } = value;
  if (typeof realm === "string" && typeof namespace === "string")
    return realm !== (visible.realm ?? realm) || namespace !== (visible.namespace ?? namespace);
  return Object.values(value).some((one) => reachesBeyond(one, visible));
}
