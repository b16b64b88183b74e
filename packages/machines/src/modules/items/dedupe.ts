// Among the live jobs with the same name and dedupe key, at most one is waiting to start. Another
// may be running. The waiting job is then its successor, and does not start until it has ended.

import { FoldworkError, quote } from "@foldwork/events";
import { collect, hasStarted, type Item, isLive, items, type Rows } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import type { DependencyPropagator } from "../edges/propagator.ts";
import * as rules from "./rules.ts";

export async function liveWithKey(
  rows: Rows,
  { job, dedupeKey }: Pick<Item, "job" | "dedupeKey">,
): Promise<Item[]> {
  if (job === undefined || dedupeKey === undefined) return [];
  const hits = await collect(
    rows.scan(items, { index: "dedupe", equals: [job, dedupeKey], expected: 3 }),
  );
  return hits.map(({ row }) => row);
}

export async function requireFreeKey(rows: Rows, item: Item): Promise<void> {
  const [other] = isLive(item) ? [] : await liveWithKey(rows, item);
  if (!other) return;
  throw new FoldworkError(
    "conflict",
    `${rules.name(item)} cannot be reopened while ${rules.name(other)} has its dedupe key ${quote(item.dedupeKey)}`,
    { id: item.id, other: other.id },
  );
}

/**
 * Updates the other live job with the same dedupe key, when a job finishes or stops running. A job
 * that has a successor is cancelled instead of retried, and the successor may then start.
 */
export async function updateDuplicate(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  before: Item,
): Promise<void> {
  const after = await propagator.item(before.id);
  if (isLive(after) && (!hasStarted(before) || hasStarted(after))) return;
  const duplicate = (await liveWithKey(ctx.rows, before)).find(({ id }) => id !== before.id);
  if (!duplicate) return;
  if (hasStarted(duplicate)) return propagator.wait(before.id, "blocker", duplicate.id, false);
  const reason = `${rules.name(duplicate)} replaced it`;
  if (isLive(after)) await ctx.emit(rules.close(after, { status: "cancelled", reason }));
  await propagator.wait(duplicate.id, "blocker", before.id, false);
}
