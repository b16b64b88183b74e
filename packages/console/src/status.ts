// The one place that decides which status a row shows, and whether its reason is a fault.
import type { ConsumerStatus, Graph, Mailbox, Run, Task } from "@foldwork/engine";
import type { Status } from "./server.ts";

export type ProjectionStatus = Status["projections"][number];
export type GraphNode = Graph["nodes"][number];

export type Stated =
  | { readonly item: GraphNode; readonly reason?: string | null }
  | { readonly run: Run }
  | { readonly task: Task }
  | { readonly mailbox: Mailbox }
  | { readonly consumer: ConsumerStatus }
  | { readonly projection: ProjectionStatus };

interface Shown {
  /** The badge's text, and the class that gives its colour. */
  readonly state: string;
  readonly reason: string | null | undefined;
  readonly isFault: boolean;
}

export function statusOf(row: Stated): Shown {
  const [state, reason] = stateAndReasonOf(row);
  return {
    state,
    reason,
    isFault: !["completed", "cancelled", "cancelling", "paused"].includes(state),
  };
}

function stateAndReasonOf(row: Stated): [string, Shown["reason"]] {
  if ("item" in row) {
    const { phase, ready, status } = row.item;
    return [phase ?? (ready ? "ready" : status === "open" ? "waiting" : status), row.reason];
  }
  if ("run" in row) {
    const { status, stopping, closedAt, reason, pause } = row.run;
    const isStopping = stopping !== null && closedAt === null && status !== "repair_required";
    return [
      isStopping ? (stopping === "failed" ? "failing" : "cancelling") : status,
      reason ?? pause?.reason,
    ];
  }
  if ("task" in row)
    return [row.task.status, row.task.status === "completed" ? null : row.task.lastError];
  if ("mailbox" in row) {
    const { parked, lease, pending, processing, lastError } = row.mailbox;
    if (!(parked || lease || pending || processing)) return ["idle", null];
    return [parked ? "parked" : lease ? "in_progress" : "pending", lastError];
  }
  if ("consumer" in row) {
    const { fault, holder } = row.consumer;
    return [
      fault ? (holder ? "retrying" : "stopped") : holder ? "running" : "idle",
      fault?.message,
    ];
  }
  const { fault, rebuilding, lag } = row.projection;
  return [
    fault ? "halted" : rebuilding !== null ? "rebuilding" : lag > 0 ? "behind" : "caught_up",
    fault?.message,
  ];
}
