// This file finds the lanes that a claim may take from, and merges their items into one order. A
// lane is the set of ready items with the same job, group, required skills and assignee, so the
// same claims and limits apply to all of them. The `lanes` projection stores each lane's head (its
// first item). Pending lanes must arrive sorted by `position`, and no item of a lane sorts before
// that position. The merge can therefore delay reading a lane until its head could be next, and the
// items of later lanes and of lanes that a limit holds are never read. Each lane is read at most
// once, and its limits are checked again before each item is yielded. In fair order, the lanes that
// differ only in their job share one turn.

import type { Frozen, Scope } from "@foldwork/events";
import type { KeyPart, RowFault, Tuple } from "@foldwork/projections";
import {
  assignment,
  collect,
  comparePositions,
  demandsOf,
  encodeTuple,
  entryPosition,
  type Hit,
  type Item,
  items,
  type Lane,
  type LaneHead,
  type Lanes,
  lanePrefix,
  lanes,
  lanesKey,
  lanesWakeAt,
  merge,
  plainLane,
  type Reach,
  type Rows,
  readyOrder,
} from "@foldwork/projections";
import { dueRows, first, hasDue } from "../../kernel/due.ts";

export function laneId({ realm, namespace }: Scope, lane: Lane): string {
  return encodeTuple([realm, namespace, ...lanePrefix(lane)]);
}

/** A pending lane, whose items have not been read. None of them sorts before `position`. */
export interface PendingLane {
  readonly position: string;
  readonly scope: Scope;
  readonly lane: Lane;
  readonly turn: number;
}

/** Which lanes a claim can take from, and in which order. */
export interface LaneFilter {
  /** The job names of the lanes. `null` stands for the items that are not jobs. */
  readonly jobs: readonly (string | null)[];
  readonly skills: readonly string[];
  /** Only the items assigned to this owner. If absent, only unassigned items. */
  readonly assignedTo?: string;
  readonly fair: boolean;
  readonly reach: Reach;
  readonly faults?: RowFault[];
}

export function isWanted(wanted: LaneFilter, lane: Lane): boolean {
  const { assignedTo, skills } = demandsOf(lane);
  return (
    wanted.jobs.includes(lane.job) &&
    assignedTo === wanted.assignedTo &&
    skills.every((skill) => wanted.skills.includes(skill))
  );
}

/** Yields, in order, the wanted lanes of one job that are recorded as not held by a limit. */
export async function* openLanes(
  rows: Rows,
  wanted: LaneFilter,
  job: string | null,
): AsyncGenerator<PendingLane, void> {
  const { skills, assignedTo, fair, reach, faults } = wanted;
  const scan = { index: fair ? "fair" : "oldest", reach, faults, expected: 1 };
  async function* under(...equals: Tuple): AsyncGenerator<PendingLane, void> {
    for await (const hit of rows.scan(lanes, { equals, ...scan })) {
      for (const head of hit.row.heads) if (head.job === job) yield waiting(hit, head, fair);
    }
  }

  const ranges = assignedTo === undefined ? [under(job, null, "")] : [];
  // The index lists each set of required skills under the set's first skill. Each read here skips
  // to the next distinct set.
  for (const skill of assignedTo === undefined ? skills : [assignment(assignedTo)]) {
    for (let gt: KeyPart = ""; ; ) {
      const hit: Hit<Frozen<Lanes>> | undefined = await first(
        rows.scan(lanes, { ...scan, equals: [job, skill], gt }),
      );
      if (!hit) break;
      const lane: Lane = { ...hit.row, job };
      gt = lanesKey(lane)[1];
      if (isWanted(wanted, lane)) ranges.push(under(job, skill, gt));
    }
  }
  yield* ranges.length === 1 && ranges[0] ? ranges[0] : merge(ranges);
}

/** Yields, in order, the wanted lanes that are recorded as held but whose hold may have expired. */
export async function* liftedLanes(
  rows: Rows,
  wanted: LaneFilter,
): AsyncGenerator<PendingLane, void> {
  const { reach, faults, fair } = wanted;
  // Called only for its side effect: it tells a live query or a worker when the first hold expires.
  await hasDue(rows, lanes, lanesWakeAt, { reach, faults });
  const lifted: PendingLane[] = [];
  for await (const hit of dueRows(rows, lanes, reach, faults)) {
    const held = hit.row.heads.filter(({ heldUntil }) => heldUntil !== null);
    lifted.push(...held.map((head) => waiting(hit, head, fair)));
  }
  yield* lifted
    .filter(({ lane }) => isWanted(wanted, lane))
    .sort((a, b) => comparePositions(a.position, b.position));
}

/**
 * Yields the lane of plain items, which have no job, group, skills or assignee. With `fair`, each
 * namespace that has such an item ready has its own plain lane, so that the namespaces take turns.
 */
export async function* plainLanes(
  rows: Rows,
  { fair, reach }: LaneFilter,
): AsyncGenerator<PendingLane, void> {
  const laneIn = async (scope: Scope): Promise<PendingLane> => {
    const turn = fair ? (await rows.within(scope).get(lanes, lanesKey(plainLane)))?.turn : 0;
    return { position: "", scope, lane: plainLane, turn: turn ?? 0 };
  };
  if (!fair || reach === "namespace") return yield await laneIn(rows.scope);
  const ready = { index: "ready", reach };
  const few = await collect(rows.scopesIn(items, ready), maxComparedScopes + 1);
  if (few.length <= maxComparedScopes) {
    for (const scope of few) yield await laneIn(scope);
    return;
  }

  // Too many to compare, so they take turns in the order of their names, from the last one served.
  const one = { expected: 1, faults: [] };
  const last = await first(
    rows.scan(lanes, { index: "plainTurn", reach, descending: true, ...one }),
  );
  const best = await first(rows.scan(items, { ...ready, ...one }));
  const rank = best ? readyOrder(best.row)[0] : 0;
  const seen = new Set<string>();
  let turn = -1;
  for (const after of last ? [last, undefined] : [undefined]) {
    for await (const scope of rows.scopesIn(items, ready, after)) {
      if (seen.size === seen.add(laneId(scope, plainLane)).size) return;
      // `acrossLanes` opens lanes only as it needs them if their turns rise.
      turn = Math.max(turn + 2 ** -16, (await laneIn(scope)).turn);
      yield { position: encodeTuple([rank, turn]), scope, lane: plainLane, turn };
    }
  }
}

function waiting(
  { row, realm, namespace }: Hit<Frozen<Lanes>>,
  { job, rank, createdAt, id }: LaneHead,
  fair: boolean,
): PendingLane {
  const { group, requires, turn } = row;
  const scope = { realm, namespace };
  const position = fair
    ? encodeTuple([rank, turn])
    : entryPosition([rank, createdAt], id, scope, "namespace");
  return { position, scope, lane: { job, group, requires }, turn };
}

/** A lane that is being read. */
interface LaneCursor {
  readonly source: PendingLane;
  readonly rest: AsyncIterator<Hit<Item>, void>;
  /** The lane's next item. */
  readonly hit: Hit<Item>;
  /** The sort key of `hit` in the merged order. */
  readonly place: string;
}

/**
 * Merges the lanes' items into one order. With `fair`, a lane that yields an item moves behind the
 * other lanes of that priority. `isHeld` is called just before each item is yielded, since claiming
 * the previous item may have filled a limit.
 */
export async function* acrossLanes(
  waiting: AsyncIterator<PendingLane, void>,
  { fair, head }: { fair: boolean; head: number },
  open: (lane: PendingLane) => AsyncIterator<Hit<Item>, void>,
  isHeld: (lane: PendingLane) => Promise<boolean>,
): AsyncGenerator<Hit<Item>, void> {
  /** The lanes being read, in descending order, so the last one has the next item. */
  const opened: LaneCursor[] = [];
  const seen = new Set<string>();
  const turns = new Map<string, number>();
  const within = ({ scope }: PendingLane, parts: Tuple): string =>
    encodeTuple([scope.realm, scope.namespace, ...parts]);
  const sharing = (source: PendingLane): string => within(source, lanesKey(source.lane));
  const placeOf = (source: PendingLane, { row, position }: Hit<Item>): string =>
    fair
      ? encodeTuple([readyOrder(row)[0], turns.get(sharing(source)) ?? source.turn]) + position
      : position;

  function insert(source: PendingLane, rest: LaneCursor["rest"], hit: Hit<Item>): void {
    const place = placeOf(source, hit);
    const at = opened.findLastIndex((other) => comparePositions(other.place, place) > 0) + 1;
    opened.splice(at, 0, { source, rest, hit, place });
  }

  async function advance(source: PendingLane, rest: LaneCursor["rest"]): Promise<void> {
    const { done, value } = await rest.next();
    if (!done) insert(source, rest, value);
  }

  let lastTurn = head;
  for (let next = await waiting.next(); !next.done || opened.length > 0; ) {
    const best = opened.at(-1);
    if (!next.done && (!best || comparePositions(next.value.position, best.place) <= 0)) {
      const source = next.value;
      const isNew = seen.size < seen.add(within(source, lanePrefix(source.lane))).size;
      if (isNew && !(await isHeld(source))) await advance(source, open(source));
      next = await waiting.next();
    } else if (best) {
      const { source, rest, hit, place } = best;
      opened.pop();
      // If a lane that shares this lane's turn has yielded since, the sort key is stale: reinsert.
      if (place !== placeOf(source, hit)) insert(source, rest, hit);
      else if (!(await isHeld(source))) {
        yield hit;
        if (fair) turns.set(sharing(source), ++lastTurn);
        await advance(source, rest);
      }
    }
  }
}

/** Among this many namespaces with plain items, the one that was served longest ago is next. */
const maxComparedScopes = 16;
