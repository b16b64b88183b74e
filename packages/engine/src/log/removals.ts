// What compaction and erasure have removed, in summary, so that only the cursors and the reads of the
// past that it affects are refused. The summary is kept in facts, whose names are digests of scopes.

import type { Scope } from "@foldwork/events";
import { forgettingStream, isBuiltInType, storeScope } from "@foldwork/events";
import { first } from "@foldwork/machines";
import { digest } from "@foldwork/projections";
import type { EventFilter, Log, StoredEvent, StubbedLog, Transaction } from "../store/port.ts";
import { matcher } from "./filter.ts";
import type { Forgotten } from "./forgotten.ts";
import { erasedThrough } from "./forgotten.ts";
import type { Stretch } from "./read.ts";
import { readEach } from "./read.ts";

export const removedPrefix = "removed:";

/** By the kind of stream and the type of event, the highest `seq` that was removed. */
type Horizons = Record<string, number>;

/** The stream of each of these is one thing, which is removed whole. */
const wholeKinds = new Set(["item", "imports", "run", "task", "request", "attention"]);
/** Stands for any kind of stream. */
const anyKind = "*";

const kindOf = (stream: string): string => stream.split("/", 1)[0] ?? "";

/** The store, a realm, a namespace or a stream, each named by the parts that lead to it. */
type Place = readonly string[];

function placeOf({ realm, namespace }: Partial<Scope>): Place {
  return [realm, namespace].filter((part) => part !== undefined);
}

const placesAround = ({ realm, namespace }: Scope): Place[] => [[], [realm], [realm, namespace]];

async function read<Value>(log: StubbedLog, name: string): Promise<Record<string, Value>> {
  return JSON.parse((await log.fact(name)) ?? "{}");
}

const horizonsFact = (place: Place): string => `${removedPrefix}events:${digest(place)}`;

/** `isPartial` names the events that leave the rest of a whole thing's stream behind. An erasure keeps nothing of streams' names. */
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

/** The highest `seq` of a removed event that a reader with this filter, at this cursor, would have been given. */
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
    Object.entries(await read<number>(log, horizonsFact(place))).reduce((most, [key, seq]) => {
      const [kind = "", type = ""] = key.split(" ");
      return (kinds?.includes(kind) ?? true) &&
        isWanted({ realm: "", namespace: "", stream: "", type })
        ? Math.max(most, seq)
        : most;
    }, 0);
  const place = placeOf(filter);
  const horizons = [await unrecordedHorizon(log, forgotten, filter.realm)];
  if (filter.withForgetting)
    horizons.push(await highest([...placeOf(storeScope), forgettingStream]));
  if (stream === undefined) return Math.max(...horizons, await highest(place));
  const kind = kindOf(stream);
  if (place.length < 2) return Math.max(...horizons, await highest(place, [anyKind, kind]));
  // A thing that still has an event from before the cursor has not been removed since.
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

async function* builtInEvents(log: Log, stretch: Stretch): AsyncGenerator<StoredEvent, void> {
  for await (const event of readEach(log, { ...stretch, limit: 8 }))
    if (isBuiltInType(event.type)) yield event;
}

/** Format 2 recorded only how far it had removed, so up to there any event may be gone. */
async function unrecordedHorizon(
  log: StubbedLog,
  forgotten: Forgotten,
  realm: string | undefined,
): Promise<number> {
  const unrecorded = forgotten.unrecorded ?? forgotten;
  if (unrecorded.erasedThrough === 0) return unrecorded.compactedThrough;
  const erased = await erasedThrough(log, forgotten, realm);
  return Math.max(unrecorded.compactedThrough, Math.min(erased, unrecorded.erasedThrough));
}

/** The points of the past from `from` to just before `until`, at which a row that outlived its events cannot be folded. */
export interface BlindSpan {
  readonly from: number;
  readonly until: number;
}

export interface BlindRow extends Scope, BlindSpan {
  readonly projection: string;
  /** Its id, or what tells it from the others of its namespace. */
  readonly id: string;
  /** Set for a lane, which a later removal may show to have been empty, and so known, from some point on. */
  readonly isRevised?: boolean;
}

const blindFact = (projection: string, place: Place): string =>
  `${removedPrefix}rows:${digest([projection, ...place])}`;

const joined = (one: BlindSpan | undefined, other: BlindSpan): BlindSpan => ({
  from: Math.min(one?.from ?? other.from, other.from),
  until: Math.max(one?.until ?? 0, other.until),
});

/** The key of the span that covers all rows but the lanes that were left with a head. */
const settled = "";

/** A lane that is blind until `restatedAt` has a span of its own, which a later note of that lane replaces. */
export async function noteBlindRows(
  transaction: Transaction,
  rows: readonly BlindRow[],
  restatedAt: number,
): Promise<void> {
  const changes = new Map<string, Record<string, BlindSpan>>();
  for (const row of rows) {
    const places = [...placesAround(row), ...(row.isRevised ? [] : [[row.id]])];
    for (const name of places.map((place) => blindFact(row.projection, place))) {
      const spans = changes.get(name) ?? (await read<BlindSpan>(transaction, name));
      changes.set(name, spans);
      const own = digest([row.id]);
      const from = Math.min(row.from, spans[own]?.from ?? row.from);
      delete spans[own];
      const key = row.isRevised && row.until === restatedAt ? own : settled;
      spans[key] = joined(spans[key], { from, until: row.until });
    }
  }
  for (const [name, spans] of changes) await transaction.setFact(name, JSON.stringify(spans));
}

/** The earliest point after `seq` at which the rows are known again, if they are not known at `seq`. */
export async function knownFrom(
  log: StubbedLog,
  projection: string,
  rows: { readonly id: string } | Partial<Scope>,
  seq: number,
): Promise<number | undefined> {
  const spans = Object.values(
    await read<BlindSpan>(log, blindFact(projection, "id" in rows ? [rows.id] : placeOf(rows))),
  );
  const blinding = spans.filter(({ from, until }) => from <= seq && seq < until);
  return blinding.length > 0 ? Math.max(...blinding.map(({ until }) => until)) : undefined;
}
