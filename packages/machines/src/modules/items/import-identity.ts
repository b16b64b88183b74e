// Decides whether an imported line and the stored item with the same id are the same item.

import type { Item } from "@foldwork/projections";
import { type History, toleranceMs } from "./import-history.ts";
import type { Conflict, ImportLine, MergeOptions } from "./import-input.ts";
import { digestOf, partsOf, sidesOf } from "./import-parts.ts";

/**
 * Whether a line from an external tracker seems to be a different item with the same id: its
 * `createdAt` matches neither the item's nor that of any line imported before.
 */
export function isCreatedElsewhere(
  item: Item,
  { origin, createdAt }: ImportLine,
  history: History,
): boolean {
  if (origin === undefined || createdAt === undefined) return false;
  const lines = history.bases.flatMap(({ said }) => (said?.origin ? [said] : []));
  // An item imported without `createdAt` has the time of its import, which proves nothing.
  if (lines.length > 0 && !history.hasOwnCreatedAt && lines.every((one) => !one.createdAt))
    return false;
  return ![item.createdAt, ...lines.flatMap((one) => one.createdAt ?? [])].some(
    (known) =>
      Math.abs(Date.parse(known) - Date.parse(createdAt)) <=
      Math.max(toleranceMs(createdAt), toleranceMs(known)),
  );
}

/**
 * Whether the line has the item's current or original title. Two stores that were filled from one
 * plan have the same items with different creation times, so the title identifies them.
 */
export function hasHadTitle(item: Item, { title }: ImportLine, { made }: History): boolean {
  return item.title === title || made.digests.get("title") === digestOf(title);
}

/** Returns the conflict to report when the file uses the item's id for a different item. */
export function collision(item: Item, given: ImportLine, winner: MergeOptions["winner"]): Conflict {
  return {
    id: item.id,
    outcome: winner === "ours" ? "kept" : "left",
    reason: "the file has another item with this id",
    fields: ["id"],
    values: [
      ...sidesOf(partsOf(item), partsOf(given), ["title"]),
      { field: "createdAt", here: item.createdAt, file: given.createdAt ?? "" },
    ],
  };
}
