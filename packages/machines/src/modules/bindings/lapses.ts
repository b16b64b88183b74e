// Handles timed pauses that have expired. Every command that changes a binding records the expiries
// first, and queries show bindings as if the expiries were recorded. So it makes no difference when
// an expiry is written.

import {
  type Binding,
  bindings,
  collect,
  digest,
  merge,
  type Reach,
  type RowFault,
  type Rows,
} from "@foldwork/projections";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { dueRows, first, noteChange } from "../../kernel/due.ts";
import { isolated, skippingFaults } from "../../kernel/faults.ts";
import * as rules from "./rules.ts";

type Lapses = Map<string, { decision: Decision; after: Binding }>;

/** The target's active binding, if it has one. */
export async function activeBindingOf(rows: Rows, target: string): Promise<Binding | undefined> {
  const active = { index: "target", equals: [target, "active"], expected: 1 };
  return (await first(rows.scan(bindings, active)))?.row;
}

export async function recordExpiredPauses(
  ctx: CommandContext,
  reach: Reach = "namespace",
): Promise<number> {
  const lapses = await lapsesIn(ctx.rows, reach, ctx.faults);
  const { head } = ctx.rows.source;
  for (const { decision, after } of lapses.values()) {
    await isolated(ctx, after, (scoped) => scoped.emit(decision));
  }
  return ctx.rows.source.head - head;
}

/** Returns a function that maps a stored binding to its current state, with expiries applied. */
export async function asOfNow(
  rows: Rows,
  reach: Reach = "namespace",
): Promise<(stored: Binding) => Binding> {
  const lapses = await lapsesIn(rows, reach, []);
  return (stored) => {
    noteChange(rows, stored.pausedUntil);
    return (stored.pausedUntil !== null && lapses.get(scoped(stored, stored.id))?.after) || stored;
  };
}

export async function currentBindings(rows: Rows): Promise<Binding[]> {
  return (await liveBindings(rows, "status")).map(await asOfNow(rows));
}

/** The active and paused bindings on an item, with expired pauses applied. */
export async function bindingsOn(rows: Rows, itemId: string): Promise<Binding[]> {
  const current = (await liveBindings(rows, "item", itemId)).map(await asOfNow(rows));
  return current.filter(({ status }) => status === "active" || status === "paused");
}

/** Stops an item's active and paused bindings. Called in the transaction that finishes the item. */
export async function stopBindings(ctx: CommandContext, itemId: string): Promise<void> {
  await recordExpiredPauses(ctx);
  await ctx.emit((await liveBindings(ctx.rows, "item", itemId)).flatMap(rules.stop));
}

async function liveBindings(rows: Rows, index: string, ...prefix: string[]): Promise<Binding[]> {
  const ranges = ["active", "paused"].map((status) =>
    rows.scan(bindings, { index, equals: [...prefix, status] }),
  );
  return (await collect(merge(ranges))).map(({ row }) => row);
}

async function lapsesIn(rows: Rows, reach: Reach, faults: RowFault[]): Promise<Lapses> {
  const lapses: Lapses = new Map();
  const resumed = new Set<string>();
  for await (const { row } of dueRows(rows, bindings, reach, faults)) {
    const target = scoped(row, row.target);
    const taken = await skippingFaults(
      faults,
      async () =>
        resumed.has(target) || (await activeBindingOf(rows.within(row), row.target)) !== undefined,
    );
    if (taken === undefined) continue;
    resumed.add(target);
    lapses.set(scoped(row, row.id), rules.lapse(row, taken));
  }
  return lapses;
}

function scoped({ realm, namespace }: Binding, name: string): string {
  return digest([realm, namespace, name]);
}
