// Helpers for reading the fields of a record that has not been validated.
import { z } from "zod";

export type Fields = Record<string, unknown>;
export type Warn = (message: string) => void;

/** The error for a record that cannot be read. */
export class Unreadable extends Error {}

export const id = z.union(
  [z.string(), z.int().transform(String)],
  "must be a string or a whole number",
);

export function wordOf(value: unknown): string {
  return typeof value === "string" ? value.trim().toLowerCase() : "";
}

export function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

export function instantOf(time: unknown): number {
  return typeof time === "string" ? Date.parse(time) : Number.NaN;
}

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Any JSON as text. `String` would throw on an object that has a field named `toString`. */
export function printed(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}
