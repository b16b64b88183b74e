// Limits the inputs of outside callers. The limits are lower than the library's, so that one caller
// cannot keep the others waiting.
import { FoldworkError } from "@foldwork/events";

/**
 * The maximum number of entries in a request's top-level lists. A batch is one transaction, and its
 * whole result stays in memory until it has been sent.
 */
const maxEntries = 10_000;
/**
 * The maximum number of entries in all of a request's lists, including nested ones such as the
 * edges and labels of a batch's items.
 */
const maxTotalEntries = 50_000;
/**
 * The maximum number of values passed to a user's schema. The schema may create an error for each
 * value, and those errors must fit in memory.
 */
const maxValues = 50_000;

/**
 * The fields that hold the user's own JSON. They are limited in bytes, so their lists are not
 * counted.
 */
const userJsonFields = new Set([
  "data",
  "mergeData",
  "input",
  "output",
  "result",
  "receipt",
  "payload",
  "origin",
  "changes",
]);

function tooMany(what: string, max: number, noun: string): FoldworkError {
  return new FoldworkError(
    "limit_exceeded",
    `${what} may hold at most ${max.toLocaleString("en")} ${noun} over HTTP; split it`,
  );
}

/** Throws if the lists in one request's inputs are too long. */
export function requireFewEntries(inputs: readonly unknown[], what: string): void {
  const counts = { top: 0, all: 0 };
  const visit = (value: unknown, depth: number): void => {
    if (Array.isArray(value)) {
      counts.all += value.length;
      if (depth === 1) counts.top += value.length;
      if (counts.top > maxEntries) throw tooMany(what, maxEntries, "entries");
      if (counts.all > maxTotalEntries)
        throw tooMany(what, maxTotalEntries, "entries in all its lists");
    }
    // No valid input has a list deeper than this, and the schema rejects any input that does.
    if (typeof value !== "object" || value === null || depth > 6) return;
    for (const key in value)
      if (!userJsonFields.has(key)) visit(Reflect.get(value, key), depth + 1);
  };
  for (const input of inputs) visit(input, 0);
}

/** Throws if an input is too large to pass to a user's schema. */
export function requireCheckable(input: unknown, what: string): void {
  const unvisited = [input];
  for (let count = 1; unvisited.length > 0; ) {
    const value = unvisited.pop();
    const parts = typeof value === "object" && value !== null ? Object.values(value) : [];
    count += parts.length;
    if (count > maxValues) throw tooMany(what, maxValues, "values");
    for (const part of parts) unvisited.push(part);
  }
}
