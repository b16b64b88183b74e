// Cascades a block, a snooze or a cancellation to an item's live descendants.

import { quote } from "@foldwork/events";
import { type Item, isLive } from "@foldwork/projections";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { ItemChanges } from "./change.ts";
import { impose } from "./hold-rules.ts";
import { descendants } from "./ranges.ts";
import * as rules from "./rules.ts";

/** A callback for the further changes that a command makes after changing the item itself. */
type AfterChange = (changes: ItemChanges, ctx: CommandContext, item: Item) => Promise<void>;

/**
 * Emits the decision and then runs the callback, so that no item is announced as ready in between.
 * Returns an empty decision, since the events are already emitted.
 */
export async function withAfterChange(
  ctx: CommandContext,
  item: Item,
  decision: Decision,
  afterChange: AfterChange,
): Promise<Decision> {
  const changes = new ItemChanges(ctx);
  await changes.make(item, decision);
  await afterChange(changes, ctx, item);
  await changes.finish(item.id);
  return [];
}

function eachDescendant(
  decide: (descendant: Item, ancestor: Item, now: string) => Decision,
): AfterChange {
  return async (changes, { rows, now }, item) => {
    for await (const one of descendants(rows, item.id, "namespace", undefined)) {
      if (one && isLive(one)) await changes.make(one, decide(one, item, now));
    }
  };
}

/** Holds each live descendant. `until` is the end of a snooze, or `null` for a block. */
export function holdDescendants(until: string | null): AfterChange {
  return eachDescendant((one, { id: by }, now) => impose(one, { by, until }, now));
}

export const cancelDescendants: AfterChange = eachDescendant((one, { id }) =>
  rules.close(one, {
    status: "cancelled",
    reason: `item ${quote(id)} was closed`,
    force: one.lease !== null,
  }),
);
