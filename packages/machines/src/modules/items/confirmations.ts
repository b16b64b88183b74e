// A confirmation is for the work that its author saw. It does not carry over to a later attempt.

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

/** The item with only the confirmations that count: those from before any claim, and since the last. */
export async function asConfirmedNow(rows: Rows, item: Item): Promise<Item> {
  if (item.confirmedBy.length === 0 || item.completion.kind === "self") return item;
  let beforehand: Set<string> | undefined;
  let counting = new Set<string>();
  for await (const event of rows.source.stream(rows.scope, itemStream(item.id), 0)) {
    if (
      ItemRejected.is(event) ||
      ItemReopened.is(event) ||
      (ItemUpdated.is(event) && rewords(event.data.changes))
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

/** Whether the changes alter what an item says, as against when and by whom it is worked. */
export function rewords(changes: object): boolean {
  return ["title", "description", "data", "refs", "input"].some((name) => name in changes);
}
