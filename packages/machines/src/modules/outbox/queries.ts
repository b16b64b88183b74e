import { field, limits, taskStatuses, taskTargetSchema } from "@foldwork/events";
import {
  groupRealms,
  maybeText,
  type Page,
  Pager,
  type Rows,
  reachOf,
  scanRealms,
  type Task,
  taskSchema,
  tasks,
  text,
  titled,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { first } from "../../kernel/due.ts";
import { query } from "../../kernel/operation.ts";
import {
  byStatus,
  countOptions,
  countStatuses,
  countsOf,
  listOptions,
  listRows,
  pageOf,
  statusFilter,
} from "../../kernel/query.ts";
import type { Backlog, DeadLetters, GroupOptions } from "./api.ts";
import { address, selection } from "./queue.ts";
import { isSelected } from "./rules.ts";

const groupQuery = listOptions.omit({ skipFaults: true });
const group = { target: taskTargetSchema, count: whole, oldestAt: text, oldestAgeMs: whole };

export const get = query({
  name: "outbox.get",
  summary: "Show a task with its payload",
  args: ["key"],
  input: address,
  output: taskSchema.optional(),
  route: "/outbox/:id",
  reads: ({ key }) => [[tasks, key]],
  run: (rows, { key }) => rows.get(tasks, key),
});

export const list = query({
  name: "outbox.list",
  summary: "List tasks, the unsettled ones first",
  input: listOptions.extend({ ...selection.shape, status: statusFilter(taskStatuses).optional() }),
  output: pageOf(taskSchema),
  cli: {
    defaults: { status: ["pending", "in_progress", "failed", "dead_letter"] },
    examples: ["--status dead_letter"],
  },
  route: "/outbox",
  run: (rows, input) =>
    listRows(rows, tasks, input, byStatus("status", input.status ?? taskStatuses), (task) =>
      isSelected(task, input),
    ),
});

export const summary = query({
  name: "outbox.summary",
  summary: "Count the tasks in each status",
  input: countOptions,
  output: countsOf(taskStatuses),
  cli: { words: "outbox status" },
  run: (rows, input) => countStatuses(rows, tasks, taskStatuses, input),
});

export const unfinished = query({
  name: "outbox.unfinished",
  summary: "Count the tasks among these that are neither completed nor discarded",
  args: ["keys"],
  input: z.strictObject({ keys: field.listOf(field.id, limits.links) }),
  output: whole,
  cli: { examples: [`'["mail/7","mail/8"]'`] },
  async run(rows, { keys }) {
    let count = 0;
    for await (const [, key] of rows.preloading([...new Set(keys)], (one) => [[tasks, one]])) {
      const status = (await rows.get(tasks, key))?.status ?? "completed";
      if (status !== "completed" && status !== "discarded") count++;
    }
    return count;
  },
});

export const backlog = query({
  name: "outbox.backlog",
  summary: "List what waits for each target",
  input: groupQuery,
  output: pageOf<Backlog>(titled("Backlog", group)),
  route: "/backlog",
  run: (rows, input) => groupsOf(rows, "backlog", input, () => ({})),
});

export const deadLetters = query({
  name: "outbox.deadLetters",
  summary: "List the dead letters, by source and target",
  input: groupQuery,
  output: pageOf<DeadLetters>(
    titled("DeadLetters", { ...group, source: text, lastError: maybeText }),
  ),
  route: "/dead-letters",
  run: (rows, input) =>
    groupsOf(rows, "dead", input, ({ source, lastError }) => ({ source, lastError })),
});

/**
 * Returns a page of an index's groups, each with its stored count and details of its oldest task.
 */
function groupsOf<More>(
  rows: Rows,
  index: string,
  options: GroupOptions,
  more: (oldest: Task) => More,
): Promise<Page<Backlog & More>> {
  const pager = new Pager(`outbox.${index}`, options);
  const reach = reachOf(rows, options);
  async function* groups(): AsyncGenerator<{ position: string; group: Backlog & More }> {
    const counted = groupRealms(rows, tasks, { index, reach, ...pager.scan });
    for await (const { position, key, count } of counted) {
      const oldest = await first(
        scanRealms(rows, tasks, { index, equals: [key], reach, expected: 1 }),
      );
      if (!oldest) continue;
      const { target, createdAt: oldestAt } = oldest.row;
      const oldestAgeMs = Math.max(0, Date.parse(rows.now) - Date.parse(oldestAt));
      yield { position, group: { target, count, oldestAt, oldestAgeMs, ...more(oldest.row) } };
    }
  }
  return pager.take(groups(), ({ group }) => group);
}
