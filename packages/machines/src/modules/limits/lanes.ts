// Keeps the `lanes` projection true. A reducer sees one row, so it cannot know which item is next
// in a lane, or what a limit makes of it. Commands work that out, and record it when it changes.

import { LaneMoved, type Scope } from "@foldwork/events";
import type { LaneHead, Selection } from "@foldwork/projections";
import {
  encodeTuple,
  formerlyResumed,
  items,
  type Lane,
  lanePrefix,
  lanes,
  lanesKey,
  plainLane,
  type Rows,
  readyOrder,
  undoing,
} from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first } from "../../kernel/due.ts";
import { covers, liftsAt, limitsOn, restraintsOn } from "./restraints.ts";

/** The lanes that one command has touched. */
export class LaneChanges {
  readonly #touched = new Map<string, { scope: Scope; lane: Lane; turn: boolean }>();

  /** With `turn` it has been claimed from, and goes behind those that were claimed from before. */
  touch(scope: Scope, lane: Lane, turn = false): void {
    if (lane === plainLane && !turn) return;
    const id = encodeTuple([scope.realm, scope.namespace, ...lanePrefix(lane)]);
    if (turn) this.#touched.delete(id);
    if (!this.#touched.has(id)) this.#touched.set(id, { scope, lane, turn });
  }

  async record(ctx: CommandContext): Promise<void> {
    for (const { scope, lane, turn } of this.#touched.values()) {
      const scoped = ctx.within(scope);
      await recordLane(scoped, lane, turn);
      // A group's limit is shared by all its lanes.
      const limits = await limitsOn(scoped.rows, lane);
      if (limits.some(({ group }) => group !== null))
        await recordGroups(scoped, { equals: [lane.group] });
    }
    this.#touched.clear();
  }
}

/** After a change to a limit: looks again at each lane of the groups that it covers. */
export function recordCovered(ctx: CommandContext, pattern: string): Promise<void> {
  if (!pattern.endsWith("*")) return recordGroups(ctx, { equals: [pattern] });
  return recordGroups(ctx, { gte: pattern.slice(0, -1) }, (group) => covers(pattern, group));
}

async function recordGroups(
  ctx: CommandContext,
  range: Selection,
  within: (group: string) => boolean = () => true,
): Promise<void> {
  for await (const { key } of ctx.rows.scan(lanes, { ...range, expected: 8 })) {
    if (!within(key[0] ?? "")) return;
    await recordLanes(ctx, key);
  }
}

/** Looks again at each lane of one row. */
export async function recordLanes(
  ctx: CommandContext,
  key: ReturnType<typeof lanesKey>,
): Promise<void> {
  const row = await ctx.rows.get(lanes, key);
  if (!row) return;
  const { group, requires, heads } = row;
  for (const job of heads.flatMap(successorsOf))
    await recordLane(ctx, { job, group, requires }, false);
}

/** The lanes that a head's items may be in. Those of a lane of format 2 are now in two others. */
function successorsOf({ job }: Pick<LaneHead, "job">): (string | null)[] {
  if (!job?.endsWith(formerlyResumed)) return [job];
  const own = job.slice(0, -formerlyResumed.length);
  return [job, own, own + undoing];
}

async function recordLane(
  { rows, emit }: CommandContext,
  lane: Lane,
  turn: boolean,
): Promise<void> {
  const head = lane === plainLane ? null : await headOf(rows, lane);
  const known = (await rows.get(lanes, lanesKey(lane)))?.heads.find(({ job }) => job === lane.job);
  const isSame = (name: keyof NonNullable<typeof head>): boolean => known?.[name] === head?.[name];
  if (!turn && (["id", "rank", "createdAt", "heldUntil"] as const).every(isSame)) return;
  await emit([LaneMoved.of({ ...lane, head, turn })]);
}

/** A limit on a whole job is left out, since a claim checks that once for all the job's lanes. */
async function headOf(rows: Rows, lane: Lane): Promise<Omit<LaneHead, "job"> | null> {
  const hit = await first(
    rows.scan(items, { index: "lane", equals: lanePrefix(lane), expected: 1, faults: [] }),
  );
  if (!hit) return null;
  const limits = (await limitsOn(rows, lane)).filter(({ group }) => group !== null);
  const [rank, createdAt] = readyOrder(hit.row);
  return {
    id: hit.row.id,
    rank,
    createdAt,
    heldUntil: liftsAt(await restraintsOn(rows, lane, limits)),
  };
}
