// This file keeps the `waits` rows consistent with the edges and the items' statuses, by emitting
// events within the command that changed them. An item waits on each blocker that is not completed,
// on each live child and, while the item is live itself, on each gated parent. A live item is gated
// when it waits on a blocker or a parent, so gating spreads down to descendants, through a work
// list and without recursion. A wait event is emitted only when the wait really starts or ends.
// `item.ready` is emitted only by `finish`, after every wait has been updated, so an item that is
// ready only partway through the changes is never announced.

import { ItemWaitEnded, ItemWaitStarted, type Link, type WaitKind } from "@foldwork/events";
import {
  collect,
  edgeKey,
  edges,
  type Item,
  isGated,
  isLive,
  items,
  laneOf,
  type RowName,
  type Scan,
  waits,
} from "@foldwork/projections";
import { found } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { isolated } from "../../kernel/faults.ts";
import { announce } from "../items/rules.ts";
import { LaneChanges } from "../limits/lanes.ts";

/** Returns the rows to preload before creating an edge or propagating a change along it. */
export function rowsAlong(edge: Link): RowName[] {
  const { kind, from, to } = edge;
  const names: RowName[] = [
    [edges, edgeKey(edge)],
    [items, from],
    [items, to],
  ];
  if (kind === "blocks") names.push([waits, [to, "blocker", from]]);
  if (kind === "parent") names.push([waits, [to, "child", from]], [waits, [from, "parent", to]]);
  return names;
}

/**
 * Propagates one command's changes through the graph, as events. Report each change with `edge`,
 * `changed` or `touch`, and then call `finish`.
 */
export class DependencyPropagator {
  readonly #ctx: CommandContext;
  /** Items that may have become ready. */
  readonly #touched = new Set<string>();
  /** Items that became gated or ungated, and whose children's waits have yet to be updated. */
  readonly #regated = new Set<string>();

  readonly #lanes = new LaneChanges();

  constructor(ctx: CommandContext) {
    this.#ctx = ctx;
  }

  async item(id: string): Promise<Item> {
    return found(await this.#ctx.rows.get(items, id), "item", id);
  }

  /** Marks an item for `finish` to check for readiness. */
  touch(id: string): void {
    this.#touched.add(id);
  }

  /** Updates the waits along one edge to match its two items, or ends them if the edge is gone. */
  async edge({ kind, from, to }: Link, exists: boolean): Promise<void> {
    if (kind === "blocks") {
      await this.wait(
        to,
        "blocker",
        from,
        exists && (await this.item(from)).status !== "completed",
      );
    } else if (kind === "parent") {
      const live = exists && isLive(await this.item(from));
      await this.wait(to, "child", from, live);
      await this.wait(from, "parent", to, live && isGated(await this.item(to)));
    }
  }

  /** Propagates a change to an item. Returns its parents' ids if it finished or was reopened. */
  async changed(before: Item, after: Item): Promise<string[]> {
    for (const item of [before, after]) this.#lanes.touch(item, laneOf(item));
    if (isLive(after)) this.touch(after.id);
    if (isLive(before) === isLive(after)) return [];
    const parents: string[] = [];
    const scan: Scan = { equals: [after.id], alongside: ({ row }) => rowsAlong(row) };
    const outgoing = after.dependents > 0 ? this.#ctx.rows.scan(edges, scan) : [];
    for await (const { row } of outgoing) {
      await this.edge(row, true);
      if (row.kind === "parent") parents.push(row.to);
    }
    if (after.waitingOn.children > 0) this.#regated.add(after.id);
    await this.#spread();
    return parents;
  }

  /**
   * Records which items have become ready. Call this last. If `subject` is given, a projection that
   * throws on any other item does not fail the command: that item stays due, and each claim reports
   * the fault and retries.
   */
  async finish(subject?: string): Promise<void> {
    const ctx = this.#ctx;
    await this.#spread();
    for (const id of this.#touched) {
      const item = await this.item(id);
      const decision = announce(item, ctx.now);
      if (decision.length > 0) this.#lanes.touch(item, laneOf(item));
      if ((subject ?? id) === id) await ctx.emit(decision);
      else await isolated(ctx, ctx.rows.scope, (scoped) => scoped.emit(decision));
    }
    this.#touched.clear();
    await this.#lanes.record(ctx);
  }

  /** Updates the children's waits for each item whose gating changed, down through descendants. */
  async #spread(): Promise<void> {
    for (const id of this.#regated) {
      this.#regated.delete(id);
      const gated = isGated(await this.item(id));
      const children = await collect(this.#ctx.rows.scan(waits, { equals: [id, "child"] }));
      const each = this.#ctx.rows.preloading(children, ({ key }) =>
        rowsAlong({ kind: "parent", from: key[2], to: id }),
      );
      for await (const [, { key }] of each) await this.wait(key[2], "parent", id, gated);
    }
  }

  /** Starts or ends the wait of item `id` on item `on`. Does nothing if it is already so. */
  async wait(id: string, as: WaitKind, on: string, waiting: boolean): Promise<void> {
    if (waiting === ((await this.#ctx.rows.get(waits, [id, as, on])) !== undefined)) return;
    const before = await this.item(id);
    await this.#ctx.emit([(waiting ? ItemWaitStarted : ItemWaitEnded).of({ id, on, as })]);
    if (!waiting) this.touch(id);
    else if (before.readySince !== null) this.#lanes.touch(before, laneOf(before));
    if (before.waitingOn.children > 0 && isGated(before) !== isGated(await this.item(id))) {
      this.#regated.add(id);
    }
  }
}
