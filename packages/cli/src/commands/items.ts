import type { CommandOptions, Item, ItemPatch, Json, Priority } from "@foldwork/engine";
import { type Command, Option } from "commander";
import {
  changing,
  each,
  json,
  oneOf,
  subcommand,
  time,
  wholeNumber,
  writing,
} from "../arguments.ts";
import { completionFlag } from "../completion.ts";
import type { Output } from "../output.ts";
import { withEngine } from "../session.ts";
import { describeLease } from "../text.ts";
import { priorities } from "../words.ts";

interface FieldFlags extends CommandOptions {
  readonly description?: string;
  readonly priority?: Priority;
  readonly label?: string[];
  readonly notBefore?: string;
  readonly snooze?: string;
  readonly due?: string;
  readonly data?: Json;
  readonly autoClose?: boolean;
  readonly maxAttempts?: number;
}

interface UpdateFlags extends FieldFlags {
  readonly clear?: (keyof typeof clearable)[];
}

const clearable = {
  description: "description",
  labels: "labels",
  "not-before": "notBefore",
  snooze: "snoozedUntil",
  due: "dueAt",
  data: "data",
} as const;

export function addItemCommands(program: Command): void {
  withFields(
    subcommand(
      program,
      "add <title>",
      "make an item",
      'add "Write the parser" --id parser --priority high --label core',
      'add "Ship" --blocked-by parser --parent release --due +7d',
    ),
  )
    .option("--id <id>", "its id (default: a UUIDv7)")
    .option("--id-prefix <prefix>", "number it: task gives task-1, task-2 and so on")
    .option("--label <label>", "a label; may be repeated", each)
    .option("--blocked-by <id>", "an item that must complete first; may be repeated", each)
    .option("--parent <id>", "its parent; may be repeated", each)
    .option(...completionFlag)
    .action((title: string, flags: FieldFlags, command: Command) =>
      withEngine(
        command,
        async ({ engine, out }) => {
          const item = await engine.items.create({ ...fieldsOf(flags), title });
          await out.value(item, item.id);
        },
        "create",
      ),
    );

  withFields(
    subcommand(
      program,
      "update <id>",
      "change a live item",
      "update parser --priority critical --add-label urgent",
      "update parser --snooze +2h --clear due",
    ),
    changing,
  )
    .option("--no-auto-close", "do not complete it with its last child")
    .option("--title <title>", "its title")
    .option("--label <label>", "replace its labels; may be repeated", each)
    .option("--add-label <label>", "add a label; may be repeated", each)
    .option("--remove-label <label>", "remove a label; may be repeated", each)
    .addOption(new Option("--clear <field...>", "unset fields").choices(Object.keys(clearable)))
    .action(
      (
        id: string,
        given: UpdateFlags & { addLabel?: string[]; removeLabel?: string[] },
        command: Command,
      ) =>
        withEngine(command, async ({ engine, out }) => {
          const { clear = [], addLabel: addLabels, removeLabel: removeLabels, ...flags } = given;
          const retry =
            flags.maxAttempts === undefined ? undefined : (await engine.items.get(id))?.retry;
          const cleared = Object.fromEntries(clear.map((name) => [clearable[name], null]));
          const fields = fieldsOf(flags, retry);
          const both = clear.find((name) => fields[clearable[name]] !== undefined);
          if (both) command.error(`${both} cannot be both set and cleared`);
          const patch = { ...fields, ...cleared, addLabels, removeLabels };
          const item = await engine.items.update(id, patch);
          await out.value(item, `${item.id} is at revision ${item.revision}`);
        }),
    );
}

/** What a command that changed an item prints. */
export function printItem(out: Output, item: Item): Promise<void> {
  const { id, status, lease, retryAt } = item;
  const held = lease ? `, ${describeLease(lease)}` : "";
  return out.value(
    item,
    `${id} is ${status}${held}${retryAt ? `, to be retried at ${retryAt}` : ""}`,
  );
}

function withFields(command: Command, common: (command: Command) => Command = writing): Command {
  return common(command)
    .option("--description <text>", "its description")
    .option("--priority <priority>", priorities.join(", "), oneOf(...priorities))
    .option("--not-before <time>", "not ready before this: an ISO time, or +2h from now", time)
    .option("--snooze <time>", "snoozed until this time", time)
    .option("--due <time>", "its deadline", time)
    .option("--data <json>", "your own JSON", json)
    .option("--max-attempts <n>", "how often it is tried", wholeNumber)
    .option("--auto-close", "complete it with its last child");
}

function fieldsOf(flags: FieldFlags, policy?: Item["retry"]): ItemPatch & CommandOptions {
  const { label: labels, snooze: snoozedUntil, due: dueAt, maxAttempts, ...same } = flags;
  const retry = maxAttempts === undefined ? undefined : { ...policy, maxAttempts };
  return { ...same, labels, snoozedUntil, dueAt, retry };
}
