// The library takes larger inputs than one caller from outside may have the others wait for.
import { FoldworkError } from "@foldwork/events";

/** A batch is one transaction, and its whole result is held until it has been sent. */
const mostEntries = 10_000;
/** The entries of all its lists, such as the edges and the labels of a batch's items. */
const mostEntriesInAll = 50_000;
/** A schema of the user's may make an error of each value, and those must fit in memory. */
const mostValues = 50_000;

/** The fields that hold the user's own JSON, which is bounded in bytes. */
const ownJson = new Set([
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

function tooMany(what: string, most: number, noun: string): FoldworkError {
  return new FoldworkError(
    "limit_exceeded",
    `${what} may hold at most ${most.toLocaleString("en")} ${noun} over HTTP; split it`,
  );
}

/** Refuses the inputs of one request if their lists are too long. */
export function requireFewEntries(inputs: readonly unknown[], what: string): void {
  const counts = { top: 0, all: 0 };
  const visit = (value: unknown, depth: number): void => {
    if (Array.isArray(value)) {
      counts.all += value.length;
      if (depth === 1) counts.top += value.length;
      if (counts.top > mostEntries) throw tooMany(what, mostEntries, "entries");
      if (counts.all > mostEntriesInAll)
        throw tooMany(what, mostEntriesInAll, "entries in all its lists");
    }
    // No input has a list deeper than this, and its schema refuses one that does.
    if (typeof value !== "object" || value === null || depth > 6) return;
    for (const key in value) if (!ownJson.has(key)) visit(Reflect.get(value, key), depth + 1);
  };
  for (const input of inputs) visit(input, 0);
}

/** Refuses an input that is too large to give to a schema of the user's. */
export function requireCheckable(input: unknown, what: string): void {
  const unvisited = [input];
  for (let count = 1; unvisited.length > 0; ) {
    const value = unvisited.pop();
    const parts = typeof value === "object" && value !== null ? Object.values(value) : [];
    count += parts.length;
    if (count > mostValues) throw tooMany(what, mostValues, "values");
    for (const part of parts) unvisited.push(part);
  }
}
