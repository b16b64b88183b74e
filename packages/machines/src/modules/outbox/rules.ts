import { OutboxCompleted, OutboxDiscarded, OutboxRequeued, quote } from "@foldwork/events";
import type { Task } from "@foldwork/projections";
import { requireStatus } from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";
import { requireLease, type TokenOptions } from "../../kernel/lease.ts";
import type { TaskSelection } from "./api.ts";

export function complete(task: Task, { token }: TokenOptions): Decision {
  requireLease(name(task), task.lease, token);
  return [OutboxCompleted.of({ key: task.key })];
}

export function requeue(task: Task): Decision {
  requireStatus(name(task), task.status, "requeue it", "dead_letter");
  return [OutboxRequeued.of({ key: task.key })];
}

export function discard(task: Task, { reason }: { reason?: string }): Decision {
  requireStatus(name(task), task.status, "discard it", "dead_letter");
  return [OutboxDiscarded.of({ key: task.key, reason: reason ?? null })];
}

export function isSelected({ target, source }: Task, by: TaskSelection): boolean {
  return (
    (by.backend ?? target.backend) === target.backend &&
    (by.instance ?? target.instance) === target.instance &&
    (by.source ?? source) === source
  );
}

export function name({ key }: Task): string {
  return `task ${quote(key)}`;
}
