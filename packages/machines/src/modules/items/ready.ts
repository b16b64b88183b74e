// This file finds and counts the items that can be claimed. An item becomes ready either through a
// write, which records `item.ready`, or through time alone, when a delay or a lease expires. A
// search merges the two kinds: the recorded items, which it reads lane by lane (see
// `lane-order.ts`), and the unrecorded ones, which are the due entries of the `wake` index. A
// search never writes. It checks every item against the current time, so a clock that moves
// backwards cannot release an item early, and it skips every lane that a limit holds. Items
// assigned to the claimer come first. After that the order is priority, creation time and id,
// except that with `fair` the groups and scopes take turns within a priority.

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
import type { LaneFilter, PendingLane } from "./lane-order.ts";
import {
  acrossLanes,
  isWanted,
  laneId,
  liftedLanes,
  openJobs,
  openLanes,
  plainLanes,
} from "./lane-order.ts";
import type { Candidate } from "./ranges.ts";
import { descendants, fromSmallest, HitSorter, isUnder } from "./ranges.ts";

/** Narrows what `ready` lists and `claimNext` takes. */
export interface ReadyFilter extends ReachOptions {
  /** Only items that have all of these labels. */
  readonly labels?: readonly string[];
  /** Only descendants of this item, at any depth. */
  readonly under?: string;
  /** The claimer's skills. An item that `requires` any other skill is left out. */
  readonly skills?: readonly string[];
  /**
   * The claimer. Items assigned to this owner come first, and items assigned to others are left
   * out.
   */
  readonly owner?: string;
}

/** Narrows and orders what a claim takes. */
export interface ClaimFilter extends ReadyFilter {
  /** Groups and scopes take turns within a priority. */
  readonly fair?: boolean;
}

export interface Search extends ClaimFilter {
  /** Find only jobs with these names. If absent, find only items that are not jobs. */
  readonly jobs?: readonly string[];
  /** Called for each item that has an attention binding. Return false to skip the item. */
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

/**
 * The maximum number of due items to sort in memory. With more, it is faster to read the `sleeping`
 * index, which is already in ready order.
 */
const maxSortedDue = 200;
/** The size of the first read from each lane. It is small, since other lanes may fill the page. */
const firstLanePage = 4;

/**
 * The prefix of the cursor position of an item that is assigned to the claimer. No encoded tuple
 * begins with this character.
 */
const assignedPrefix = "*";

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
  const isAmongAssigned = after === undefined || after.startsWith(assignedPrefix);
  if (isAmongAssigned && (await hasAssigned(rows, filter, reach))) {
    const from = { ...reading, after: after?.slice(assignedPrefix.length) };
    for await (const hit of new ReadySearch(rows, filter, from, reach, filter.owner).hits())
      yield { ...hit, position: assignedPrefix + hit.position };
  }
  const rest = isAmongAssigned ? { ...reading, after: undefined } : reading;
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

/**
 * Whether any open or claimed item is assigned to the claimer. This one read lets most claims skip
 * the search of assigned lanes.
 */
async function hasAssigned(rows: Rows, { owner }: Search, reach: Reach): Promise<boolean> {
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
  readonly #wanted: LaneFilter;
  /** The items known not to be descendants of `filter.under`. See `isUnder`. */
  readonly #outside = new Set<string>();
  /** Caches, by lane, whether a limit holds the lane. Valid while the log still ends at `head`. */
  readonly #heldCache = new Map<string, { head: number; held: boolean }>();

  constructor(rows: Rows, filter: Search, reading: Paging, reach: Reach, assignedTo?: string) {
    this.#rows = rows;
    this.#filter = filter;
    this.#reading = reading;
    this.#reach = reach;
    const { skills = [], fair = false } = filter;
    const jobs = filter.jobs ? laneNamesOf(filter.jobs) : noJob;
    this.#wanted = { jobs, skills, assignedTo, fair, reach, faults: reading.faults };
  }

  hits(): AsyncIterable<Hit<Item>> {
    if (this.#reading.complete) return this.#recorded();
    const hits = merge([this.#recorded(), this.#unrecorded()]);
    // While a hit was buffered in the merge, earlier claims of the batch may have filled its limit.
    return this.#reading.claiming ? where(hits, ({ row }) => this.#mayTake(row)) : hits;
  }

  /** Yields the items for which `item.ready` has been recorded. */
  #recorded(): AsyncGenerator<Hit<Item>, void> {
    const order = { fair: this.#wanted.fair, head: this.#rows.source.head };
    return acrossLanes(
      this.#lanes(),
      order,
      (source) => this.#inLane(source),
      ({ scope, lane }) => this.#isHeld(scope, lane),
    );
  }

  /**
   * Counts the items recorded as ready, plus the items that time alone has made ready, minus the
   * recorded items that are held again because the clock moved backwards.
   */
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
    for await (const candidate of this.#candidates(dueRows(rows, items, reach)))
      if (candidate) count++;
    for await (const { row } of rows.scan(items, { index: "readyFrom", gt: rows.now, reach })) {
      if (await this.#mayTake(row)) count--;
    }
    return count;
  }

  get #takesPlain(): boolean {
    return isWanted(this.#wanted, plainLane);
  }

  async *#lanes(): AsyncGenerator<PendingLane, void> {
    const [rows, wanted] = [this.#rows, this.#wanted];
    const sources = (await openJobs(rows, wanted)).map((job) => this.#lanesOf(job));
    if (this.#takesPlain) sources.push(plainLanes(rows, wanted));
    if (!this.#reading.complete) sources.push(liftedLanes(rows, wanted));
    yield* merge(sources);
  }

  /**
   * Yields a job's open lanes. A search of one namespace stops early if a limit holds the whole
   * job, since that limit holds every one of the job's lanes.
   */
  async *#lanesOf(job: string | null): AsyncGenerator<PendingLane, void> {
    for await (const source of openLanes(this.#rows, this.#wanted, job)) {
      const whole = { ...plainLane, job };
      if (job !== null && this.#reach === "namespace" && (await this.#isHeld(source.scope, whole)))
        return;
      yield source;
    }
  }

  #inLane({ scope, lane }: PendingLane): AsyncGenerator<Hit<Item>, void> {
    const { labels: [label, ...more] = [], under } = this.#filter;
    const { after, expected, faults } = this.#reading;
    const isPlain = lane === plainLane;
    const rows = this.#rows.within(scope);
    const reach = isPlain && !this.#wanted.fair ? this.#reach : "namespace";
    // A cursor across namespaces ends with a scope. One namespace's index entries have none, so the
    // scope is stripped for the scan, and the hits are compared with the full cursor below.
    const from = reach === this.#reach ? after : after?.slice(0, after.indexOf(tupleEnd));
    const range = (label?: string): AsyncGenerator<Candidate, void> => {
      const index = `${isPlain ? "ready" : "lane"}${label === undefined ? "" : "Label"}`;
      const equals = [
        ...(isPlain ? [] : lanePrefix(lane)),
        ...(label === undefined ? [] : [label]),
      ];
      const few = isPlain ? expected : Math.min(expected ?? firstLanePage, firstLanePage);
      return this.#candidates(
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
    const known = this.#heldCache.get(id);
    if (known?.head === head) return known.held;
    const restraints = await restraintsOn(rows, lane, await limitsOn(rows, lane));
    // An expired lease can still be renewed, so a claim counts it until its expiry is recorded.
    const held = (this.#reading.claiming ? restraints : inForce(rows, restraints)).length > 0;
    this.#heldCache.set(id, { head, held });
    return held;
  }

  async #mayTake(item: Item): Promise<boolean> {
    const lane = laneOf(item);
    return isWanted(this.#wanted, lane) && !(await this.#isHeld(item, lane));
  }

  /**
   * Yields the items that time alone has made ready, for which `item.ready` is not yet recorded.
   */
  async *#unrecorded(): AsyncGenerator<Hit<Item>, void> {
    const rows = this.#rows;
    const { after, faults } = this.#reading;
    await noteNextWake(rows, this.#reach);
    const few = new HitSorter();
    let count = 0;
    for await (const candidate of this.#candidates(dueRows(rows, items, this.#reach, faults))) {
      if (++count > maxSortedDue) return yield* merge([this.#awakened(), this.#expired()]);
      few.add(candidate);
    }
    yield* few.inOrder(rows, after);
  }

  /** Yields the items without a lease whose delay has ended, in ready order. */
  #awakened(): AsyncGenerator<Hit<Item>, void> {
    const due = dueRows(this.#rows, items, this.#reach, this.#reading.faults);
    const unleased = this.#candidates(where(due, ({ row }) => !row.lease));
    const sleeping = this.#candidates(this.#scan({ index: "sleeping" }));
    return fromSmallest(this.#rows, sleeping, [unleased], this.#reading.after);
  }

  /** Yields the items that are ready because their lease has expired, in ready order. */
  async *#expired(): AsyncGenerator<Hit<Item>, void> {
    const { after, faults } = this.#reading;
    const held = { index: "status", equals: ["in_progress"], reach: this.#reach, faults };
    const all = new HitSorter();
    for await (const candidate of this.#candidates(scanRealms(this.#rows, items, held)))
      all.add(candidate);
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

  /**
   * Yields a hit for each row that passes the filter, and `undefined` for each row that does not.
   * `inOpenLane` skips the lane check, for a caller that has already made it.
   */
  async *#candidates(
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
    // An item recorded as ready is held again if the clock moves backwards.
    noteChange(this.#rows, readyFrom(item));
    return isReady(item, this.#rows.now);
  }

  #placed(row: Item, bytes: number): Hit<Item> {
    const { id: key, realm, namespace } = row;
    const position = entryPosition(readyOrder(row), key, row, this.#reach);
    return { position, key, row, realm, namespace, bytes };
  }
}

/** Tells a live query or a worker when time alone will next make an item due. */
async function noteNextWake(rows: Rows, reach: Reach): Promise<void> {
  if (!rows.source.changesAt) return;
  const coming = rows.scan(items, { index: "wake", gt: rows.now, reach, expected: 1, faults: [] });
  const next = await first(coming);
  noteChange(rows, next && wakeAt(next.row));
}

const noJob: ReadonlySet<null> = new Set([null]);

/** A worker claims with the same list every time. */
const namesByList = new WeakMap<readonly string[], ReadonlySet<string>>();

function laneNamesOf(jobs: readonly string[]): ReadonlySet<string> {
  const names = namesByList.get(jobs) ?? new Set(laneNames(jobs));
  namesByList.set(jobs, names);
  return names;
}
