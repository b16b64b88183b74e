// The result of a step or a job is stored as JSON. The function receives the stored value even on
// the first pass, so that every pass sees the same value.

import { types } from "node:util";
import {
  FoldworkError,
  field,
  formatPath,
  hasCode,
  type Json,
  messageOf,
  validateNow,
} from "@foldwork/events";
import { storedError } from "../../async/stored-error.ts";

/**
 * Returns `value` after a round trip through JSON. Throws, with the path, if JSON would lose a
 * part, as it would empty a `Map` or turn `NaN` into `null`.
 */
export function asStored(value: unknown, what: string): Json | undefined {
  const places = new Map<object, { holder: object; key: string }>();
  const pathTo = (holder: object, key: string): (string | number)[] => {
    const place = places.get(holder);
    return place
      ? [...pathTo(place.holder, place.key), Array.isArray(holder) ? Number(key) : key]
      : [];
  };
  function check(this: Record<string, unknown>, key: string, part: unknown): unknown {
    const lost = lostPart(part, this[key]);
    if (lost) {
      const path = pathTo(this, key);
      const place = path.length > 0 ? ` at ${formatPath(path)}` : "";
      throw new FoldworkError(
        "invalid_input",
        `${what} holds ${lost}${place}, which JSON cannot hold`,
        { path },
      );
    }
    const kept = types.isNativeError(part) ? storedError(part) : part;
    if (typeof kept === "object" && kept !== null && !places.has(kept))
      places.set(kept, { holder: this, key });
    return kept;
  }

  let text: string | undefined;
  try {
    text = JSON.stringify(value, check);
  } catch (cause) {
    if (hasCode(cause, "invalid_input")) throw cause;
    throw new FoldworkError("invalid_input", `${what} is not JSON: ${messageOf(cause)}`);
  }
  return text === undefined ? text : validateNow(field.value, JSON.parse(text), what);
}

/** Describes `part` if JSON cannot represent it. `original` is the part before its `toJSON`. */
function lostPart(part: unknown, original: unknown): string | undefined {
  if (typeof part === "number") return Number.isFinite(part) ? undefined : String(part);
  if (typeof part === "bigint") return "a bigint";
  if (part === null) return types.isDate(original) ? "an invalid Date" : undefined;
  if (typeof part !== "object" || Array.isArray(part) || types.isNativeError(part))
    return undefined;
  const tag = Object.prototype.toString.call(part).slice("[object ".length, -1);
  return tag === "Object" || types.isBoxedPrimitive(part) ? undefined : `an instance of ${tag}`;
}
