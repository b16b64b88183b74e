// A job's input schema may fill in defaults that vary, such as a new id or the current time. The
// defaults from the first attempt are recorded, and override the schema's on each later attempt.
// The whole parsed input cannot be stored instead, since a schema may return values that are not
// JSON.

import { type Json, toJson } from "@foldwork/events";
import { z } from "zod";

const partsSchema = z.array(
  z.object({
    path: z.array(z.string()),
    value: z.custom<Json>(),
    isDate: z.literal(true).optional(),
  }),
);
type Part = z.output<typeof partsSchema>[number];

/** The parts of `parsed` for which `given` has no value, or `undefined` if there are none. */
export function defaultsIn(given: unknown, parsed: unknown): Part[] | undefined {
  const parts: Part[] = [];
  const seen = new Set<unknown>();
  const visit = (before: unknown, after: unknown, path: string[]): void => {
    if (before === after || after === undefined || after === null) return;
    const isAbsent = before === undefined || before === null;
    const stored = isAbsent ? asJson(after) : undefined;
    if (stored) parts.push({ path, ...stored });
    else if (
      isContainer(after) &&
      (isAbsent || isContainer(before)) &&
      seen.size < seen.add(after).size
    )
      for (const [key, part] of Object.entries(after))
        visit(isContainer(before) ? before[key] : undefined, part, [...path, key]);
  };
  visit(given, parsed, []);
  return parts.length > 0 ? parts : undefined;
}

/**
 * Returns `parsed` with the recorded `defaults` applied. A default is ignored if the schema's
 * output lacks its path, or has a value of another type there.
 */
export function withDefaults(parsed: unknown, defaults: Json | undefined): unknown {
  // The schema's output may be shared or frozen, so copy each container before changing it.
  const copies = new Set<unknown>();
  const applyPart = (target: unknown, part: Part, depth: number): unknown => {
    const key = part.path[depth];
    if (key === undefined) {
      const value = part.isDate ? new Date(String(part.value)) : structuredClone(part.value);
      return typeof value === typeof target ? value : target;
    }
    if (!isContainer(target) || !Object.hasOwn(target, key)) return target;
    const copy = copies.has(target) ? target : Array.isArray(target) ? [...target] : { ...target };
    copies.add(copy);
    Reflect.set(copy, key, applyPart(target[key], part, depth + 1));
    return copy;
  };
  return partsSchema
    .parse(defaults ?? [])
    .reduce((input, part) => applyPart(input, part, 0), parsed);
}

function asJson(value: unknown): Omit<Part, "path"> | undefined {
  try {
    return value instanceof Date
      ? { value: value.toISOString(), isDate: true }
      : { value: toJson(value, "a default") };
  } catch {
    return undefined;
  }
}

function isContainer(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  return Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
}
