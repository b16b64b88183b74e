import { defaultRetry, field, OutboxEnqueued, OutboxPruned, retrySchema } from "@foldwork/events";
import {
  merge,
  type ReachOptions,
  reachOf,
  type Task,
  taskSchema,
  tasks,
} from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { newKey } from "../../kernel/ids.ts";
import { operation } from "../../kernel/operation.ts";
import { type Affected, affected, pruneInput, pruneRows } from "../../kernel/prune.ts";
import { isWide } from "../../kernel/query.ts";
import { headOfLane } from "./lanes.ts";
import { loadTask, selection, transition } from "./queue.ts";
import * as rules from "./rules.ts";

const newTask = z.strictObject({
  key: field.id.optional().describe("its key; a UUIDv7 by default"),
  target: z
    .strictObject({ backend: field.id, instance: field.id.optional(), kind: field.id.optional() })
    .describe("where it goes: a backend, and perhaps an instance and a kind"),
  source: field.id.default("default").describe("where it came from"),
  operation: field.id.default("upsert").describe("what the receiver is to do"),
  payload: field.ownJson,
  orderingKey: field.id
    .nullable()
    .default(null)
    .describe("tasks that share it and their target go in order"),
  retry: retrySchema.default(defaultRetry).describe("its retry policy"),
});

async function add(
  ctx: CommandContext,
  input: z.output<typeof newTask>,
): Promise<{ readonly task: Task; readonly created: boolean }> {
  const key = input.key ?? (await newKey(ctx, tasks));
  const known = await ctx.rows.get(tasks, key);
  if (known) return { task: known, created: false };
  const held = (await headOfLane(ctx.rows, input)) !== undefined;
  await ctx.emit([OutboxEnqueued.of({ ...input, key, held })]);
  return { task: await loadTask(ctx.rows, key), created: true };
}

export const enqueue = operation({
  name: "outbox.enqueue",
  kind: "command",
  right: "work",
  exposure: "newTask",
  summary: "Add a task, or give the one that has its key",
  hasInputArgument: true,
  input: newTask,
  output: taskSchema,
  cli: { examples: [`--target '{"backend":"mail"}' --payload '{"to":"ada"}'`] },
  run: async (ctx, input): Promise<Task> => (await add(ctx, input)).task,
});

export const enqueueIfAbsent = operation({
  name: "outbox.enqueueIfAbsent",
  kind: "command",
  right: "work",
  exposure: "newTask",
  summary: "Add a task unless one has its key, and say which it was",
  hasInputArgument: true,
  input: newTask,
  output: z.object({ task: taskSchema, created: z.boolean() }),
  run: add,
});

export const discard = transition(
  "discard",
  "admin",
  "Discard a dead letter, and unblock the tasks behind it",
  { reason: field.reason.optional() },
  rules.discard,
);

export const requeue = operation({
  name: "outbox.requeue",
  kind: "command",
  right: "admin",
  summary: "Reset the attempts of dead letters, by default of all",
  input: selection
    .extend({ key: field.id.optional(), ...field.reach })
    .refine(
      (input) => input.key === undefined || !isWide(input),
      "a key names a task of one namespace",
    ),
  output: affected,
  cli: { positionals: ["key"], examples: ["search/7/0", "--backend search"] },
  run: (ctx, input) =>
    inEachScope(ctx, input, async (scoped) => {
      const dead =
        input.key === undefined
          ? scoped.rows.scan(tasks, {
              index: "status",
              equals: ["dead_letter"],
              faults: ctx.faults,
            })
          : [{ row: await loadTask(scoped.rows, input.key) }];
      let count = 0;
      for await (const { row } of dead) {
        if (!rules.isSelected(row, input)) continue;
        await scoped.emit(rules.requeue(row));
        count++;
      }
      return { count };
    }),
});

export const prune = operation({
  name: "outbox.prune",
  kind: "command",
  right: "admin",
  summary: "Remove completed and discarded tasks",
  input: pruneInput.extend(field.reach),
  output: affected,
  cli: { examples: ["--before -30d"] },
  run: (ctx, input) =>
    inEachScope(ctx, input, (scoped) => {
      const settled = ["completed", "discarded"].map((status) =>
        scoped.rows.scan(tasks, { index: "status", equals: [status], lt: input.before }),
      );
      return pruneRows(scoped, merge(settled), (keys) => OutboxPruned.of({ keys }));
    }),
});

async function inEachScope(
  ctx: CommandContext,
  options: ReachOptions,
  run: (scoped: CommandContext) => Promise<Affected>,
): Promise<Affected> {
  const reach = reachOf(ctx.rows, options);
  if (reach === "namespace") return run(ctx);
  let count = 0;
  for await (const scope of ctx.rows.scopes(tasks, reach, "namespace"))
    count += (await run(ctx.within(scope))).count;
  return { count };
}
