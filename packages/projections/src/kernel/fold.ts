// This file applies one event to a projection: `stepsOf` finds the rows that the event affects, and
// `fold` runs the reducer on one of them. Live writes, catch-up, rebuild and verify all use this
// code, so they produce the same rows. An event is upcast before a reducer sees it, and is applied
// at most once to each row. A fold does no I/O and never mutates the previous row. The new row is
// deeply frozen and equals its own JSON round trip, so a cached row matches the stored one. An
// error in a key function, a reducer or an index is rethrown as `projection_failed`, with the
// event's `seq`.

import type { Scope } from "@foldwork/events";
import {
  type Event,
  FoldworkError,
  type Json,
  type JsonBounds,
  limits,
  messageOf,
  parseFrozen,
  quote,
  refuseUnknownKeys,
  toJson,
  upcastEvent,
} from "@foldwork/events";
import { Immer, isDraft } from "immer";
import type { Where } from "./define.ts";
import { type Definition, type Reducer, remove, replacing } from "./define.ts";
import { indexPrefix, type Placement, placementOf } from "./indexes.ts";
import { checkKey, type Key, rowId } from "./keys.ts";
import type { Part } from "./layout.ts";
import { indexNameIn, prefixOfCopy } from "./layout.ts";
import { equalsOf, findIndex, rangeOf } from "./ranges.ts";
import type { Range } from "./source.ts";

/** One application of a reducer: an event, and one row that it affects. */
export interface RowStep {
  readonly reducer: Reducer;
  readonly event: Event;
  readonly key: Key;
  /** Empty in a step that has a `selection`. */
  readonly id: string;
  readonly part: Part;
  /** Set if the step stands for every row in this range of an index, as it is before the step. */
  readonly selection?: Range & { readonly index: string };
  /** The id of each row that the reducer looks up, or `undefined` for one that has no key. */
  readonly lookups?: readonly (readonly [name: string, id: string | undefined])[];
}

const nothingFound = Object.freeze({});

/** The placeholder for a row whose stored text is not valid JSON. */
export const unreadable: unique symbol = Symbol("unreadable");

export type RowValue = Json | undefined | typeof unreadable;

// Immer need not freeze, because `toJson` freezes the result while normalizing it to JSON.
const immer = new Immer({ autoFreeze: false });
// A row may wrap event data that is itself nested to the limit.
const rowBounds: JsonBounds = { bytes: 64 * limits.dataBytes, nesting: 2 * limits.nesting };

/** Returns the steps that an event takes in a projection's table, in order. No row has two. */
export function stepsOf(projection: Definition, stored: Event): RowStep[] {
  const { parts } = projection.layout;
  return parts.length === 1 && parts[0]
    ? stepsIn(projection, parts[0], stored)
    : parts.flatMap((part) => stepsIn(projection, part, stored));
}

function stepsIn(projection: Definition, part: Part, stored: Event): RowStep[] {
  const reducer = part.definition.reducers.get(stored.type);
  if (!reducer) return [];
  const event = upcastEvent(reducer.event, stored);
  try {
    const lookups = reducer.lookup && lookupsOf(reducer.lookup, event);
    const step = (key: Key): RowStep => ({
      reducer,
      event,
      key,
      id: part.prefix + rowId(event, key),
      part,
      lookups,
    });
    if (reducer.where) {
      const where = reducer.where(event);
      return where === undefined
        ? []
        : [
            {
              reducer,
              event,
              key: "",
              id: "",
              part,
              lookups,
              selection: selectionOf(part, event, where),
            },
          ];
    }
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

function lookupsOf(lookup: NonNullable<Reducer["lookup"]>, event: Event): RowStep["lookups"] {
  return Object.entries(lookup).map(([name, [other, keyOf]]) => {
    const key = keyOf(event);
    return [
      name,
      key === undefined
        ? key
        : prefixOfCopy(other) +
          rowId(event, checkKey(key, `the key of its lookup ${name}`, "lookup")),
    ];
  });
}

function selectionOf(
  { definition, prefix }: Part,
  scope: Scope,
  where: Where,
): RowStep["selection"] {
  refuseUnknownKeys(where, ["index", "equals", "gt", "gte", "lt", "lte"], "its where");
  const index = findIndex(definition, where.index, "namespace");
  const name = indexNameIn(prefix, index.name);
  return {
    index: name,
    ...rangeOf(indexPrefix({ ...index, name }, scope, "namespace") + equalsOf(where), where),
  };
}

/** A row of a private copy. It holds its own key, since SQL views show every row that has a stored key. */
type CopiedRow = { readonly key: Key; readonly row: Json };

export const asCopied = (stored: RowValue): CopiedRow | undefined =>
  stored as CopiedRow | undefined;

/** Returns the tuples of a row, as the table stores it, in each of the table's indexes. */
export function placementIn({ prefix, indexes }: Part, stored: Json | undefined): Placement {
  return placementOf(indexes, prefix ? asCopied(stored)?.row : stored);
}

/**
 * Runs a step's reducer. Returns the new row, or `undefined` if the reducer removed it, and the
 * row's tuples in each index.
 */
export function fold(
  projection: Definition,
  step: RowStep,
  before: Json | undefined,
  found: Readonly<Record<string, Json | undefined>> = nothingFound,
): { row: Json | undefined; placement: Placement } {
  const { part, key } = step;
  try {
    const own = part.prefix ? asCopied(before)?.row : before;
    const next = foldDraft(
      step,
      own ?? toJson(part.definition.options.initial(), "its initial row", rowBounds),
      found,
    );
    const row =
      next === own ? before : part.prefix && next !== undefined ? { key, row: next } : next;
    return { row, placement: placementIn(part, row) };
  } catch (cause) {
    throw failure(projection, step.event, step.key, cause);
  }
}

function foldDraft({ reducer, event, key }: RowStep, base: Json, found: object): Json | undefined {
  let removed = false;
  let replacement: Json | undefined;
  const next = immer.produce<unknown, Json>(base, (draft) => {
    const result: unknown = reducer.reduce(
      draft,
      event,
      key,
      found as Parameters<Reducer["reduce"]>[3],
    );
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
