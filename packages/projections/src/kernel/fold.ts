// The fold of one event into one row. Live writes, catch-up, rebuild and verify all come through here.
import {
  type Event,
  FoldworkError,
  isJsonObject,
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

/** One row that an event reaches. */
export interface RowStep {
  readonly reducer: Reducer;
  readonly event: Event;
  readonly key: Key;
  readonly id: string;
}

/** Stands for a row whose stored text is not JSON. */
export const unreadable: unique symbol = Symbol("unreadable");

export type RowValue = Json | undefined | typeof unreadable;

// `toJson` freezes the result, in the same pass that makes it what its text would give back.
const immer = new Immer({ autoFreeze: false });
// A row may wrap event data that is itself nested to the limit.
const rowBounds: JsonBounds = { bytes: 64 * limits.dataBytes, nesting: 2 * limits.nesting };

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

/** The row after the step, `undefined` if it was removed, and its place in each index. */
export function fold(
  projection: Definition,
  step: RowStep,
  before: Json | undefined,
): { row: Json | undefined; placement: Placement } {
  try {
    const { initial, "~flat": isFlat } = projection.options;
    const row = isFlat
      ? foldCopy(step, before ?? initial())
      : foldDraft(step, before ?? toJson(initial(), "its initial row", rowBounds));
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
    // It may hold parts of the draft, which can be read only in here.
    replacement = toJson(result[replacing], "its row", rowBounds);
    if (typeof replacement !== "object" || !replacement) throw new Error("a row must be an object");
  });
  return removed ? undefined : (replacement ?? toJson(next, "its row", rowBounds, base));
}

/** What is frozen came from an event or an earlier row, so only the reducer's own objects are copied. */
function foldCopy({ reducer, event, key }: RowStep, base: Json): Json | undefined {
  const row: Record<string, Json | undefined> = isJsonObject(base) ? { ...base } : {};
  const result = reducer.reduce(row, event, key);
  if (result === remove) return undefined;
  if (result) return toJson(result[replacing], "its row", rowBounds);
  for (const name in row) {
    const part = row[name];
    if (part === undefined) delete row[name];
    else if (typeof part === "object" && !Object.isFrozen(part))
      row[name] = toJson(part, "its row", rowBounds);
  }
  return Object.freeze(row);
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
    `row ${quote(key)} of projection ${quote(projection.name)} cannot be read (${problem}); rebuild the projection to mend it`,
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
