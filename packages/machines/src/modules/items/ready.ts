// Ready items are those recorded as ready, lane by lane, merged with those that time has made
// ready since, which are the due part of a wake-time index.

import type { Scope } from "@foldwork/events";
import { field, sameJson } from "@foldwork/events";
import type { Lane, Selection } from "@foldwork/projections";
import {
  comparePositions,
  entryPosition,
  type Hit,
  type Item,
  isReady,
  items,
  laneNames,
  laneOf,
  lanePrefix,
  merge,
  plainLane,
  type Reach,
  type ReachOptions,
  type Rows,
  reachOf,
  readyFrom,
  readyOrder,
  scanRealms,
  tupleEnd,
  wakeAt,
  where,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import type { ReadyScanOptions } from "../../kernel/define-queue.ts";
import { dueRows, first, noteChange } from "../../kernel/due.ts";
import { inForce, limitsOn, restraintsOn } from "../limits/restraints.ts";
import type { Waiting, Wanted } from "./lane-order.ts";
import { acrossLanes, isWanted, laneId, liftedLanes, openLanes, plainLanes } from "./lane-order.ts";
import type { Candidate } from "./ranges.ts";
import { descendants, Found, fromSmallest, isUnder } from "./ranges.ts";

/** Narrows what `ready` lists and `claimNext` takes. */
export interface ReadyFilter extends ReachOptions {
  /** Only items that have all of these. */
  readonly labels?: readonly string[];
  /** Only descendants of this item, at any depth. */
  readonly under?: string;
  /** What the claimer can do. An item that `requires` any other skill is left out. */
  readonly skills?: readonly string[];
  /** Who claims. The items assigned to it come first, and those assigned to others are left out. */
  readonly owner?: string;
}

/** Narrows and orders what a claim takes. */
export interface ClaimFilter extends ReadyFilter {
  /** Groups and scopes take turns within a priority. */
  readonly fair?: boolean;
}

export interface Search extends ClaimFilter {
  /** With this, a search finds those jobs and nothing else. Without, it finds no job. */
  readonly jobs?: readonly string[];
  /** Asked about each item that a binding points at. */
  allowsBound?(rows: Rows, item: Item): Promise<boolean>;
}

export const claimer = field.id.optional().describe("who would claim; its own items come first");

export const readyFilter = z.strictObject({
  ...field.reach,
  labels: field.labels.optional().describe("only those with all these labels"),
  under: field.id.optional().describe("only descendants of this item"),
  skills: field.labels.optional().describe("what the claimer can do"),
});

export const claimFilter = readyFilter.extend({
  fair: z.boolean().optional().describe("let groups and scopes take turns"),
});

type Paging = ReadyScanOptions & { readonly after?: string };

/** Up to so many due items are sorted. With more, it is quicker to read the sleeping ones in order. */
const fewDue = 200;
/** So many items of each lane are read at first, since other lanes may give the rest. */
const firstInLane = 4;

/** Begins the position of an item that is assigned to the claimer. No encoded tuple does. */
const ownMark = "*";

export async function* readyItems(
  rows: Rows,
  filter: Search,
  reading: Paging = {},
): AsyncGenerator<Hit<Item>, void> {
  const reach = reachOf(rows, filter);
  if (filter.under !== undefined && reach === "namespace") {
    found(await rows.get(items, filter.under), "item", filter.under);
  }
  const { after } = reading;
  const isAmongOwn = after === undefined || after.startsWith(ownMark);
  if (isAmongOwn && (await hasOwn(rows, filter, reach))) {
    const from = { ...reading, after: after?.slice(ownMark.length) };
    for await (const hit of new ReadySearch(rows, filter, from, reach, filter.owner).hits())
      yield { ...hit, position: ownMark + hit.position };
  }
  const rest = isAmongOwn ? { ...reading, after: undefined } : reading;
  yield* new ReadySearch(rows, filter, rest, reach).hits();
}

export async function countReady(
  rows: Rows,
  filter: Pick<ReadyFilter, keyof ReachOptions | "skills" | "owner">,
): Promise<number> {
  const reach = reachOf(rows, filter);
  const count = (assignedTo?: string): Promise<number> =>
    new ReadySearch(rows, filter, {}, reach, assignedTo).count();
  return (await count()) + (filter.owner === undefined ? 0 : await count(filter.owner));
}

/** One read spares most claims the search of lanes that they do not have. */
async function hasOwn(rows: Rows, { owner }: Search, reach: Reach): Promise<boolean> {
  if (owner === undefined) return false;
  const own = { index: "assigned", equals: [owner], reach, expected: 1, faults: [] };
  return (await first(rows.scan(items, own))) !== undefined;
}

export function hasLabels(item: Item, labels: readonly string[]): boolean {
  return labels.every((label) => item.labels.includes(label));
}

/** One search for the ready items that pass a filter. */
class ReadySearch {
  readonly #rows: Rows;
  readonly #filter: Search;
  readonly #reading: Paging;
  readonly #reach: Reach;
  readonly #wanted: Wanted;
  readonly #outside = new Set<string>();
  /** By lane, whether a limit held it when the log ended at `head`. */
  readonly #verdicts = new Map<string, { head: number; held: boolean }>();

  constructor(rows: Rows, filter: Search, reading: Paging, reach: Reach, assignedTo?: string) {
    this.#rows = rows;
    this.#filter = filter;
    this.#reading = reading;
    this.#reach = reach;
    const { skills = [], fair = false } = filter;
    const jobs = filter.jobs ? laneNames(filter.jobs) : [null];
    this.#wanted = { jobs, skills, assignedTo, fair, reach, faults: reading.faults };
  }

  hits(): AsyncIterable<Hit<Item>> {
    if (this.#reading.complete) return this.#recorded();
    const hits = merge([this.#recorded(), this.#unrecorded()]);
    // A hit may have waited in the merge while other claims filled its limit.
    return this.#reading.claiming ? where(hits, ({ row }) => this.#mayTake(row)) : hits;
  }

  /** Those for which `item.ready` has been recorded. */
  #recorded(): AsyncGenerator<Hit<Item>, void> {
    const order = { fair: this.#wanted.fair, head: this.#rows.source.head };
    return acrossLanes(
      this.#lanes(),
      order,
      (source) => this.#inLane(source),
      ({ scope, lane }) => this.#isHeld(scope, lane),
    );
  }

  /** Those on record, plus those that time has made ready since, less those that it holds again. */
  async count(): Promise<number> {
    const [rows, reach] = [this.#rows, this.#reach];
    await noteNextWake(rows, reach);
    let count = this.#takesPlain ? await rows.count(items, { index: "ready", reach }) : 0;
    const seen = new Set<string>();
    for await (const { scope, lane } of this.#lanes()) {
      const isNew = seen.size < seen.add(laneId(scope, lane)).size;
      if (lane === plainLane || !isNew || (await this.#isHeld(scope, lane))) continue;
      count += await rows.within(scope).count(items, { index: "lane", equals: lanePrefix(lane) });
    }
    for await (const look of this.#looks(dueRows(rows, items, reach))) if (look) count++;
    for await (const { row } of rows.scan(items, { index: "readyFrom", gt: rows.now, reach })) {
      if (await this.#mayTake(row)) count--;
    }
    return count;
  }

  get #takesPlain(): boolean {
    return isWanted(this.#wanted, plainLane);
  }

  #lanes(): AsyncGenerator<Waiting, void> {
    const [rows, wanted] = [this.#rows, this.#wanted];
    const sources = wanted.jobs.map((job) => this.#lanesOf(job));
    if (this.#takesPlain) sources.push(plainLanes(rows, wanted));
    if (!this.#reading.complete) sources.push(liftedLanes(rows, wanted));
    return merge(sources);
  }

  /** A limit on the whole job holds all its lanes in a namespace, however many they are. */
  async *#lanesOf(job: string | null): AsyncGenerator<Waiting, void> {
    for await (const source of openLanes(this.#rows, this.#wanted, job)) {
      const whole = { ...plainLane, job };
      if (job !== null && this.#reach === "namespace" && (await this.#isHeld(source.scope, whole)))
        return;
      yield source;
    }
  }

  #inLane({ scope, lane }: Waiting): AsyncGenerator<Hit<Item>, void> {
    const { labels: [label, ...more] = [], under } = this.#filter;
    const { after, expected, faults } = this.#reading;
    const isPlain = lane === plainLane;
    const rows = this.#rows.within(scope);
    const reach = isPlain && !this.#wanted.fair ? this.#reach : "namespace";
    // A cursor ends with a scope, which the entries of one namespace do not.
    const from = reach === this.#reach ? after : after?.slice(0, after.indexOf(tupleEnd));
    const range = (label?: string): AsyncGenerator<Candidate, void> => {
      const index = `${isPlain ? "ready" : "lane"}${label === undefined ? "" : "Label"}`;
      const equals = [
        ...(isPlain ? [] : lanePrefix(lane)),
        ...(label === undefined ? [] : [label]),
      ];
      const few = isPlain ? expected : Math.min(expected ?? firstInLane, firstInLane);
      return this.#looks(
        rows.scan(items, { index, equals, reach, after: from, expected: few, faults }),
        true,
      );
    };
    const others = more.map(range);
    if (under !== undefined) others.push(this.#recordedUnder(rows, reach, lane, under));
    const hits = fromSmallest(rows, range(label), others, after);
    return from === after
      ? hits
      : where(hits, ({ position }) => comparePositions(position, after ?? "") > 0);
  }

  async #isHeld(scope: Scope, lane: Lane): Promise<boolean> {
    if (lane === plainLane) return false;
    const rows = this.#rows.within(scope);
    const { head } = rows.source;
    const id = laneId(scope, lane);
    const known = this.#verdicts.get(id);
    if (known?.head === head) return known.held;
    const restraints = await restraintsOn(rows, lane, await limitsOn(rows, lane));
    // A lease that has run out can still be renewed, so a claim waits until its expiry is recorded.
    const held = (this.#reading.claiming ? restraints : inForce(rows, restraints)).length > 0;
    this.#verdicts.set(id, { head, held });
    return held;
  }

  async #mayTake(item: Item): Promise<boolean> {
    const lane = laneOf(item);
    return isWanted(this.#wanted, lane) && !(await this.#isHeld(item, lane));
  }

  /** Those that time has made ready since. */
  async *#unrecorded(): AsyncGenerator<Hit<Item>, void> {
    const rows = this.#rows;
    const { after, faults } = this.#reading;
    await noteNextWake(rows, this.#reach);
    const few = new Found();
    let count = 0;
    for await (const look of this.#looks(dueRows(rows, items, this.#reach, faults))) {
      if (++count > fewDue) return yield* merge([this.#awakened(), this.#expired()]);
      few.add(look);
    }
    yield* few.inOrder(rows, after);
  }

  #awakened(): AsyncGenerator<Hit<Item>, void> {
    const due = dueRows(this.#rows, items, this.#reach, this.#reading.faults);
    const unleased = this.#looks(where(due, ({ row }) => !row.lease));
    const sleeping = this.#looks(this.#scan({ index: "sleeping" }));
    return fromSmallest(this.#rows, sleeping, [unleased], this.#reading.after);
  }

  async *#expired(): AsyncGenerator<Hit<Item>, void> {
    const { after, faults } = this.#reading;
    const held = { index: "status", equals: ["in_progress"], reach: this.#reach, faults };
    const all = new Found();
    for await (const look of this.#looks(scanRealms(this.#rows, items, held))) all.add(look);
    yield* all.inOrder(this.#rows, after);
  }

  async *#recordedUnder(
    rows: Rows,
    reach: Reach,
    lane: Lane,
    ancestor: string,
  ): AsyncGenerator<Candidate, void> {
    for await (const row of descendants(rows, ancestor, reach, this.#reading.faults)) {
      const wanted =
        row?.readySince &&
        sameJson(laneOf(row), lane) &&
        this.#passes(row) &&
        (row.bindings === 0 || (await this.#allowsBound(row)));
      yield wanted ? this.#placed(row, JSON.stringify(row).length) : undefined;
    }
  }

  #scan(selection: Selection): AsyncIterable<Hit<Item>> {
    return this.#rows.scan(items, { ...selection, ...this.#reading, reach: this.#reach });
  }

  async *#looks(
    hits: AsyncIterable<Hit<Item>>,
    inOpenLane = false,
  ): AsyncGenerator<Candidate, void> {
    const { under } = this.#filter;
    for await (const { row, bytes } of hits) {
      const wanted =
        this.#passes(row) &&
        (row.bindings === 0 || (await this.#allowsBound(row))) &&
        (inOpenLane || (await this.#mayTake(row))) &&
        (under === undefined || (await isUnder(this.#rows.within(row), row, under, this.#outside)));
      yield wanted ? this.#placed(row, bytes) : undefined;
    }
  }

  async #allowsBound(item: Item): Promise<boolean> {
    return (await this.#filter.allowsBound?.(this.#rows.within(item), item)) ?? true;
  }

  #passes(item: Item): boolean {
    if (!hasLabels(item, this.#filter.labels ?? [])) return false;
    // One that was recorded as ready is held again by a clock that steps back.
    noteChange(this.#rows, readyFrom(item));
    return isReady(item, this.#rows.now);
  }

  #placed(row: Item, bytes: number): Hit<Item> {
    const { id: key, realm, namespace } = row;
    const position = entryPosition(readyOrder(row), key, row, this.#reach);
    return { position, key, row, realm, namespace, bytes };
  }
}

async function noteNextWake(rows: Rows, reach: Reach): Promise<void> {
  if (!rows.source.changesAt) return;
  const coming = rows.scan(items, { index: "wake", gt: rows.now, reach, expected: 1, faults: [] });
  const next = await first(coming);
  noteChange(rows, next && wakeAt(next.row));
}
