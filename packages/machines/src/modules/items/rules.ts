import type { Json } from "@foldwork/events";
import {
  FoldworkError,
  finishedStatuses,
  ItemBlocked,
  ItemClosed,
  ItemEvidenceAdded,
  ItemReady,
  ItemRejected,
  ItemReleased,
  ItemReopened,
  type ItemStatus,
  ItemSubmitted,
  ItemUnblocked,
  type Lease,
  liveStatuses,
  quote,
  sameJson,
} from "@foldwork/events";
import {
  type Evidence,
  type Item,
  isGated,
  isLive,
  isReadyAndUnleased,
  isUnwinding,
  isWaiting,
} from "@foldwork/projections";
import * as checks from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";
import { describeLease, requireLease, type TokenOptions } from "../../kernel/lease.ts";
import { endJob } from "./ending-rules.ts";
import { facts, name } from "./facts.ts";
import type { CloseOptions, HolderOptions, ValidEvidence } from "./inputs.ts";
import { confirmationKind, describeUnmet, isPolicyMet } from "./policy.ts";

export { facts, name };

type Finishing = TokenOptions & { readonly output?: Json };

export function release(item: Item, holder: HolderOptions, retryAt?: string): Decision {
  const forced = requireHolder(item, holder);
  requireStatus(item, "release", "in_progress");
  return [ItemReleased.of({ ...facts(item), forced, retryAt })];
}

/**
 * Returns `item.ready` if the item is ready and not yet recorded as such. An item whose lease has
 * expired is announced only once the expiry is recorded.
 */
export function announce(item: Item, now: string): Decision {
  const unannounced = item.readySince === null && isReadyAndUnleased(item, now);
  return unannounced ? [ItemReady.of(facts(item))] : [];
}

export function submit(item: Item, { token, output }: Finishing): Decision {
  leaseOf(item, token);
  return [ItemSubmitted.of({ ...facts(item), output })];
}

export function reject(item: Item, { reason }: { reason: string }): Decision {
  requireStatus(item, "reject", "in_review");
  return [ItemRejected.of({ ...facts(item), reason })];
}

export function block(item: Item, input: HolderOptions & { reason?: string }): Decision {
  const forced = requireHolder(item, input);
  requireStatus(item, "block", ...liveStatuses);
  const reason = input.reason ?? null;
  if (item.status === "blocked" && item.reason === reason) return [];
  return [ItemBlocked.of({ ...facts(item), reason, forced })];
}

export function unblock(item: Item): Decision {
  requireStatus(item, "unblock", "blocked");
  const resubmitted = item.submitted && ItemSubmitted.of({ ...facts(item), ...item.submitted });
  return [ItemUnblocked.of(facts(item)), ...(resubmitted ? [resubmitted] : [])];
}

export function close(item: Item, input: CloseOptions): Decision {
  const { status = "completed", reason, output } = input;
  const forced = requireHolder(item, input);
  requireStatus(item, "close", ...liveStatuses);
  // A job that is already unwinding is ended by its worker, once nothing is left to undo.
  if (status !== "completed")
    return endJob(
      item,
      { status, reason },
      { forced, output, owes: isUnwinding(item) || undefined },
    );
  if (isUnwinding(item)) {
    const message = `${name(item)} is undoing its steps, so it cannot be completed`;
    throw new FoldworkError("illegal_transition", message, { id: item.id });
  }
  if (!forced && isWaiting(item)) {
    const cause = isGated(item) ? "waits for a blocker" : "has a live child";
    throw new FoldworkError(
      "illegal_transition",
      `${name(item)} ${cause}, so it cannot be completed; see explain, and finish that first or force`,
      { id: item.id, waitingOn: item.waitingOn },
    );
  }
  if (!isPolicyMet(item)) {
    throw new FoldworkError(
      "illegal_transition",
      `${name(item)} needs ${describeUnmet(item)} before it can be completed; submit it, and have it confirmed`,
      { id: item.id, completion: item.completion },
    );
  }
  return [ItemClosed.of({ status, reason, forced, output, ...facts(item) })];
}

/** Whether the item can close automatically, provided that all its children are completed. */
export function mayAutoClose(item: Item): boolean {
  return item.autoClose && isLive(item) && !item.lease && !isWaiting(item) && isPolicyMet(item);
}

export function autoClose(item: Item): Decision {
  return [ItemClosed.of({ ...facts(item), status: "completed", auto: true })];
}

export function dismiss(item: Item, { reason }: { reason?: string }): Decision {
  requireStatus(item, "dismiss", "failed");
  return [ItemClosed.of({ ...facts(item), status: "cancelled", reason })];
}

export function reopen(item: Item): Decision {
  requireStatus(item, "reopen", ...finishedStatuses);
  return [ItemReopened.of({ ...facts(item), owner: null, claimedAt: null })];
}

export function addEvidence(
  item: Item,
  evidence: ValidEvidence & { id: string },
  existing: Evidence | undefined,
  createdAt?: string,
): Decision {
  if (evidence.kind === confirmationKind) {
    throw new FoldworkError(
      "forbidden",
      `evidence of the kind "${confirmationKind}" is made only by confirm`,
    );
  }
  if (!existing) return [ItemEvidenceAdded.of({ id: item.id, evidence, createdAt })];
  const { id, kind, text, author, refs, data } = existing;
  if (sameJson({ id, kind, text, author, refs, data }, evidence)) return [];
  throw new FoldworkError(
    "conflict",
    `${name(item)} already has other evidence with the id ${quote(id)}; evidence never changes, so use a new id`,
    { id: item.id, evidenceId: id },
  );
}

export function requireNoJob(item: Item): void {
  if (item.job === undefined) return;
  throw new FoldworkError(
    "illegal_transition",
    `${name(item)} is the job ${quote(item.job)}, which only workers.jobs or jobs.claim can take`,
    { id: item.id, job: item.job },
  );
}

function leaseOf(item: Item, token: number): Lease {
  return requireLease(`${name(item)} (${item.status})`, item.lease, token);
}

/**
 * Throws unless the caller has the lease's token, passes `force`, or passes no token for an
 * unclaimed item. Returns the value for the event's `forced` field.
 */
function requireHolder(item: Item, { token, force }: HolderOptions): true | undefined {
  if (force) return true;
  if (token !== undefined) leaseOf(item, token);
  else if (item.lease) {
    throw new FoldworkError(
      "lease_lost",
      `${name(item)} is ${describeLease(item.lease)}; pass its token, or force`,
      { id: item.id, lease: item.lease },
    );
  }
  return undefined;
}

export function requireStatus(item: Item, action: string, ...allowed: readonly ItemStatus[]): void {
  checks.requireStatus(name(item), item.status, action, ...allowed);
}
