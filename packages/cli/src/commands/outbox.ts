import type { Task, TaskStatus } from "@foldwork/engine";
import type { Command } from "commander";
import {
  allRows,
  each,
  everyRow,
  listing,
  oneOf,
  reading,
  subcommand,
  time,
  writing,
} from "../arguments.ts";
import { existing, withEngine, withView } from "../session.ts";
import { counted, describeLease, shorten } from "../text.ts";

interface Selection {
  readonly backend?: string;
  readonly instance?: string;
  readonly source?: string;
}

interface ListFlags extends Selection {
  readonly limit?: number;
  readonly status?: TaskStatus[];
  readonly all?: boolean;
  readonly allNamespaces?: boolean;
}

const unsettled = ["pending", "in_progress", "failed", "dead_letter"] as const;
const statuses = [...unsettled, "completed", "discarded"] as const;

export function addOutboxCommands(program: Command): void {
  const parent = program.command("outbox").description("see and mend deliveries to other systems");
  reading(subcommand(parent, "status", "count tasks, backlogs and dead letters", "outbox status"))
    .option("--all-namespaces", "every namespace of the realm")
    .action(status);
  selecting(
    listing(subcommand(parent, "list", "list unsettled tasks", "outbox list --status dead_letter")),
  )
    .option(
      "--status <status>",
      `${statuses.join(", ")}; may be repeated`,
      (text, before?: string[]) => each(oneOf(...statuses)(text), before),
    )
    .option("--all", "completed and discarded ones too")
    .option("--all-namespaces", "every namespace of the realm")
    .action(list);
  reading(
    subcommand(parent, "show <key>", "show a task with its payload", "outbox show search/7/0"),
  ).action(show);
  addChanges(parent);
}

function addChanges(parent: Command): void {
  const change = (usage: string, description: string, ...examples: string[]): Command =>
    writing(subcommand(parent, usage, description, ...examples));

  selecting(
    change(
      "requeue [key]",
      "give dead letters, by default all, their attempts again",
      "outbox requeue search/7/0",
      "outbox requeue --backend search",
    ),
  ).action((key: string | undefined, flags: Selection, command: Command) =>
    withEngine(command, async ({ engine, out }) => {
      const requeued = await engine.outbox.requeue({ ...flags, key });
      await out.value(requeued, `Requeued ${counted(requeued.count, "task")}.`);
    }),
  );
  change(
    "discard <key>",
    "give up a dead letter, and let the tasks behind it go",
    'outbox discard search/7/0 --reason "sent by hand"',
  )
    .option("--reason <text>", "why")
    .action((key: string, flags: object, command: Command) =>
      withEngine(command, async ({ engine, out }) =>
        out.value(await engine.outbox.discard(key, flags), `${key} is discarded`),
      ),
    );
  change("prune", "remove completed and discarded tasks", "outbox prune --before -30d")
    .option("--before <time>", "only those that settled before this", time)
    .action((flags: object, command: Command) =>
      withEngine(command, async ({ engine, out }) => {
        const pruned = await engine.outbox.prune(flags);
        await out.value(pruned, `Pruned ${counted(pruned.count, "task")}.`);
      }),
    );
}

function selecting(command: Command): Command {
  return command
    .option("--backend <name>", "only those for this backend")
    .option("--instance <name>", "only those for this instance")
    .option("--source <name>", "only those from this source");
}

function status({ allNamespaces }: ListFlags, command: Command): Promise<void> {
  return withView(command, async ({ outbox }, out) => {
    const summary = await outbox.summary({ allNamespaces });
    const backlog = await allRows((page) => outbox.backlog({ allNamespaces, ...page }));
    const deadLetters = await allRows((page) => outbox.deadLetters({ allNamespaces, ...page }));
    await out.fields({ summary, backlog, deadLetters }, summary);
    if (out.json) return;
    if (backlog.length > 0) await out.say("", "Backlog:");
    await out.table(backlog, {
      target: describeTarget,
      tasks: (group) => group.count,
      since: (group) => group.oldestAt,
    });
    if (deadLetters.length > 0) await out.say("", "Dead letters:");
    await out.table(deadLetters, {
      target: describeTarget,
      source: (group) => group.source,
      tasks: (group) => group.count,
      since: (group) => group.oldestAt,
      error: (group) => shorten(group.lastError ?? "", 60),
    });
  });
}

function list(flags: ListFlags, command: Command): Promise<void> {
  const { limit, backend, instance, source, allNamespaces } = flags;
  const status = flags.status ?? (flags.all ? statuses : unsettled);
  const filter = { status, backend, instance, source, allNamespaces };
  return withView(command, (view, out) =>
    out.table(
      everyRow((page) => view.outbox.list({ ...filter, ...page }), limit),
      {
        namespace: (task) => (allNamespaces ? task.namespace : null),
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
      "No tasks.",
    ),
  );
}

function show(key: string, _: unknown, command: Command): Promise<void> {
  return withView(command, async (view, out) => {
    const task = existing(await view.outbox.get(key), "task", key);
    const { source, operation, payload, lease, attempts, retry } = task;
    await out.fields(task, {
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
  });
}

function describeStatus({ status, held }: Task): string {
  return held ? `${status} (held)` : status;
}

function describeTarget({ target: { backend, instance, kind } }: Pick<Task, "target">): string {
  return `${backend}${instance === undefined ? "" : `/${instance}`}${kind === undefined ? "" : ` (${kind})`}`;
}
