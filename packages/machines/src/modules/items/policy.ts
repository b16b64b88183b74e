// Completion policies: whose confirmation an item needs before it can be completed.
import type { Completion } from "@foldwork/events";
import type { Item } from "@foldwork/projections";

export const confirmationKind = "confirmation";

type Reviewed = Pick<Item, "completion" | "confirmedBy" | "claimedBy">;

/** The owners whose confirmations the policy counts, and how many it needs. */
export function tally({ completion, confirmedBy, claimedBy }: Reviewed): {
  counted: string[];
  needed: number;
} {
  const counts = (owner: string): boolean => {
    switch (completion.kind) {
      case "self":
        return false;
      case "host":
        return owner === "host" || owner.startsWith("host:");
      case "principal":
        return owner.startsWith("principal:");
      case "supervisor":
        return owner === completion.key;
      case "quorum":
        return !claimedBy.includes(owner);
    }
  };
  const needed = completion.kind === "quorum" ? completion.n : Number(completion.kind !== "self");
  return { counted: confirmedBy.filter(counts), needed };
}

export function isPolicyMet(item: Reviewed): boolean {
  if (item.completion.kind === "self") return true;
  const { counted, needed } = tally(item);
  return counted.length >= needed;
}

export function describeUnmet(item: Reviewed): string {
  const { completion } = item;
  if (completion.kind === "quorum") {
    return `${completion.n} confirmations by owners who never claimed it (it has ${tally(item).counted.length})`;
  }
  const who = completion.kind === "supervisor" ? completion.key : `a ${completion.kind}:… owner`;
  return `a confirmation by ${who}`;
}

export function isTighter(next: Completion, now: Completion): boolean {
  if (now.kind === "quorum") return next.kind === "quorum" && next.n > now.n;
  return now.kind === "self" && next.kind !== "self";
}
