// Carries out what a merge has decided to take from a line.

import { EdgeUnlinked, ItemEscalated } from "@foldwork/events";
import { edgeKey, edges, type Item, isLive } from "@foldwork/projections";
import type { Core, Decision } from "../../kernel/core.ts";
import type { Ripple } from "../edges/ripple.ts";
import { Changes, openAgain } from "./change.ts";
import { attachEvidence } from "./commands.ts";
import * as fieldRules from "./field-rules.ts";
import { importedItem } from "./import-input.ts";
import type { Update } from "./import-merge.ts";
import { fieldsFrom, partsOf, replaced } from "./import-parts.ts";
import { reachStatus } from "./import-status.ts";
import * as inputs from "./inputs.ts";
import * as rules from "./rules.ts";

export async function removeEdges(core: Core, ripple: Ripple, { unlink }: Update): Promise<void> {
  for (const edge of unlink) {
    if (!(await core.rows.get(edges, edgeKey(edge)))) continue;
    await core.emit([EdgeUnlinked.of(edge)]);
    await ripple.edge(edge, false);
  }
}

export async function applyUpdate(core: Core, ripple: Ripple, update: Update): Promise<void> {
  const { id, given, file, parts, notes } = update;
  const changes = new Changes(core, ripple);
  const item = await ripple.item(id);
  const merged = replaced(
    partsOf(item),
    parts.map((name) => [name, file.get(name)]),
  );
  const { completion, status, owner, reason, ...fields } = fieldsFrom(merged, parts);
  const patch = inputs.patch.parse({ ...fields, includeFinished: true });
  await changes.make(item, fieldRules.update(item, patch));
  if (completion) {
    const tighter = { completion: inputs.completion.parse(completion) };
    await core.emit([ItemEscalated.of({ ...rules.facts(await ripple.item(id)), ...tighter })]);
  }
  for (const { createdAt, ...note } of notes) await attachEvidence(core, item, note, createdAt);
  if (!status) return;
  const before = await ripple.item(id);
  await changes.make(before, await toOpen(core, before));
  const open = await ripple.item(id);
  const { title, closedAt } = given;
  const standing = { status, owner: owner ?? undefined, reason: reason ?? undefined };
  const wanted = importedItem.parse({ title, closedAt, ...standing });
  await reachStatus(core, open, wanted, given.updatedAt ?? core.now);
  await changes.follow(open);
}

async function toOpen(core: Core, item: Item): Promise<Decision> {
  if (!isLive(item)) return openAgain(core, item, rules.reopen(item));
  if (item.status === "blocked") return rules.unblock({ ...item, submitted: undefined });
  if (item.status === "in_review")
    return openAgain(core, item, rules.reject(item, { reason: "an import changed its status" }), {
      from: 0,
    });
  return item.lease ? rules.release(item, { force: true }) : [];
}
