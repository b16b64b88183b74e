// Keeps the `lanes` projection up to date. A lane holds the ready items that share a job, a group
// and requirements, and its head is the item to claim next. A reducer sees only one row, so it
// cannot know a lane's head, or whether a limit holds the lane back. Commands compute both, and
// record each change as an event.

import { defaultScope, LaneMoved, type Scope } from "@foldwork/events";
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
import { blockedUntil, covers, jobNameOf, limitsOn, restraintsOn } from "./restraints.ts";

/** The lanes that one command has touched. */
export class LaneChanges {
  readonly #touched = new Map<string, { scope: Scope; lane: Lane; turn: boolean }>();

  /**
   * Marks a lane to be recomputed. `turn` means that an item was claimed from the lane, which moves
   * the lane to the back of the round-robin order.
   */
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
      const job = limits.find(({ group }) => group === null)?.job;
      if (job) await recordUngrouped(scoped, job);
    }
    this.#touched.clear();
  }
}

/** Recomputes each lane of the groups that `pattern` covers. Called after a limit changes. */
export function recordCovered(ctx: CommandContext, pattern: string): Promise<void> {
  if (!pattern.endsWith("*")) return recordGroups(ctx, { equals: [pattern] });
  return recordGroups(ctx, { gte: pattern.slice(0, -1) }, (group) => covers(pattern, group));
}

/** Updates the lanes of a job that have no group, after a change to a limit on the whole job or to what it counts. */
export async function recordUngrouped(ctx: CommandContext, name: string): Promise<void> {
  if (!recordsJobLimits(ctx.rows.scope)) return;
  for await (const { row } of ctx.rows.scan(lanes, { equals: [null], expected: 8 })) {
    for (const { job } of row.heads)
      if (job !== null && jobNameOf(job) === name)
        await recordLane(ctx, { job, group: null, requires: row.requires }, false);
  }
}

/**
 * A claim across scopes would otherwise check a job's limit in each of them. It checks the default
 * scope's once, so a store without realms pays no event for this.
 */
const recordsJobLimits = ({ realm, namespace }: Scope): boolean =>
  realm !== defaultScope.realm || namespace !== defaultScope.namespace;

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

/** Recomputes each lane in one row of the `lanes` projection. */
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

/**
 * The `job` keys of the lanes that a head's items may be in. The items of a `formerlyResumed` lane,
 * from a log of format 2, belong to the job's ordinary lane or to its undo lane.
 */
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

/**
 * A lane's next item, and until when limits hold it back. For a lane with a group, a limit on the
 * whole job is left to the claim, or each lease would change every group's lane.
 */
async function headOf(rows: Rows, lane: Lane): Promise<Omit<LaneHead, "job"> | null> {
  const hit = await first(
    rows.scan(items, { index: "lane", equals: lanePrefix(lane), expected: 1, faults: [] }),
  );
  if (!hit) return null;
  const countsAll = lane.group === null && recordsJobLimits(rows.scope);
  const limits = (await limitsOn(rows, lane)).filter(({ group }) => countsAll || group !== null);
  const [rank, createdAt] = readyOrder(hit.row);
  return {
    id: hit.row.id,
    rank,
    createdAt,
    heldUntil: blockedUntil(await restraintsOn(rows, lane, limits)),
  };
}
