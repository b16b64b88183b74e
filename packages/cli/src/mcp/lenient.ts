// Reads a tool's arguments as clients really send them.

import { z } from "zod";
import { isObject } from "../import/fields.ts";
import type { Tool } from "./agent.ts";

/**
 * Wraps a tool's schema to accept `null` or "" for an absent argument, and any type as a string.
 */
export function lenient(input: Tool["input"]): z.ZodType {
  return z.preprocess((given) => {
    if (!isObject(given)) return given ?? {};
    const entries = Object.entries(given).flatMap(([name, value]) => {
      const schema: z.ZodType | undefined = input.shape[name];
      const accepts = (one: unknown): boolean => schema?.safeParse(one).success ?? false;
      if (value === null || (value === "" && accepts(undefined))) return [];
      return [[name, [value, ...readingsOf(value)].find(accepts) ?? value]];
    });
    return Object.fromEntries(entries);
  }, input);
}

function readingsOf(value: unknown): unknown[] {
  if (typeof value === "number") return [String(value)];
  if (typeof value !== "string") return [];
  const list = value.split(",").map((one) => one.trim());
  try {
    return [JSON.parse(value.replace(/^(true|false)$/i, (word) => word.toLowerCase())), list];
  } catch {
    return value.startsWith("[") ? [] : [value.toLowerCase(), list];
  }
}
