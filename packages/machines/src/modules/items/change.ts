// The steps that every item command shares: loading the item, and propagating a change.

import type { Rerun } from "@foldwork/projections";
import { type Item, isLive, items, type Rows } from "@foldwork/projections";
import { found, type RevisionOptions, requireRevision } from "../../kernel/checks.ts";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { stopBindings } from "../bindings/lapses.ts";
import { requireNoLoop } from "../edges/deadlock.ts";
import { sourcesOf } from "../edges/order.ts";
import { DependencyPropagator } from "../edges/propagator.ts";
import { withValidConfirmations } from "./confirmations.ts";
import { updateDuplicate } from "./dedupe.ts";
import type { HoldKind } from "./hold-rules.ts";
import * as holds from "./hold-rules.ts";
import { isPolicyMet } from "./policy.ts";
import { runAgain } from "./rerun.ts";
import * as rules from "./rules.ts";
import { followWorkflow, isOver } from "./workflows.ts";

export async function loadItem(
  rows: Rows,
  { id, expectedRevision }: { id: string } & RevisionOptions,
): Promise<Item> {
  const item = found(await rows.get(items, id), "item", id);
  requireRevision(rules.name(item), item.revision, expectedRevision);
  return item;
}

/** Propagates a change through the graph, given the item's old row. Returns the updated item. */
export async function followUp(ctx: CommandContext, item: Item): Promise<Item> {
  const changes = new ItemChanges(ctx);
  await changes.follow(item);
  return changes.finish(item.id);
}

/**
 * Returns `opening`, a decision to reopen or reject the item, with any events that a job's rerun
 * needs. A job then runs again the steps that `rerun` selects.
 */
export async function openAgain(
  ctx: CommandContext,
  item: Item,
  opening: Decision,
  rerun: Rerun = {},
): Promise<Decision> {
  if (!isLive(item) && opening.length > 0) await requireNoLoop(ctx.rows, item.id);
  const changes = new ItemChanges(ctx);
  const decision = await runAgain(ctx, item, opening, rerun, changes.make);
  await changes.finish(item.id);
  return decision;
}

/**
 * Applies and propagates one command's changes to items. `finish` records, once, which items they
 * made ready.
 */
export class ItemChanges {
  readonly #ctx: CommandContext;
  readonly #propagator: DependencyPropagator;

  constructor(ctx: CommandContext, propagator = new DependencyPropagator(ctx)) {
    this.#ctx = ctx;
    this.#propagator = propagator;
  }

  /** Emits a decision's events for an item, and propagates the change. */
  readonly make = async (item: Item, decision: Decision): Promise<void> => {
    await this.#ctx.emit(decision);
    await this.follow(item);
  };

  /**
   * Propagates a change that was already emitted, and completes any `autoClose` parents that are
   * done. `before` is the item's row from before the change.
   */
  async follow(before: Item): Promise<void> {
    const { rows, emit } = this.#ctx;
    const candidates = await this.#spread(before);
    for (const id of candidates) {
      const parent = await this.#propagator.item(id);
      if (!rules.mayAutoClose(parent) || !isPolicyMet(await withValidConfirmations(rows, parent)))
        continue;
      if (!(await allChildrenCompleted(rows, id))) continue;
      await emit(rules.autoClose(parent));
      candidates.push(...(await this.#spread(parent)));
    }
  }

  /** Records which items became ready, and returns the command's own item, `id`. */
  async finish(id: string): Promise<Item> {
    await this.#propagator.finish(id);
    return this.#propagator.item(id);
  }

  /**
   * Updates the holds of one kind that item `by` has cascaded to other items. With `until`, moves
   * their end to that time. Without it, lifts them.
   */
  async moveHolds(by: string, kind: HoldKind, until?: string): Promise<void> {
    const { rows, now } = this.#ctx;
    for await (const { row } of rows.scan(items, {
      index: "heldBy",
      equals: [by, kind === "block"],
    })) {
      if (row.id === by) continue;
      const item = await this.#propagator.item(row.id);
      await this.make(
        item,
        until ? holds.impose(item, { by, until }, now) : holds.lift(item, by, kind, now),
      );
    }
  }

  /** Applies the effects of one item's change. Returns the parents that may close automatically. */
  async #spread(before: Item): Promise<string[]> {
    const [ctx, propagator] = [this.#ctx, this.#propagator];
    if (before.dedupeKey !== undefined) await updateDuplicate(ctx, propagator, before);
    const after = await propagator.item(before.id);
    if (!isLive(after) && after.bindings > 0) await stopBindings(ctx, after.id);
    const parents = await propagator.changed(before, after);
    await followWorkflow(ctx, before, after, this.make);
    if (isLive(before) && (!isLive(after) || (isOver(after) && !isOver(before)))) {
      if (before.status === "blocked") await this.moveHolds(before.id, "block");
      if (before.snoozedUntil !== null) await this.moveHolds(before.id, "snooze");
    }
    return isLive(before) && after.status === "completed" ? parents : [];
  }
}

async function allChildrenCompleted(rows: Rows, parent: string): Promise<boolean> {
  for await (const child of sourcesOf(rows, parent, "parent")) {
    if ((await rows.get(items, child))?.status !== "completed") return false;
  }
  return true;
}
