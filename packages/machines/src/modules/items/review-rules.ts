import type { Json } from "@foldwork/events";
import {
  type Completion,
  FoldworkError,
  ItemClosed,
  ItemConfirmed,
  ItemEscalated,
  ItemEvidenceAdded,
  limits,
  liveStatuses,
  quote,
  sameJson,
} from "@foldwork/events";
import { type Item, isUnwinding, isWaiting } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";
import type { TokenOptions } from "../../kernel/lease.ts";
import type { ValidEvidence } from "./inputs.ts";
import { confirmationKind, isPolicyMet, isTighter } from "./policy.ts";
import { close, facts, name, release, requireStatus, submit } from "./rules.ts";

type Vote = Pick<ValidEvidence, "text" | "refs" | "data"> & { owner: string };

/**
 * Decides a confirmation. `counting` lists the owners whose confirmations count for the current
 * attempt.
 */
export function confirm(
  item: Item,
  counting: readonly string[],
  { owner, text, refs, data }: Vote,
  id: string,
): Decision {
  requireStatus(item, "confirm", ...liveStatuses);
  if (item.rejection !== null && item.status !== "in_review") {
    const message = `${name(item)} was rejected, and no new work has been handed in; confirm it once it is in review`;
    throw new FoldworkError("illegal_transition", message, { id: item.id, status: item.status });
  }
  const isNew = !item.confirmedBy.includes(owner);
  if (isNew && item.confirmedBy.length >= limits.confirmations) {
    const message = `${name(item)} may have at most ${limits.confirmations} confirmations`;
    throw new FoldworkError("limit_exceeded", message);
  }
  const evidence = { id, kind: confirmationKind, author: owner, text, refs, data };
  // `confirmedBy` lists an owner once, so confirming a later attempt is recorded only as evidence.
  const record = isNew
    ? ItemConfirmed.of({ ...facts(item), evidence })
    : ItemEvidenceAdded.of({ id: item.id, evidence });
  const confirmed = counting.includes(owner) ? [] : [record];
  const met = isPolicyMet({ ...item, confirmedBy: [...new Set([...counting, owner])] });
  if (item.status !== "in_review" || !met || isWaiting(item)) return confirmed;
  return [...confirmed, ItemClosed.of({ ...facts(item), status: "completed" })];
}

export function escalate(item: Item, { completion }: { completion: Completion }): Decision {
  requireStatus(item, "escalate", ...liveStatuses);
  if (sameJson(completion, item.completion)) return [];
  if (isTighter(completion, item.completion))
    return [ItemEscalated.of({ ...facts(item), completion })];
  throw new FoldworkError(
    "illegal_transition",
    `${name(item)} has the policy ${quote(item.completion)}; escalate goes only from self to another policy, or to a higher quorum`,
    { id: item.id, completion: item.completion },
  );
}

/**
 * Decides what happens when a handler returns: usually the item is completed or submitted. An item
 * that gained a child or a blocker meanwhile is released to wait for it, and the output is kept as
 * evidence.
 */
export function finish(
  item: Item,
  holder: TokenOptions & { output?: Json },
  newId: () => string,
): Decision {
  if (isUnwinding(item)) return release(item, holder);
  if (isWaiting(item))
    return [...release(item, holder), ...earlyOutput(item, holder.output, newId)];
  // Reworked items always go to review: a confirmation after a rejection was for the rejected work.
  const isRework = item.rejection !== null && item.completion.kind !== "self";
  return isPolicyMet(item) && !isRework ? close(item, holder) : submit(item, holder);
}

function earlyOutput({ id, owner }: Item, output: Json | undefined, newId: () => string): Decision {
  if (output === undefined) return [];
  const said =
    typeof output === "string" ? { text: output, data: null } : { text: null, data: output };
  const evidence = { id: newId(), kind: "output", author: owner, refs: [], ...said };
  return [ItemEvidenceAdded.of({ id, evidence })];
}
