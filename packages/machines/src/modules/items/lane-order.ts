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
  countWhile,
  demandsOf,
  encodePart,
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
  /** Where the lane's first item sorts. The plain lane has no recorded head. */
  readonly head?: { readonly rank: number; readonly position: string };
}

/** Which lanes a claim can take from, and in which order. */
export interface LaneFilter {
  /** The job names of the lanes. `null` stands for the items that are not jobs. */
  readonly jobs: ReadonlySet<string | null>;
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
    wanted.jobs.has(lane.job) &&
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
  const head = { rank, position: entryPosition([rank, createdAt], id, scope, "namespace") };
  const position = fair ? encodeTuple([rank, turn]) : head.position;
  return { position, scope, lane: { job, group, requires }, turn, head };
}

/** A lane in the merge. It is opened only when its head could be next. */
interface LaneCursor {
  readonly source: PendingLane;
  /** The position of the lane's next item or, until the lane is opened, a lower bound for it. */
  readonly position: string;
  readonly rank: number;
  readonly reading?: { readonly hit: Hit<Item>; readonly rest: AsyncIterator<Hit<Item>, void> };
}

/** The lanes that share a turn. */
interface TurnGroup {
  turn: number;
  /** In descending order, so the last one has the group's next item. */
  readonly cursors: LaneCursor[];
  /** The sort key of that item in the merged order. */
  place: string;
}

/** Inserts into a list in descending order. */
function insertSorted<T>(list: T[], one: T, keyOf: (one: T) => string): void {
  const key = keyOf(one);
  list.splice(
    countWhile(list, (other) => comparePositions(keyOf(other), key) > 0),
    0,
    one,
  );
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
  /** The groups that have cursors, in descending order, so the last one has the next item. */
  const queue: TurnGroup[] = [];
  const groups = new Map<string, TurnGroup>();
  const seen = new Set<string>();

  function enqueue(group: TurnGroup): void {
    const next = group.cursors.at(-1);
    if (!next) return;
    group.place = fair ? encodeTuple([next.rank, group.turn]) + next.position : next.position;
    insertSorted(queue, group, ({ place }) => place);
  }
  async function advance(
    group: TurnGroup,
    source: PendingLane,
    rest = open(source),
  ): Promise<void> {
    const { done, value: hit } = await rest.next();
    if (done) return;
    const cursor = {
      source,
      position: hit.position,
      rank: readyOrder(hit.row)[0],
      reading: { hit, rest },
    };
    insertSorted(group.cursors, cursor, ({ position }) => position);
  }
  async function add(source: PendingLane): Promise<void> {
    const { scope, lane, turn, head } = source;
    if (seen.size === seen.add(laneId(scope, lane)).size) return;
    const key = encodeTuple([scope.realm, scope.namespace, ...lanesKey(lane)]);
    const group = groups.get(key) ?? { turn, cursors: [], place: "" };
    groups.set(key, group);
    if (group.cursors.length > 0) queue.splice(queue.lastIndexOf(group), 1);
    if (head) insertSorted(group.cursors, { source, ...head }, ({ position }) => position);
    else await advance(group, source);
    enqueue(group);
  }

  let lastTurn = head;
  for (let next = await waiting.next(); ; ) {
    const best = queue.at(-1);
    if (!next.done && (!best || comparePositions(next.value.position, best.place) <= 0)) {
      await add(next.value);
      next = await waiting.next();
      continue;
    }
    const cursor = queue.pop()?.cursors.pop();
    if (!best || !cursor) return;
    const { source, reading } = cursor;
    if (!(await isHeld(source))) {
      if (reading) yield reading.hit;
      if (reading && fair) best.turn = ++lastTurn;
      await advance(best, source, reading?.rest);
    }
    enqueue(best);
  }
}

/** Among this many namespaces with plain items, the one that was served longest ago is next. */
const maxComparedScopes = 16;

/** So few lane names are looked up one by one. */
const maxProbedJobs = 24;

/** The wanted lane names that may have an open lane. Among many, it steps from one open name to the next. */
export async function openJobs(
  rows: Rows,
  { jobs, reach }: LaneFilter,
): Promise<(string | null)[]> {
  if (jobs.size <= maxProbedJobs) return [...jobs];
  const open: string[] = [];
  for (let [gt, steps] = ["", 0]; steps < jobs.size; steps++) {
    const hit = await first(
      rows.scan(lanes, { index: "oldest", reach, gt, expected: 1, faults: [] }),
    );
    if (!hit) return open;
    const name = hit.row.heads.find(({ job }) => hit.position.startsWith(encodePart(job)))?.job;
    if (!name) break;
    if (jobs.has(name)) open.push(name);
    gt = name;
  }
  return [...jobs];
}
