import {
  AttentionPruned,
  authorities,
  FoldworkError,
  field,
  liveStatuses,
  modes,
} from "@foldwork/events";
import {
  type Binding,
  bindingSchema,
  bindings,
  type Item,
  itemSchema,
  type Rows,
} from "@foldwork/projections";
import { z } from "zod";
import { found, type RevisionOptions, requireRevision } from "../../kernel/checks.ts";
import { newId } from "../../kernel/ids.ts";
import { operation } from "../../kernel/operation.ts";
import { type Affected, affected, pruneInput, pruneRows } from "../../kernel/prune.ts";
import { transitionsOn } from "../../kernel/transition.ts";
import { activeBindingOf, recordExpiredPauses } from "../bindings/lapses.ts";
import * as rules from "../bindings/rules.ts";
import { loadItem } from "../items/change.ts";
import { createItem } from "../items/commands.ts";
import { newItem } from "../items/inputs.ts";
import { requireStatus } from "../items/rules.ts";

const address = z.strictObject({ id: field.id, expectedRevision: field.expectedRevision });

const settings = z.strictObject({
  id: field.newId,
  target: field.target,
  mode: z.enum(modes).default("pursue").describe("what the target is to do"),
  authority: z
    .enum(authorities)
    .default("add_evidence")
    .describe("how far it may go toward closing the item"),
  context: z
    .strictObject({
      // The minimum leaves room for the notice and the truncation marker.
      maxChars: z.int().min(64).default(4096).describe("the longest context text"),
      includeParents: z
        .boolean()
        .default(true)
        .describe("show the item's parents in the context, or leave them out"),
    })
    .prefault({})
    .describe("what its context shows"),
});

const names = {
  itemId: "item",
  "context.maxChars": "max-chars",
  "context.includeParents": "no-parents",
};

const transition = transitionsOn({
  module: "attention",
  key: "id",
  address,
  output: bindingSchema,
  reads: ({ id }) => [[bindings, id]],
  async load(ctx, input) {
    await recordExpiredPauses(ctx);
    return loadBinding(ctx.rows, input);
  },
  async change(ctx, { id }, decision) {
    await ctx.emit(decision);
    return loadBinding(ctx.rows, { id });
  },
});

export const bind = operation({
  name: "attention.bind",
  kind: "command",
  right: "admin",
  summary: "Point a target at a live item",
  hasInputArgument: true,
  input: settings.extend({ itemId: field.id }),
  output: bindingSchema,
  cli: {
    positionals: ["itemId", "target"],
    names,
    examples: ["release agent:a --id lead --mode coordinate"],
  },
  async run(ctx, input): Promise<Binding> {
    await recordExpiredPauses(ctx);
    const { rows } = ctx;
    requireStatus(
      await loadItem(rows, { id: input.itemId }),
      "bind a target to it",
      ...liveStatuses,
    );
    const id = input.id ?? newId(ctx);
    if (await rows.get(bindings, id)) {
      throw new FoldworkError("conflict", `${rules.name({ id })} already exists`, { id });
    }
    await ctx.emit(rules.bind({ ...input, id }, await activeBindingOf(rows, input.target)));
    return loadBinding(rows, { id });
  },
});

export const createGoal = operation({
  name: "attention.createGoal",
  kind: "command",
  right: "admin",
  summary: "Create an item and its binding, both or neither",
  hasInputArgument: true,
  input: settings.extend({ item: newItem.describe("the item, as `items.create` takes it") }),
  output: z.object({ item: itemSchema, binding: bindingSchema }),
  cli: { positionals: ["target"], names, examples: [`agent:a --item '{"title":"Ship"}'`] },
  async run(ctx, { item, ...rest }): Promise<{ item: Item; binding: Binding }> {
    const { id } = await createItem(ctx, item);
    const binding = await bind.run(ctx, { ...rest, itemId: id });
    return { item: await loadItem(ctx.rows, { id }), binding };
  },
});

export const pause = transition(
  "pause",
  "admin",
  "Free a binding's target, for good or for a while",
  { until: field.time.nullable().default(null).describe("when it resumes") },
  (binding, { until }, now) => rules.pause(binding, until, now),
);

export const resume = transition(
  "resume",
  "admin",
  "Resume a paused binding",
  {},
  async (binding, _input, _now, { rows }) =>
    rules.resume(binding, await activeBindingOf(rows, binding.target)),
);

export const stop = transition("stop", "admin", "End a binding", {}, rules.stop);

export const reassign = operation({
  name: "attention.reassign",
  kind: "command",
  right: "admin",
  summary: "Replace a binding with one for another target",
  args: ["id"],
  input: address.extend({ target: field.target.describe("who takes it over") }),
  output: bindingSchema,
  cli: { positionals: ["id", "target"] },
  async run(ctx, input): Promise<Binding> {
    await recordExpiredPauses(ctx);
    const binding = await loadBinding(ctx.rows, input);
    const next = { id: newId(ctx), target: input.target };
    await ctx.emit(rules.reassign(binding, next, await activeBindingOf(ctx.rows, next.target)));
    return loadBinding(ctx.rows, next);
  },
});

export const prune = operation({
  name: "attention.prune",
  kind: "command",
  right: "admin",
  summary: "Remove superseded and stopped bindings",
  input: pruneInput,
  output: affected,
  cli: { examples: ["--before -30d"] },
  async run(ctx, { before }): Promise<Affected> {
    await recordExpiredPauses(ctx);
    const ended = ctx.rows.scan(bindings, { index: "ended", lt: before });
    return pruneRows(ctx, ended, (ids) => AttentionPruned.of({ ids }));
  },
});

export const tick = operation({
  name: "attention.tick",
  kind: "command",
  right: "admin",
  summary: "Record the timed pauses that have ended",
  input: z.strictObject({}),
  output: affected,
  run: async (ctx): Promise<Affected> => ({ count: await recordExpiredPauses(ctx) }),
});

export async function loadBinding(
  rows: Rows,
  { id, expectedRevision }: { id: string } & RevisionOptions,
): Promise<Binding> {
  const binding = found(await rows.get(bindings, id), "binding", id);
  requireRevision(rules.name(binding), binding.revision, expectedRevision);
  return binding;
}
