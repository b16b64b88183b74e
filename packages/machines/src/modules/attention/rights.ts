import { type Authority, FoldworkError, type Mode } from "@foldwork/events";
import type { Binding } from "@foldwork/projections";
import { name } from "../bindings/rules.ts";

export const rights = [
  "context",
  "addEvidence",
  "update",
  "escalate",
  "release",
  "block",
  "createChild",
  "link",
  "reassign",
  "requestClosure",
  "close",
  "renew",
  "finish",
] as const;

/** Something that a binding's handle may do, by the name of its method. */
export type Right = (typeof rights)[number];

const byMode: Record<Mode, { may: readonly Right[]; closesWith?: Authority }> = {
  pursue: {
    may: ["addEvidence", "update", "escalate", "release", "block", "renew", "finish"],
    closesWith: "close_if_policy_allows",
  },
  coordinate: {
    may: ["addEvidence", "update", "escalate", "createChild", "link", "reassign"],
    closesWith: "close_if_policy_allows",
  },
  review: { may: ["addEvidence"], closesWith: "close_own_review_item" },
  falsify: { may: ["addEvidence"], closesWith: "close_own_review_item" },
  judge: { may: ["addEvidence"], closesWith: "close_if_policy_allows" },
  observe: { may: [] },
};

/** Returns a binding's rights. Only an active binding has any. */
export function rightsOf({ status, mode, authority }: Binding): Right[] {
  if (status !== "active") return [];
  const { may, closesWith } = byMode[mode];
  const rights: Right[] = ["context", ...may];
  if (closesWith === authority) rights.push("close");
  if (closesWith && authority === "request_closure") rights.push("requestClosure");
  return rights;
}

export function requireRight(binding: Binding, right: Right): void {
  const rights = rightsOf(binding);
  if (rights.includes(right)) return;
  const { status, mode, authority } = binding;
  const why =
    status === "active"
      ? `in mode ${mode} with authority ${authority} it may only use ${rights.join(", ")}`
      : `it is ${status}`;
  throw forbidden(binding, `may not use ${right}: ${why}`);
}

/**
 * Throws if a binding that may not close its item sets `autoClose`, since finishing a child would
 * then close the item.
 */
export function requireUpdatable(binding: Binding, autoClose: unknown): void {
  if (autoClose === true && !rightsOf(binding).includes("close"))
    throw forbidden(binding, "may not set autoClose, since it may not close its item");
}

/** Throws for the edge kinds that would block or supersede another item. */
export function requireLinkable(binding: Binding, kind: unknown): void {
  if (kind === "blocks" || kind === "supersedes")
    throw forbidden(binding, `may not make ${kind} edges`);
}

export function forbidden(binding: Binding, problem: string): FoldworkError {
  return new FoldworkError("forbidden", `${name(binding)} ${problem}`, { id: binding.id });
}
