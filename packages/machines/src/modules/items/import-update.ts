// Applies the changes that `import-merge.ts` chose to take from an imported line.

import { EdgeUnlinked, ItemEscalated } from "@foldwork/events";
import { edgeKey, edges, type Item, isLive } from "@foldwork/projections";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import type { DependencyPropagator } from "../edges/propagator.ts";
import { ItemChanges, openAgain } from "./change.ts";
import { attachEvidence } from "./commands.ts";
import * as fieldRules from "./field-rules.ts";
import { importedItem } from "./import-input.ts";
import type { Update } from "./import-merge.ts";
import { fieldsFrom, partsOf, replaced } from "./import-parts.ts";
import { reachStatus } from "./import-status.ts";
import * as inputs from "./inputs.ts";
import * as rules from "./rules.ts";

export async function removeEdges(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  { unlink }: Update,
): Promise<void> {
  for (const edge of unlink) {
    if (!(await ctx.rows.get(edges, edgeKey(edge)))) continue;
    await ctx.emit([EdgeUnlinked.of(edge)]);
    await propagator.edge(edge, false);
  }
}

export async function applyUpdate(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  update: Update,
): Promise<void> {
  const { id, given, file, parts, notes } = update;
  const changes = new ItemChanges(ctx, propagator);
  const item = await propagator.item(id);
  const merged = replaced(
    partsOf(item),
    parts.map((name) => [name, file.get(name)]),
  );
  const { completion, status, owner, reason, ...fields } = fieldsFrom(merged, parts);
  const patch = inputs.patch.parse({ ...fields, includeFinished: true });
  await changes.make(item, fieldRules.update(item, patch));
  if (completion) {
    const tighter = { completion: inputs.completion.parse(completion) };
    await ctx.emit([ItemEscalated.of({ ...rules.facts(await propagator.item(id)), ...tighter })]);
  }
  for (const { createdAt, ...note } of notes) await attachEvidence(ctx, item, note, createdAt);
  if (!status) return;
  const before = await propagator.item(id);
  await changes.make(before, await toOpen(ctx, before));
  const open = await propagator.item(id);
  const { title, closedAt } = given;
  const statusFields = { status, owner: owner ?? undefined, reason: reason ?? undefined };
  const wanted = importedItem.parse({ title, closedAt, ...statusFields });
  await reachStatus(ctx, open, wanted, given.updatedAt ?? ctx.now);
  await changes.follow(open);
}

/** Returns the events that take an item back to `open`, from which any status can be reached. */
async function toOpen(ctx: CommandContext, item: Item): Promise<Decision> {
  if (!isLive(item)) return openAgain(ctx, item, rules.reopen(item));
  if (item.status === "blocked") return rules.unblock({ ...item, submitted: undefined });
  if (item.status === "in_review")
    return openAgain(ctx, item, rules.reject(item, { reason: "an import changed its status" }), {
      from: 0,
    });
  return item.lease ? rules.release(item, { force: true }) : [];
}
