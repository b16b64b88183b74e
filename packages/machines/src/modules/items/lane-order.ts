// Finds the lanes that a claim may take from, and merges their items into one order. A lane is
// opened only when its head could be next, so the lanes behind it and the held ones cost nothing.

import type { Frozen, Scope } from "@foldwork/events";
import type { KeyPart, RowFault, Tuple } from "@foldwork/projections";
import {
  assignment,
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

/** A lane that has not been opened. None of its items comes before `position`. */
export interface Waiting {
  readonly position: string;
  readonly scope: Scope;
  readonly lane: Lane;
  readonly turn: number;
}

/** Which lanes a claim can take from, and in which order. */
export interface Wanted {
  /** `null` stands for the items that are no job. */
  readonly jobs: readonly (string | null)[];
  readonly skills: readonly string[];
  /** Only the items assigned to this owner. Without it, only those assigned to nobody. */
  readonly assignedTo?: string;
  readonly fair: boolean;
  readonly reach: Reach;
  readonly faults?: RowFault[];
}

export function isWanted(wanted: Wanted, lane: Lane): boolean {
  const { assignedTo, skills } = demandsOf(lane);
  return (
    wanted.jobs.includes(lane.job) &&
    assignedTo === wanted.assignedTo &&
    skills.every((skill) => wanted.skills.includes(skill))
  );
}

/** The lanes of one job that are on record as open. */
export async function* openLanes(
  rows: Rows,
  wanted: Wanted,
  job: string | null,
): AsyncGenerator<Waiting, void> {
  const { skills, assignedTo, fair, reach, faults } = wanted;
  const scan = { index: fair ? "fair" : "oldest", reach, faults, expected: 1 };
  async function* under(...equals: Tuple): AsyncGenerator<Waiting, void> {
    for await (const hit of rows.scan(lanes, { ...scan, equals })) {
      for (const head of hit.row.heads) if (head.job === job) yield waiting(hit, head, fair);
    }
  }

  const ranges = assignedTo === undefined ? [under(job, null, "")] : [];
  // Each set of skills has a range under its first skill. One read finds each set.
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

/** The lanes that time has let go since they were recorded as held. */
export async function* liftedLanes(rows: Rows, wanted: Wanted): AsyncGenerator<Waiting, void> {
  const { reach, faults, fair } = wanted;
  await hasDue(rows, lanes, lanesWakeAt, { reach, faults });
  const lifted: Waiting[] = [];
  for await (const hit of dueRows(rows, lanes, reach, faults)) {
    const held = hit.row.heads.filter(({ heldUntil }) => heldUntil !== null);
    lifted.push(...held.map((head) => waiting(hit, head, fair)));
  }
  yield* lifted
    .filter(({ lane }) => isWanted(wanted, lane))
    .sort((a, b) => comparePositions(a.position, b.position));
}

/** The plain items, which are one lane unless their namespaces are to take turns. */
export async function* plainLanes(
  rows: Rows,
  { fair, reach }: Wanted,
): AsyncGenerator<Waiting, void> {
  const scopes =
    fair && reach !== "namespace" ? rows.scopes(items, reach, "namespace") : [rows.scope];
  for await (const scope of scopes) {
    const turn = fair ? (await rows.within(scope).get(lanes, lanesKey(plainLane)))?.turn : 0;
    yield { position: "", scope, lane: plainLane, turn: turn ?? 0 };
  }
}

function waiting(
  { row, realm, namespace }: Hit<Frozen<Lanes>>,
  { job, rank, createdAt, id }: LaneHead,
  fair: boolean,
): Waiting {
  const { group, requires, turn } = row;
  const scope = { realm, namespace };
  const position = fair
    ? encodeTuple([rank, turn])
    : entryPosition([rank, createdAt], id, scope, "namespace");
  return { position, scope, lane: { job, group, requires }, turn };
}

interface Opened {
  readonly source: Waiting;
  readonly rest: AsyncIterator<Hit<Item>, void>;
  /** Its next item. */
  readonly hit: Hit<Item>;
  readonly place: string;
}

/**
 * With `fair`, a lane that gives an item goes behind the others of that priority. `isHeld` is
 * asked just before each item is given, since the claim of the one before may have filled a limit.
 */
export async function* acrossLanes(
  waiting: AsyncIterator<Waiting, void>,
  { fair, head }: { fair: boolean; head: number },
  open: (lane: Waiting) => AsyncIterator<Hit<Item>, void>,
  isHeld: (lane: Waiting) => Promise<boolean>,
): AsyncGenerator<Hit<Item>, void> {
  /** The last is the next. */
  const opened: Opened[] = [];
  const seen = new Set<string>();
  const turns = new Map<string, number>();
  const within = ({ scope }: Waiting, parts: Tuple): string =>
    encodeTuple([scope.realm, scope.namespace, ...parts]);
  const sharing = (source: Waiting): string => within(source, lanesKey(source.lane));
  const placeOf = (source: Waiting, { row, position }: Hit<Item>): string =>
    fair
      ? encodeTuple([readyOrder(row)[0], turns.get(sharing(source)) ?? source.turn]) + position
      : position;

  function insert(source: Waiting, rest: Opened["rest"], hit: Hit<Item>): void {
    const place = placeOf(source, hit);
    const at = opened.findLastIndex((other) => comparePositions(other.place, place) > 0) + 1;
    opened.splice(at, 0, { source, rest, hit, place });
  }

  async function advance(source: Waiting, rest: Opened["rest"]): Promise<void> {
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
      // Another lane of its group has had their turn since it was placed.
      if (place !== placeOf(source, hit)) insert(source, rest, hit);
      else if (!(await isHeld(source))) {
        yield hit;
        if (fair) turns.set(sharing(source), ++lastTurn);
        await advance(source, rest);
      }
    }
  }
}
