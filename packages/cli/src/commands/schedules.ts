import type { Command } from "commander";
import { subcommand, time, wholeNumber, writing } from "../arguments.ts";
import { describeSchedule } from "../printers/schedules.ts";
import { withEngine } from "../session.ts";
import {
  givenOf,
  scheduleOf,
  triggerFlags,
  triggerOf,
  withSchedule,
  withTrigger,
} from "./schedule-flags.ts";

interface PreviewFlags {
  readonly after?: string;
  readonly count?: number;
}

export function addSchedule(parent: Command): void {
  withSchedule(
    writing(
      subcommand(
        parent,
        "add <id>",
        "create a schedule, from one trigger and one target",
        "schedule add backup --cron '0 2 * * *' --time-zone Europe/Paris --item 'Back up'",
        "schedule add nudge --every 15m --mailbox agent:a --upsert",
      ),
    ),
  )
    .option("--upsert", "if it exists, make it be this")
    .option("--finish-due", "with --upsert: let occurrences that are already due finish")
    .action(add);
}

export function addPreview(parent: Command): void {
  withTrigger(
    subcommand(
      parent,
      "preview [id]",
      "print the next times of a schedule, or of a trigger",
      "schedule preview backup --count 10",
      "schedule preview --cron '30 2 * * *' --time-zone Europe/Paris",
    ),
  )
    .option("--after <time>", "only times after this (default: now)", time)
    .option("--count <n>", "how many (default: 5)", wholeNumber)
    .action(preview);
}

function add(
  id: string,
  { upsert, finishDue }: { upsert?: boolean; finishDue?: boolean },
  command: Command,
): Promise<void> {
  if (finishDue && !upsert) command.error("--finish-due goes with --upsert");
  const schedule = { ...scheduleOf(id, command), id, finishDue };
  return withEngine(
    command,
    async ({ engine, out }) => {
      const made = await engine.schedules[upsert ? "upsert" : "create"](schedule);
      await out.value(made, describeSchedule(made));
    },
    "create",
  );
}

function preview(id: string | undefined, flags: PreviewFlags, command: Command): Promise<void> {
  if ((id === undefined) === (givenOf(command, triggerFlags).length === 0))
    command.error("preview takes either a schedule's id or a trigger, such as --cron @daily");
  const given = id ?? triggerOf(command);
  const { after, count } = flags;
  return withEngine(
    command,
    async ({ engine, out }) => {
      const times = await engine.schedules.preview(given, { after, count });
      for (const at of times) await out.value({ at }, at);
      if (times.length === 0) await out.say("No more times.");
    },
    id === undefined ? "pretend" : "refuse",
  );
}
