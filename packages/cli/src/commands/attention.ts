import type {
  Authority,
  Binding,
  BindingStatus,
  CommandOptions,
  Mode,
  ScopedEngine,
} from "@foldwork/engine";
import type { Command } from "commander";
import {
  changing,
  each,
  everyRow,
  listing,
  oneOf,
  reading,
  subcommand,
  time,
  wholeNumber,
  writing,
} from "../arguments.ts";
import { existing, withEngine, withView } from "../session.ts";
import { counted } from "../text.ts";
import { authorities, bindingStatuses, modes } from "../words.ts";

interface ListFlags {
  readonly limit?: number;
  readonly target?: string;
  readonly item?: string;
  readonly status?: BindingStatus[];
  readonly all?: boolean;
  readonly allNamespaces?: boolean;
}

interface BindFlags extends CommandOptions {
  readonly id?: string;
  readonly mode?: Mode;
  readonly authority?: Authority;
  readonly maxChars?: number;
  readonly parents: boolean;
}

export function addAttentionCommands(program: Command): void {
  const parent = program
    .command("attention")
    .description("see and change who attends to which item");
  addQueries(parent);
  addChanges(parent);
}

function addQueries(parent: Command): void {
  listing(
    subcommand(
      parent,
      "list",
      "list active and paused bindings, oldest first",
      "attention list --target agent:a",
    ),
  )
    .option("--all", "include superseded and stopped bindings")
    .option(
      "--status <status>",
      "only with this status; may be repeated",
      (text, before?: string[]) => each(oneOf(...bindingStatuses)(text), before),
    )
    .option("--target <target>", "only those of this target")
    .option("--item <id>", "only those on this item")
    .option("--all-namespaces", "every namespace of the realm")
    .action(list);

  reading(subcommand(parent, "show <id>", "show a binding", "attention show lead")).action(
    (id: string, _: unknown, command: Command) =>
      withView(command, async (view, out) => {
        const binding = existing(await view.attention.get(id), "binding", id);
        const { itemId: item, target, status, mode, authority, context, revision } = binding;
        await out.fields(binding, {
          ...{ id, item, target, status, until: binding.pausedUntil },
          "superseded by": binding.supersededBy,
          ...{ mode, authority },
          context: `${counted(context.maxChars, "character")}, ${context.includeParents ? "with" : "without"} parents`,
          ...{ created: binding.createdAt, updated: binding.updatedAt, revision },
        });
      }),
  );

  reading(
    subcommand(
      parent,
      "context <id>",
      "print a binding's text for a prompt",
      "attention context lead",
    ),
  ).action((id: string, _: unknown, command: Command) =>
    withView(command, async (view, out) => {
      const context = await view.attention.context(id);
      await out.value(context, ...context.text.split("\n"));
    }),
  );
}

function addChanges(parent: Command): void {
  const step = (usage: string, description: string, example: string): Command =>
    changing(subcommand(parent, usage, description, `attention ${example}`));

  writing(
    subcommand(
      parent,
      "bind <item> <target>",
      "point a target at a live item",
      "attention bind release agent:a --id lead --mode coordinate",
    ),
  )
    .option("--id <id>", "the binding's id (default: a UUIDv7)")
    .option("--mode <mode>", `${modes.join(", ")} (default: pursue)`, oneOf(...modes))
    .option(
      "--authority <authority>",
      `${authorities.join(", ")} (default: add_evidence)`,
      oneOf(...authorities),
    )
    .option("--max-chars <n>", "the longest context text (default: 4096)", wholeNumber)
    .option("--no-parents", "leave the item's parents out of the context")
    .action(
      (
        itemId: string,
        target: string,
        { maxChars, parents, ...flags }: BindFlags,
        command: Command,
      ) =>
        change(command, (attention) =>
          attention.bind({
            ...flags,
            itemId,
            target,
            context: { maxChars, includeParents: parents },
          }),
        ),
    );

  step("pause <id>", "free a binding's target for a while", "pause lead --until +2h")
    .option("--until <time>", "when it resumes: an ISO time, or +2h from now", time)
    .action((id: string, flags: object, command: Command) =>
      change(command, (attention) => attention.pause(id, flags)),
    );
  step("resume <id>", "make a paused binding active", "resume lead").action(
    (id: string, flags: object, command: Command) =>
      change(command, (attention) => attention.resume(id, flags)),
  );
  step(
    "reassign <id> <target>",
    "replace a binding with one for another target",
    "reassign lead agent:b",
  ).action((id: string, target: string, flags: object, command: Command) =>
    change(command, (attention) => attention.reassign(id, { ...flags, target })),
  );
  step("stop <id>", "end a binding", "stop lead").action(
    (id: string, flags: object, command: Command) =>
      change(command, (attention) => attention.stop(id, flags)),
  );

  writing(
    subcommand(
      parent,
      "prune",
      "remove superseded and stopped bindings",
      "attention prune --before -30d",
    ),
  )
    .option("--before <time>", "only those that ended before this", time)
    .action((flags: object, command: Command) =>
      withEngine(command, async ({ engine, out }) => {
        const pruned = await engine.attention.prune(flags);
        await out.value(pruned, `Pruned ${counted(pruned.count, "binding")}.`);
      }),
    );
}

function list(flags: ListFlags, command: Command): Promise<void> {
  const { limit, target, item: itemId, all, allNamespaces } = flags;
  const status = flags.status ?? (all ? bindingStatuses : (["active", "paused"] as const));
  const filter = { target, itemId, status, allNamespaces };
  return withView(command, (view, out) =>
    out.table(
      everyRow((page) => view.attention.list({ ...filter, ...page }), limit),
      {
        namespace: (binding) => (allNamespaces ? binding.namespace : null),
        id: (binding) => binding.id,
        target: (binding) => binding.target,
        item: (binding) => binding.itemId,
        mode: (binding) => binding.mode,
        status: (binding) => binding.status,
        until: (binding) => binding.pausedUntil,
      },
      "No bindings.",
    ),
  );
}

function change(
  command: Command,
  run: (attention: ScopedEngine["attention"]) => Promise<Binding>,
): Promise<void> {
  return withEngine(command, async ({ engine, out }) => {
    const binding = await run(engine.attention);
    const { id, target, itemId, status, pausedUntil } = binding;
    const until = pausedUntil ? ` until ${pausedUntil}` : "";
    await out.value(binding, `${id} (${target} on ${itemId}) is ${status}${until}`);
  });
}
