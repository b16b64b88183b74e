import type { Affected, Backlog, DeadLetters, Task } from "@foldwork/engine";
import { allRows } from "../arguments.ts";
import { type Invocation, type Presentation, type Printer, printLine } from "../derive/run.ts";
import type { Columns } from "../output.ts";
import { counted, describeLease, shorten } from "../text.ts";

const task: Printer<Task> = {
  noun: "task",
  columns: {
    key: (task) => task.key,
    status: describeStatus,
    target: describeTarget,
    operation: (task) => task.operation,
    "ordering key": (task) => task.orderingKey,
    attempts: (task) => task.attempts || null,
    "retry at": (task) => task.nextAttemptAt,
    owner: (task) => task.lease?.owner,
    error: (task) => shorten(task.lastError ?? "", 60),
  },
  show(task, { out }) {
    const { key, source, operation, payload, lease, attempts, retry } = task;
    return out.fields(task, {
      ...{ key, status: describeStatus(task), target: describeTarget(task) },
      ...{ source, operation, payload },
      "ordering key": task.orderingKey,
      lease: lease && describeLease(lease),
      attempts: attempts > 0 ? `${attempts} of ${retry.maxAttempts} used` : null,
      "retry at": task.nextAttemptAt,
      "last error": task.lastError,
      enqueued: task.createdAt,
      settled: task.settledAt,
    });
  },
  line: (task) =>
    `${task.key} is ${describeStatus(task)}${task.lease ? `, ${describeLease(task.lease)}` : ""}`,
};

const backlog: Columns<Backlog> = {
  target: describeTarget,
  tasks: (group) => group.count,
  since: (group) => group.oldestAt,
};

const dead: Columns<DeadLetters> = {
  target: describeTarget,
  source: (group) => group.source,
  ...backlog,
  error: (group) => shorten(group.lastError ?? "", 60),
};

async function printStatus(
  summary: Record<string, number>,
  { view: { outbox }, input, out }: Invocation,
): Promise<void> {
  const waiting = await allRows((page) => outbox.backlog({ ...input, ...page }));
  const deadLetters = await allRows((page) => outbox.deadLetters({ ...input, ...page }));
  await out.fields({ summary, backlog: waiting, deadLetters }, summary);
  if (out.json) return;
  if (waiting.length > 0) await out.say("", "Backlog:");
  await out.table(waiting, backlog);
  if (deadLetters.length > 0) await out.say("", "Dead letters:");
  await out.table(deadLetters, dead);
}

export const outbox: Presentation = {
  printers: {
    Task: task,
    Backlog: { noun: "waiting task", columns: backlog },
    DeadLetters: { noun: "dead letter", columns: dead },
  },
  specials: {
    "outbox.enqueue": { whenMissing: "create" },
    "outbox.summary": { print: printStatus },
    "outbox.requeue": printLine(({ count }: Affected) => `Requeued ${counted(count, "task")}.`),
    "outbox.prune": printLine(({ count }: Affected) => `Pruned ${counted(count, "task")}.`),
  },
};

function describeStatus({ status, held }: Task): string {
  return held ? `${status} (held)` : status;
}

function describeTarget({ target: { backend, instance, kind } }: Pick<Task, "target">): string {
  return `${backend}${instance === undefined ? "" : `/${instance}`}${kind === undefined ? "" : ` (${kind})`}`;
}
