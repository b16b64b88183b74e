import { ItemBlocked, ItemClaimed, ItemClosed, ItemSubmitted } from "@foldwork/events";
import { type Item, laneOf } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { useRates } from "../limits/restraints.ts";
import { requireRoom } from "./explain.ts";
import type { ImportLine } from "./import-input.ts";
import * as rules from "./rules.ts";

/**
 * Moves an `open` item to its imported status. Emits the same events as ordinary commands do, so
 * that users' projections need no special case for imports.
 */
export async function reachStatus(
  ctx: CommandContext,
  item: Item,
  { status, reason, owner = "unknown", closedAt }: ImportLine,
  updatedAt: string,
): Promise<void> {
  const facts = { ...rules.facts(item), updatedAt };
  switch (status) {
    case "open":
      return;
    case "in_progress":
      await requireRoom(ctx.rows, item);
      await ctx.emit([
        ItemClaimed.of({ ...facts, owner, claimedAt: updatedAt, attempt: 1, expiresAt: null }),
      ]);
      return useRates(ctx, laneOf(item), ctx.rows.source.head);
    case "in_review":
      return ctx.emit([ItemSubmitted.of(facts)]);
    case "blocked":
      return ctx.emit([ItemBlocked.of({ ...facts, reason: reason ?? null })]);
    default:
      return ctx.emit([
        ItemClosed.of({ ...facts, status, reason, closedAt: closedAt ?? updatedAt }),
      ]);
  }
}
