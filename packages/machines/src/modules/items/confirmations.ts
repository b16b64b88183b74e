// A confirmation covers only the work that its author saw, so it does not carry over to a later
// attempt.

import {
  ItemClaimed,
  ItemConfirmed,
  ItemEvidenceAdded,
  ItemRejected,
  ItemReopened,
  ItemUpdated,
  itemStream,
} from "@foldwork/events";
import type { Item, Rows } from "@foldwork/projections";
import { confirmationKind } from "./policy.ts";

/**
 * Returns the item with only the confirmations that still count: those made before the first claim
 * or since the latest claim. A rejection, a reopening or a change of content starts the count
 * afresh.
 */
export async function withValidConfirmations(rows: Rows, item: Item): Promise<Item> {
  if (item.confirmedBy.length === 0 || item.completion.kind === "self") return item;
  let beforehand: Set<string> | undefined;
  let counting = new Set<string>();
  for await (const event of rows.source.stream(rows.scope, itemStream(item.id), 0)) {
    if (
      ItemRejected.is(event) ||
      ItemReopened.is(event) ||
      (ItemUpdated.is(event) && changesContent(event.data.changes))
    ) {
      [beforehand, counting] = [undefined, new Set()];
    } else if (ItemClaimed.is(event)) {
      beforehand ??= counting;
      counting = new Set(beforehand);
    } else if (ItemConfirmed.is(event) || ItemEvidenceAdded.is(event)) {
      const { kind, author } = event.data.evidence;
      if (kind === confirmationKind && author !== null) counting.add(author);
    }
  }
  return { ...item, confirmedBy: item.confirmedBy.filter((owner) => counting.has(owner)) };
}

/** Whether the changes alter an item's content, rather than when or by whom it is worked on. */
export function changesContent(changes: object): boolean {
  return ["title", "description", "data", "refs", "input"].some((name) => name in changes);
}
