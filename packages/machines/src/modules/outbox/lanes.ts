// A lane is the tasks that share a target and an ordering key. Only its first task can be ready.

import { OutboxReady, OutboxStalled } from "@foldwork/events";
import type { Hit, Reach, RowFault, Rows, Task } from "@foldwork/projections";
import { stalledTasks, taskLaneOf, tasks } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first } from "../../kernel/due.ts";
import { isolated } from "../../kernel/faults.ts";

/** The key of the oldest unsettled task in this task's lane, even if its row cannot be read. */
export async function headOfLane(
  rows: Rows,
  task: Pick<Task, "target" | "orderingKey">,
): Promise<string | undefined> {
  if (task.orderingKey === null) return undefined;
  const faults: RowFault[] = [];
  const lane = rows.scan(tasks, { index: "lane", equals: [taskLaneOf(task)], expected: 1, faults });
  const readable = await first(lane);
  return faults[0] ? String(faults[0].key) : readable?.key;
}

/**
 * Makes the next task in a settled task's lane ready. If a fault prevents that, marks the next task
 * as stalled instead of rolling back the settlement.
 */
export async function advanceLane(ctx: CommandContext, settled: Task): Promise<void> {
  const key = await headOfLane(ctx.rows, settled);
  if (key === undefined) return;
  const { head } = ctx.rows.source;
  await isolated(ctx, settled, (scoped) => scoped.emit([OutboxReady.of({ key })]));
  if (ctx.rows.source.head === head) await ctx.emit([OutboxStalled.of({ key, stalled: true })]);
}

export function stalledIn(rows: Rows, reach: Reach): AsyncIterable<Hit<unknown, string>> {
  return rows.scan(stalledTasks, { reach, expected: 1, faults: [] });
}

/** Tries again to make each stalled task ready. */
export async function resumeStalled(ctx: CommandContext, reach: Reach): Promise<void> {
  for await (const { key, ...scope } of stalledIn(ctx.rows, reach)) {
    await isolated(ctx, scope, async ({ rows, emit }) => {
      if ((await rows.get(tasks, key))?.held) await emit([OutboxReady.of({ key })]);
      await emit([OutboxStalled.of({ key, stalled: false })]);
    });
  }
}
