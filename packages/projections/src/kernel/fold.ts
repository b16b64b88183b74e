// This file applies one event to a projection: `stepsOf` finds the rows that the event affects, and
// `fold` runs the reducer on one of them. Live writes, catch-up, rebuild and verify all use this
// code, so they produce the same rows. An event is upcast before a reducer sees it, and is applied
// at most once to each row. A fold does no I/O and never mutates the previous row. The new row is
// deeply frozen and equals its own JSON round trip, so a cached row matches the stored one. An
// error in a key function, a reducer or an index is rethrown as `projection_failed`, with the
// event's `seq`.

import {
  type Event,
  FoldworkError,
  type Json,
  type JsonBounds,
  limits,
  messageOf,
  parseFrozen,
  quote,
  toJson,
  upcastEvent,
} from "@foldwork/events";
import { Immer, isDraft } from "immer";
import { type Definition, type Reducer, remove, replacing } from "./define.ts";
import { type Placement, placementOf } from "./indexes.ts";
import { checkKey, type Key, rowId } from "./keys.ts";

/** One application of a reducer: an event, and one row that it affects. */
export interface RowStep {
  readonly reducer: Reducer;
  readonly event: Event;
  readonly key: Key;
  readonly id: string;
}

/** The placeholder for a row whose stored text is not valid JSON. */
export const unreadable: unique symbol = Symbol("unreadable");

export type RowValue = Json | undefined | typeof unreadable;

// Immer need not freeze, because `toJson` freezes the result while normalizing it to JSON.
const immer = new Immer({ autoFreeze: false });
// A row may wrap event data that is itself nested to the limit.
const rowBounds: JsonBounds = { bytes: 64 * limits.dataBytes, nesting: 2 * limits.nesting };

/** Returns one step for each distinct row that an event affects in a projection. */
export function stepsOf(projection: Definition, stored: Event): RowStep[] {
  const reducer = projection.reducers.get(stored.type);
  if (!reducer) return [];
  const event = upcastEvent(reducer.event, stored);
  const step = (key: Key): RowStep => ({ reducer, event, key, id: rowId(event, key) });
  try {
    if (reducer.keys) {
      const steps = reducer.keys(event).map((key) => step(checkKey(key, "its key")));
      return [...new Map(steps.map((one) => [one.id, one])).values()];
    }
    if (!reducer.key) return [step(event.stream)];
    const key = reducer.key(event);
    return key === undefined ? [] : [step(checkKey(key, "its key"))];
  } catch (cause) {
    throw failure(projection, event, undefined, cause);
  }
}

/**
 * Runs a step's reducer. Returns the new row, or `undefined` if the reducer removed it, and the
 * row's tuples in each index.
 */
export function fold(
  projection: Definition,
  step: RowStep,
  before: Json | undefined,
): { row: Json | undefined; placement: Placement } {
  try {
    const base = before ?? toJson(projection.options.initial(), "its initial row", rowBounds);
    const row = foldDraft(step, base);
    return { row, placement: placementOf(projection.indexes, row) };
  } catch (cause) {
    throw failure(projection, step.event, step.key, cause);
  }
}

function foldDraft({ reducer, event, key }: RowStep, base: Json): Json | undefined {
  let removed = false;
  let replacement: Json | undefined;
  const next = immer.produce<unknown, Json>(base, (draft) => {
    const result: unknown = reducer.reduce(draft, event, key);
    removed = result === remove;
    if (typeof result !== "object" || result === null || isDraft(result)) return;
    if (!(replacing in result)) refuseResult(result);
    // The replacement may contain parts of the draft, which is revoked when `produce` returns.
    replacement = toJson(result[replacing], "its row", rowBounds);
    if (typeof replacement !== "object" || !replacement) throw new Error("a row must be an object");
  });
  return removed ? undefined : (replacement ?? toJson(next, "its row", rowBounds, base));
}

export function parseRow(text: string | null | undefined): RowValue {
  if (text === undefined) return undefined;
  try {
    return parseFrozen(text ?? "") ?? unreadable;
  } catch {
    return unreadable;
  }
}

export function corruptRow(projection: Definition, key: unknown, problem: string): FoldworkError {
  return new FoldworkError(
    "corrupt",
    `row ${quote(key)} of projection ${quote(projection.name)} cannot be read (${problem}); rebuild the projection to fix it`,
    { projection: projection.name, key },
  );
}

function refuseResult(result: object): never {
  if (!(result instanceof Promise)) {
    throw new Error(
      "a reducer mutates its row, and returns nothing or `remove`; for a whole new row, return replace(row)",
    );
  }
  result.catch(() => {});
  throw new Error("a reducer must not be asynchronous");
}

function failure(
  projection: Definition,
  { seq, type }: Event,
  key: Key | undefined,
  cause: unknown,
): FoldworkError {
  const row = key === undefined ? "" : ` at key ${quote(key)}`;
  return new FoldworkError(
    "projection_failed",
    `projection ${quote(projection.name)} failed on event ${seq} (${type})${row}: ${messageOf(cause)}`,
    { projection: projection.name, key, seq },
    { cause },
  );
}
