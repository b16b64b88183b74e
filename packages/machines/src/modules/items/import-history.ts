// Rebuilds, from the log, the past states of an item and the lines that were imported for it. A
// merge uses them to find the common ancestor: the last state that the store and the file shared.

import {
  EdgeLinked,
  EdgeUnlinked,
  FoldworkError,
  ItemClaimed,
  ItemCreated,
  ItemImported,
  ItemRenewed,
  importStream,
  itemStream,
  type Json,
  type Link,
  type LoggedEvent,
  quote,
} from "@foldwork/events";
import {
  collect,
  definitionOf,
  fold,
  type Item,
  itemSchema,
  items,
  type Rows,
  stepsOf,
} from "@foldwork/projections";
import { linkInput } from "../edges/commands.ts";
import { sourcesOf } from "../edges/order.ts";
import { nameOf } from "./import-differences.ts";
import { type Digests, differing, digestOf, digestsOf, partsOf, replaced } from "./import-parts.ts";

/** An imported line, as an `ItemImported` event records it. */
export type RecordedLine = Omit<Parameters<typeof ItemImported.of>[0], "revision">;

/**
 * A version vector. For each store, it holds the stamp of the last event that a line includes: the
 * event's `seq`, a dot and a short digest. The digest distinguishes the event from one with the
 * same `seq` in a copy of the store.
 */
export type Versions = ReadonlyMap<string, string>;

/** The digests of an item's parts, and the edges that its line would list, keyed by `nameOf`. */
export interface Content {
  readonly digests: Digests;
  readonly edges: ReadonlyMap<string, Link>;
}

/** The item as it was after an event, or a line as an import recorded it. */
interface HistoryPoint extends Content {
  readonly seq: number;
  readonly at: string;
  readonly stamp: string;
}

/** A state that a merge can start from: the item as created, or a line that was imported. */
export interface Base extends HistoryPoint {
  /** The recorded line. Absent in the base that stands for the item's creation. */
  readonly said?: RecordedLine;
  readonly updatedAt: string | null;
  readonly versions: Versions;
  readonly transactionEnd: number;
}

const markOf = ({ seq, at, data }: LoggedEvent): string => digestOf([seq, at, data]).slice(0, 6);
const stampOf = (event: LoggedEvent): string => `${event.seq}.${markOf(event)}`;
/**
 * The key in `Versions` that tracks edits made in the file itself. Its value is the latest
 * `updatedAt`, in milliseconds, of any line that the exporting store had imported.
 */
const fileKey = "file";
const seqIn = (stamp = ""): number => Number.parseInt(stamp, 10) || 0;
const byName = (links: readonly Link[]): Map<string, Link> =>
  new Map(links.map((link) => [nameOf(link), link]));

/**
 * Returns the tolerance for comparing a timestamp. The Beads tracker stores whole seconds, so a
 * time with no milliseconds may be up to a second off.
 */
export function toleranceMs(time: string): number {
  return time.endsWith(".000Z") ? 999 : 0;
}

export async function recordedBases(rows: Rows, id: string): Promise<Base[]> {
  const bases: Base[] = [];
  for await (const event of rows.source.stream(rows.scope, importStream(id), 0)) {
    if (!ItemImported.is(event)) continue;
    const data: RecordedLine & { revision: number } = event.data;
    const { revision, ...said } = data;
    bases.push({
      said,
      digests: new Map(said.parts),
      edges: byName(said.edges.map(([kind, from, to]) => linkInput.parse({ kind, from, to }))),
      updatedAt: said.updatedAt,
      versions: new Map(said.versions),
      transactionEnd: event.transactionEnd,
      seq: event.seq,
      at: event.at,
      stamp: stampOf(event),
    });
  }
  return bases;
}

export class History {
  /** This store's key in the item's `Versions`: a digest of the item's creation event. */
  readonly store: string;
  readonly made: Base;
  /** The item as it was created, followed by each recorded line, oldest first. */
  readonly bases: readonly Base[];
  /** Whether the item was imported with its own `createdAt`. */
  readonly hasOwnCreatedAt: boolean;
  readonly #states: readonly HistoryPoint[];
  readonly #claims: readonly LoggedEvent[];

  private constructor(id: string, events: readonly LoggedEvent[], recorded: readonly Base[]) {
    const [created] = events;
    this.#states = statesOf(id, events);
    const first = this.#states.findLast(({ seq }) => seq <= (created?.transactionEnd ?? 0));
    if (!first || !created || !ItemCreated.is(created))
      throw new FoldworkError("corrupt", `the history of item ${quote(id)} has no beginning`);
    const ordering = [...first.edges.values()].filter(({ kind }) => /^(blocks|parent)$/.test(kind));
    this.store = markOf(created);
    this.hasOwnCreatedAt = created.data.createdAt !== undefined;
    this.made = {
      ...first,
      edges: byName(ordering),
      updatedAt: created.data.updatedAt ?? null,
      versions: new Map(),
      transactionEnd: created.transactionEnd,
    };
    this.bases = [this.made, ...recorded];
    this.#claims = events.filter((event) => ItemClaimed.is(event));
  }

  /** Loads an item's history. `stated` holds the edges of a line that is about to be merged. */
  static async of(rows: Rows, { id }: Item, stated: readonly Link[] = []): Promise<History> {
    const recorded = await recordedBases(rows, id);
    return new History(
      id,
      await eventsOf(rows, id, [
        ...stated,
        ...recorded.flatMap(({ edges }) => [...edges.values()]),
      ]),
      recorded,
    );
  }

  /** Whether the lease with this token was created by an import. */
  isImported(token: number): boolean {
    const claim = this.#claims.find(({ seq }) => seq === token);
    return claim !== undefined && ItemClaimed.is(claim) && claim.data.updatedAt !== undefined;
  }

  /** The item's current state. */
  get latestState(): HistoryPoint {
    return this.#states.at(-1) ?? this.made;
  }

  /** The most recent base. */
  get last(): Base {
    return this.bases.at(-1) ?? this.made;
  }

  /** The last change to the item, or the last import if that is later. */
  get latest(): HistoryPoint {
    return this.latestState.seq > this.last.seq ? this.latestState : this.last;
  }

  /**
   * Returns when the named part last changed in this store. Without a name, returns when any part
   * or edge did.
   */
  changedAt(name?: string): string {
    const isChange = ({ digests }: HistoryPoint, at: number): boolean =>
      name === undefined || digests.get(name) !== this.#states[at - 1]?.digests.get(name);
    return (this.#states.findLast(isChange) ?? this.made).at;
  }

  /** Returns the version vector for a line exported from the current state. */
  versions(): Versions {
    const stamps = this.bases.flatMap(({ versions, updatedAt }): [string, string][] =>
      updatedAt ? [...versions, [fileKey, String(Date.parse(updatedAt))]] : [...versions],
    );
    return new Map(stamps.sort(([, a], [, b]) => seqIn(a) - seqIn(b))).set(
      this.store,
      this.latest.stamp,
    );
  }

  /**
   * Returns the latest base that a line descends from, or `undefined` if the line is older than
   * every base.
   */
  baseFor(versions: Versions, updatedAt: string | null, before = Infinity): Base | undefined {
    const latestMs = updatedAt ? Date.parse(updatedAt) + toleranceMs(updatedAt) : Infinity;
    const comesFrom = (base: Base): boolean => {
      const timeMs = Date.parse(base.updatedAt ?? "") || 0;
      const leads = [...new Set([...versions.keys(), ...base.versions.keys()])].map(
        (store) => seqIn(versions.get(store)) - seqIn(base.versions.get(store)),
      );
      // A base may be an edit made directly in the file, which no store's stamp covers. So a line
      // with newer stamps descends from the base only if its exporter had imported that edit.
      const wasSeen =
        base === this.made ||
        leads.every((lead) => lead === 0) ||
        timeMs <= seqIn(versions.get(fileKey)) + 999;
      return timeMs <= latestMs && leads.every((lead) => lead >= 0) && wasSeen;
    };
    return this.bases.findLast((base) => base.seq <= before && comesFrom(base));
  }

  /** Returns the state that this store exported, if the line's `versions` name such an export. */
  exportFor(versions: Versions): HistoryPoint | undefined {
    const stamp = versions.get(this.store);
    const moment = [...this.#states, ...this.bases].find((one) => one.stamp === stamp);
    const state = moment && this.#states.findLast(({ seq }) => seq <= moment.seq);
    if (!moment || !state) return undefined;
    const { conflicts = [] } = this.bases.findLast(({ seq }) => seq <= moment.seq)?.said ?? {};
    const theirs = conflicts.map(
      ({ name, file }) => [name, file === undefined ? undefined : digestOf(file)] as const,
    );
    return { ...moment, edges: state.edges, digests: replaced(state.digests, theirs) };
  }

  /**
   * Returns the common ancestor for a merge: the line's base, plus the changes that reached the
   * line through a later export from this store.
   */
  ancestor(base: Base, exported: HistoryPoint | undefined): Content {
    if (!exported || exported.seq <= seqIn(base.versions.get(this.store))) return base;
    if (exported.seq >= base.seq) return exported;
    // The export and the base are concurrent, and the line includes the changes of both.
    const shared = this.baseFor(base.versions, base.updatedAt, exported.seq) ?? this.made;
    const edges = new Set([...shared.edges.keys(), ...exported.edges.keys()]);
    const relinked = [...edges].filter((one) => shared.edges.has(one) !== exported.edges.has(one));
    return {
      digests: replaced(
        base.digests,
        differing(shared.digests, exported.digests).map((one) => [one, exported.digests.get(one)]),
      ),
      edges: replaced(
        base.edges,
        relinked.map((one) => [one, exported.edges.get(one)]),
      ),
    };
  }
}

/**
 * Returns the events that affect an item's line, in order. A `supersedes` edge is listed on the
 * superseded item's line but stored in its successor's stream, so those streams are read too.
 */
async function eventsOf(rows: Rows, id: string, said: readonly Link[]): Promise<LoggedEvent[]> {
  const successors = new Set([
    ...(await collect(sourcesOf(rows, id, "supersedes"))),
    ...said.filter(({ kind, to }) => kind === "supersedes" && to === id).map(({ from }) => from),
  ]);
  const events: LoggedEvent[] = [];
  for (const one of new Set([id, ...successors])) {
    for await (const event of rows.source.stream(rows.scope, itemStream(one), 0)) {
      const isEdge = EdgeLinked.is(event) || EdgeUnlinked.is(event);
      const lineId = isEdge && event.data.kind === "supersedes" ? event.data.to : one;
      if (lineId === id && !ItemRenewed.is(event)) events.push(event);
    }
  }
  return events.sort((a, b) => a.seq - b.seq);
}

/** Replays an item's events, and returns its state after each change to a part or an edge. */
function statesOf(id: string, events: readonly LoggedEvent[]): HistoryPoint[] {
  const definition = definitionOf(items);
  const states: HistoryPoint[] = [];
  let row: Json | undefined;
  for (const event of events) {
    let { digests, edges }: Content = states.at(-1) ?? { digests: new Map(), edges: new Map() };
    if (EdgeLinked.is(event) || EdgeUnlinked.is(event)) {
      const link = EdgeLinked.is(event) ? event.data : undefined;
      edges = replaced(edges, [[nameOf(event.data), link]]);
    } else {
      for (const step of stepsOf(definition, event))
        if (step.key === id) row = fold(definition, step, row).row;
      const before = digests;
      digests = digestsOf(partsOf(itemSchema.parse(row)));
      if (differing(before, digests).length === 0) continue;
    }
    states.push({ digests, edges, seq: event.seq, at: event.at, stamp: stampOf(event) });
  }
  return states;
}
