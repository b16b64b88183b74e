// The rules for a cascade's effect on one descendant. The descendant is blocked or snoozed in the
// usual way, and `holds` records which items hold it, so that lifting one hold leaves the others.

import {
  ItemBlocked,
  type ItemHold,
  ItemHoldsChanged,
  ItemReleased,
  ItemUpdated,
  quote,
  sameJson,
} from "@foldwork/events";
import type { Item } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";

import { facts, unblock } from "./rules.ts";

export type HoldKind = "block" | "snooze";

const kindOf = ({ until }: ItemHold): HoldKind => (until === null ? "block" : "snooze");
const ofKind = ({ holds = [] }: Item, kind: HoldKind): ItemHold[] =>
  holds.filter((hold) => kindOf(hold) === kind);

export function impose(item: Item, hold: ItemHold, now: string): Decision {
  const kind = kindOf(hold);
  const known = ofKind(item, kind);
  const others = known.length > 0 ? known.filter(({ by }) => by !== hold.by) : ownHold(item, kind);
  return settle(item, kind, [...others, hold], now);
}

export function lift(item: Item, by: string, kind: HoldKind, now: string): Decision {
  return settle(
    item,
    kind,
    ofKind(item, kind).filter((hold) => hold.by !== by),
    now,
  );
}

/** Returns the item's own block or snooze as a hold, so that it outlasts a cascaded hold. */
function ownHold({ id: by, status, snoozedUntil }: Item, kind: HoldKind): ItemHold[] {
  if (kind === "block") return status === "blocked" ? [{ by, until: null }] : [];
  return snoozedUntil === null ? [] : [{ by, until: snoozedUntil }];
}

/** Replaces the item's holds of one kind with `next`, and updates its status or snooze to match. */
function settle(item: Item, kind: HoldKind, next: readonly ItemHold[], now: string): Decision {
  const cascaded = next.some(({ by }) => by !== item.id);
  const holds = [...ofKind(item, kind === "block" ? "snooze" : "block"), ...(cascaded ? next : [])];
  const change = kind === "block" ? settleBlock(item, next) : settleSnooze(item, next, now);
  if (change.length === 0 && sameJson(holds, item.holds ?? [])) return [];
  return [...change, ItemHoldsChanged.of({ id: item.id, holds })];
}

function settleBlock(item: Item, [hold]: readonly ItemHold[]): Decision {
  if (hold && item.status === "blocked") return [];
  if (hold) {
    const forced = item.lease ? true : undefined;
    return [
      ItemBlocked.of({ ...facts(item), reason: `item ${quote(hold.by)} is blocked`, forced }),
    ];
  }
  return item.status === "blocked" ? unblock(item) : [];
}

function settleSnooze(item: Item, holds: readonly ItemHold[], now: string): Decision {
  const snoozedUntil =
    holds
      .map(({ until }) => until)
      .sort()
      .at(-1) ?? null;
  const stops = item.lease && snoozedUntil !== null && snoozedUntil > now;
  const update = { ...facts(item), changes: { snoozedUntil }, labelsAdded: [], labelsRemoved: [] };
  return [
    ...(snoozedUntil === item.snoozedUntil ? [] : [ItemUpdated.of(update)]),
    ...(stops ? [ItemReleased.of({ ...facts(item), forced: true })] : []),
  ];
}
