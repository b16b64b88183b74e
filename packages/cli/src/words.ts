import type { Authority, BindingStatus, ItemStatus, Mode, Priority } from "@foldwork/engine";

export const priorities: readonly Priority[] = ["critical", "high", "medium", "low", "backlog"];
export const finishedStatuses = ["completed", "failed", "cancelled"] as const;
export const statuses: readonly ItemStatus[] = [
  "open",
  "in_progress",
  "in_review",
  "blocked",
  ...finishedStatuses,
];
export const modes: readonly Mode[] = [
  "pursue",
  "coordinate",
  "review",
  "falsify",
  "judge",
  "observe",
];
export const authorities: readonly Authority[] = [
  "add_evidence",
  "request_closure",
  "close_own_review_item",
  "close_if_policy_allows",
];
export const bindingStatuses: readonly BindingStatus[] = [
  "active",
  "paused",
  "superseded",
  "stopped",
];
