import type { Item } from "@foldwork/projections";
import { type History, slackMs } from "./import-history.ts";
import type { Conflict, Given, MergeOptions } from "./import-input.ts";
import { digestOf, partsOf, sidesOf } from "./import-parts.ts";

/** Whether a tracker's line began as another item than this one did. */
export function isMadeElsewhere(
  item: Item,
  { origin, createdAt }: Given,
  history: History,
): boolean {
  if (origin === undefined || createdAt === undefined) return false;
  const lines = history.bases.flatMap(({ said }) => (said?.origin ? [said] : []));
  // An item from a line with no time has that of its import.
  if (lines.length > 0 && !history.hasOwnCreatedAt && lines.every((one) => !one.createdAt))
    return false;
  return ![item.createdAt, ...lines.flatMap((one) => one.createdAt ?? [])].some(
    (known) =>
      Math.abs(Date.parse(known) - Date.parse(createdAt)) <=
      Math.max(slackMs(createdAt), slackMs(known)),
  );
}

/** Two stores that were filled from one plan have the same items, made at different times. */
export function hasHadTitle(item: Item, { title }: Given, { made }: History): boolean {
  return item.title === title || made.digests.get("title") === digestOf(title);
}

export function collision(item: Item, given: Given, winner: MergeOptions["winner"]): Conflict {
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
