// Keeps a summary of what compaction and erasure have removed, so that only the affected cursors
// and historical reads are refused. The summary is stored in facts, named by digests of scopes.

import type { Scope } from "@foldwork/events";
import { forgettingStream, isBuiltInType, storeScope } from "@foldwork/events";
import { first } from "@foldwork/machines";
import { digest } from "@foldwork/projections";
import { parseFact } from "../store/facts.ts";
import type { EventFilter, Log, StoredEvent, StubbedLog, Transaction } from "../store/port.ts";
import { matcher } from "./filter.ts";
import type { Forgotten } from "./forgotten.ts";
import { erasedThrough, unrecordedIn } from "./forgotten.ts";
import type { LogRange } from "./read.ts";
import { readEach } from "./read.ts";

export const removedPrefix = "removed:";

/** The highest removed `seq` for each stream kind and event type, keyed by "KIND TYPE". */
type Horizons = Record<string, number>;

/** The kinds of stream that hold one entity each, and that compaction removes as a whole. */
const wholeKinds = new Set(["item", "imports", "run", "task", "request", "attention"]);
/** The wildcard that matches every kind of stream. */
const anyKind = "*";

const kindOf = (stream: string): string => stream.split("/", 1)[0] ?? "";

/** The path to the store, a realm, a namespace or a stream: a prefix of those three names. */
type Place = readonly string[];

function placeOf({ realm, namespace }: Partial<Scope>): Place {
  return [realm, namespace].filter((part) => part !== undefined);
}

const placesAround = ({ realm, namespace }: Scope): Place[] => [[], [realm], [realm, namespace]];

async function read<Value>(log: StubbedLog, name: string): Promise<Record<string, Value>> {
  return parseFact((await log.fact(name)) ?? "{}");
}

const horizonsFact = (place: Place): string => `${removedPrefix}events:${digest(place)}`;

/**
 * Adds removed events to the summary. `isPartial` is true for an event that is removed while the
 * rest of its entity's stream stays. An erasure records nothing about stream names.
 */
export async function noteRemovals(
  transaction: Transaction,
  events: readonly StoredEvent[],
  how: "erasure" | { isPartial(event: StoredEvent): boolean },
): Promise<void> {
  const changes = new Map<string, Horizons>();
  for (const event of events) {
    const { realm, namespace, stream, type, seq } = event;
    const kind = how === "erasure" ? anyKind : kindOf(stream);
    const places = placesAround(event);
    if (how !== "erasure" && (!wholeKinds.has(kind) || how.isPartial(event)))
      places.push([realm, namespace, stream]);
    for (const place of places.map((parts) => JSON.stringify(parts))) {
      const horizons =
        changes.get(place) ?? (await read<number>(transaction, horizonsFact(JSON.parse(place))));
      changes.set(place, horizons);
      horizons[`${kind} ${type}`] = Math.max(horizons[`${kind} ${type}`] ?? 0, seq);
    }
  }
  for (const [place, horizons] of changes)
    await transaction.setFact(horizonsFact(JSON.parse(place)), JSON.stringify(horizons));
}

/** Drops the summary of a stream that has now been removed as a whole, which its namespace's summary covers. */
export function dropStreamNote(
  transaction: Transaction,
  { realm, namespace, stream }: StoredEvent,
): Promise<void> {
  return transaction.setFact(horizonsFact([realm, namespace, stream]), undefined);
}

/**
 * Returns the highest `seq` of a removed event that a reader with this filter, at the cursor
 * `after`, would have received.
 */
export async function horizonOf(
  log: StubbedLog,
  forgotten: Forgotten,
  filter: EventFilter,
  after: number,
): Promise<number> {
  if (forgotten.compactedThrough === 0 && forgotten.erasedThrough === 0) return 0;
  const { stream, types } = filter;
  const isWanted = matcher({ types });
  const highest = async (place: Place, kinds?: readonly string[]): Promise<number> =>
    Object.entries(await read<number>(log, horizonsFact(place))).reduce((max, [key, seq]) => {
      const [kind = "", type = ""] = key.split(" ");
      return (kinds?.includes(kind) ?? true) &&
        isWanted({ realm: "", namespace: "", stream: "", type })
        ? Math.max(max, seq)
        : max;
    }, 0);
  const place = placeOf(filter);
  const horizons = [await unrecordedHorizon(log, forgotten, filter.realm)];
  if (filter.withForgetting)
    horizons.push(await highest([...placeOf(storeScope), forgettingStream]));
  if (stream === undefined) return Math.max(...horizons, await highest(place));
  const kind = kindOf(stream);
  if (place.length < 2) return Math.max(...horizons, await highest(place, [anyKind, kind]));
  // An entity that still has an event from before the cursor has not been removed since.
  const mayBeGone =
    wholeKinds.has(kind) &&
    (await first(
      builtInEvents(log, {
        realm: filter.realm,
        namespace: filter.namespace,
        stream,
        after: 0,
        through: after,
      }),
    )) === undefined;
  return Math.max(
    ...horizons,
    await highest([...place, stream]),
    await highest(place, mayBeGone ? [anyKind, kind] : [anyKind]),
  );
}

async function* builtInEvents(log: Log, range: LogRange): AsyncGenerator<StoredEvent, void> {
  for await (const event of readEach(log, { ...range, limit: 8 }))
    if (isBuiltInType(event.type)) yield event;
}

/**
 * Returns the `seq` up to which any event may be missing. Format 2 recorded only how far it had
 * removed events, and not which ones.
 */
async function unrecordedHorizon(
  log: StubbedLog,
  forgotten: Forgotten,
  realm: string | undefined,
): Promise<number> {
  const unrecorded = unrecordedIn(forgotten);
  if (unrecorded.erasedThrough === 0) return unrecorded.compactedThrough;
  const erased = await erasedThrough(log, forgotten, realm);
  return Math.max(unrecorded.compactedThrough, Math.min(erased, unrecorded.erasedThrough));
}

/**
 * The range of `seq`s, from `from` to just before `until`, at which a row's past state cannot be
 * computed because its events were removed.
 */
interface UnknownSpan {
  readonly from: number;
  readonly until: number;
}

export interface UnknownRow extends Scope, UnknownSpan {
  readonly projection: string;
  /**
   * The row's id. For a lane, an id that distinguishes it from the other lanes of its namespace.
   */
  readonly id: string;
  /**
   * Set for a lane, whose span may shrink: a later removal can show that the lane was empty, and so
   * known, from some point on.
   */
  readonly isRevised?: boolean;
}

const unknownRowsFact = (projection: string, place: Place): string =>
  `${removedPrefix}rows:${digest([projection, ...place])}`;

const joined = (one: UnknownSpan | undefined, other: UnknownSpan): UnknownSpan => ({
  from: Math.min(one?.from ?? other.from, other.from),
  until: Math.max(one?.until ?? 0, other.until),
});

/**
 * The key of the shared span, which covers every row except the lanes that were left with a head.
 */
const sharedSpanKey = "";

/**
 * Records the spans in which these rows' past states are unknown. A lane that is unknown until
 * `restatedAt` gets its own span, which a later call for that lane replaces.
 */
export async function recordUnknownRows(
  transaction: Transaction,
  rows: readonly UnknownRow[],
  restatedAt: number,
): Promise<void> {
  const changes = new Map<string, Record<string, UnknownSpan>>();
  for (const row of rows) {
    const places = [...placesAround(row), ...(row.isRevised ? [] : [[row.id]])];
    for (const name of places.map((place) => unknownRowsFact(row.projection, place))) {
      const spans = changes.get(name) ?? (await read<UnknownSpan>(transaction, name));
      changes.set(name, spans);
      const own = digest([row.id]);
      const from = Math.min(row.from, spans[own]?.from ?? row.from);
      delete spans[own];
      const key = row.isRevised && row.until === restatedAt ? own : sharedSpanKey;
      spans[key] = joined(spans[key], { from, until: row.until });
    }
  }
  for (const [name, spans] of changes) await transaction.setFact(name, JSON.stringify(spans));
}

/**
 * If the rows' state is unknown at `seq`, returns the earliest later `seq` at which it is known.
 * Otherwise returns `undefined`.
 */
export async function knownFrom(
  log: StubbedLog,
  projection: string,
  rows: { readonly id: string } | Partial<Scope>,
  seq: number,
): Promise<number | undefined> {
  const spans = Object.values(
    await read<UnknownSpan>(
      log,
      unknownRowsFact(projection, "id" in rows ? [rows.id] : placeOf(rows)),
    ),
  );
  const covering = spans.filter(({ from, until }) => from <= seq && seq < until);
  return covering.length > 0 ? Math.max(...covering.map(({ until }) => until)) : undefined;
}
