// Completion policies: whose confirmation an item needs before it can be completed.
import type { Completion } from "@foldwork/events";
import type { Item } from "@foldwork/projections";

export const confirmationKind = "confirmation";

type Reviewed = Pick<Item, "completion" | "confirmedBy" | "claimedBy">;

export function isPolicyMet(item: Reviewed): boolean {
  const { completion, confirmedBy } = item;
  switch (completion.kind) {
    case "self":
      return true;
    case "host":
      return confirmedBy.some((owner) => owner === "host" || owner.startsWith("host:"));
    case "principal":
      return confirmedBy.some((owner) => owner.startsWith("principal:"));
    case "supervisor":
      return confirmedBy.includes(completion.key);
    case "quorum":
      return independentVotes(item) >= completion.n;
  }
}

export function describeUnmet(item: Reviewed): string {
  const { completion } = item;
  if (completion.kind === "quorum") {
    return `${completion.n} confirmations by owners who never claimed it (it has ${independentVotes(item)})`;
  }
  const who = completion.kind === "supervisor" ? completion.key : `a ${completion.kind}:… owner`;
  return `a confirmation by ${who}`;
}

export function isTighter(next: Completion, now: Completion): boolean {
  if (now.kind === "quorum") return next.kind === "quorum" && next.n > now.n;
  return now.kind === "self" && next.kind !== "self";
}

function independentVotes({ confirmedBy, claimedBy }: Reviewed): number {
  return confirmedBy.filter((owner) => !claimedBy.includes(owner)).length;
}
