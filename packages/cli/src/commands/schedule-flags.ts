// The flags that define a schedule.

import type { CommandOptions, Json, NewSchedule, Priority, Schedule } from "@foldwork/engine";
import type { Command } from "commander";
import { durationMs, each, json, oneOf, time, wholeNumber } from "../arguments.ts";
import { kebab } from "../derive/flags.ts";
import { priorities } from "../words.ts";

interface TriggerFlags {
  readonly cron?: string;
  readonly timeZone?: string;
  readonly every?: number;
  readonly start?: string;
  readonly end?: string;
  readonly once?: string;
}

interface TargetFlags {
  readonly item?: string;
  readonly idPrefix?: string;
  readonly priority?: Priority;
  readonly itemLabel?: string[];
  readonly parent?: string[];
  readonly data?: Json;
  readonly group?: string;
  readonly job?: string;
  readonly input?: Json;
  readonly timeout?: number;
  readonly mailbox?: string;
  readonly reason?: string;
  readonly handler?: string;
  readonly payload?: Json;
}

interface ScheduleFlags
  extends TriggerFlags,
    TargetFlags,
    CommandOptions,
    Pick<NewSchedule, "name" | "description" | "overlap" | "missingTarget"> {
  readonly label?: string[];
  readonly misfire?: Schedule["misfire"]["kind"];
  readonly grace?: number;
  readonly within?: number;
  readonly maxAttempts?: number;
  readonly horizon?: number;
  readonly horizonDays?: number;
}

type Flag = keyof ScheduleFlags;

export const triggerFlags = ["cron", "timeZone", "every", "start", "end", "once"] as const;

export function withTrigger(command: Command): Command {
  return command
    .option("--cron <expression>", "fire at these times, such as '0 2 * * *' or @daily")
    .option("--time-zone <zone>", "with --cron: such as Europe/Paris (default: UTC)")
    .option("--every <duration>", "fire at this interval, such as 15m", durationMs)
    .option("--start <time>", "with --every: the first time (default: now)", time)
    .option("--end <time>", "with --every: no time after this", time)
    .option("--once <time>", "fire once: an ISO time, or +2h from now", time);
}

export function withSchedule(command: Command): Command {
  return withTrigger(command)
    .option("--item <title>", "create an item each time")
    .option("--id-prefix <prefix>", "with --item: backup gives backup-1, backup-2 and so on")
    .option("--priority <priority>", `with --item: ${priorities.join(", ")}`, oneOf(...priorities))
    .option("--item-label <label>", "with --item: its label; may be repeated", each)
    .option("--parent <id>", "with --item: its parent; may be repeated", each)
    .option("--data <json>", "with --item: your own JSON", json)
    .option("--group <group>", "with --item: its group")
    .option("--job <name>", "enqueue this job each time; it takes the flags of --item too")
    .option("--input <json>", "with --job: what its handler gets", json)
    .option("--timeout <duration>", "with --job: how long one claim of it may take", durationMs)
    .option("--mailbox <target>", "signal this mailbox each time")
    .option("--reason <reason>", "with --mailbox: why it should wake (default: the schedule's id)")
    .option("--handler <name>", "have a worker call this handler each time")
    .option("--payload <json>", "with --mailbox or --handler: your own JSON", json)
    .option(
      "--misfire <policy>",
      "which missed times run: latest (default), skip or catch_up",
      oneOf("latest", "skip", "catch_up"),
    )
    .option("--grace <duration>", "with skip: how late a time may be (default: 30s)", durationMs)
    .option("--within <duration>", "with catch_up: how far back to go", durationMs)
    .option(
      "--overlap <policy>",
      "while the last one is in flight: skip (default), queue or allow",
      oneOf("skip", "queue", "allow"),
    )
    .option(
      "--missing-target <policy>",
      "when the target is gone: misfire (default) or skip",
      oneOf("misfire", "skip"),
    )
    .option("--max-attempts <n>", "how often a delivery is tried", wholeNumber)
    .option("--horizon <n>", "how many occurrences are kept pending (default: 1)", wholeNumber)
    .option("--horizon-days <n>", "how many days ahead they are planned at most", wholeNumber)
    .option("--name <name>", "the schedule's name (default: its id)")
    .option("--description <text>", "the schedule's description")
    .option("--label <label>", "the schedule's label; may be repeated", each);
}

export function scheduleOf(id: string, command: Command): NewSchedule & CommandOptions {
  const flags = command.opts<ScheduleFlags>();
  const { name, description, overlap, missingTarget, maxAttempts, actor, requestId } = flags;
  return {
    ...{ name, description, overlap, missingTarget, actor, requestId },
    labels: flags.label,
    trigger: triggerOf(command),
    target: targetOf(id, command),
    misfire: misfireOf(command),
    retry: { maxAttempts },
    horizon: { count: flags.horizon, days: flags.horizonDays },
  };
}

export function triggerOf(command: Command): NewSchedule["trigger"] {
  const { cron, timeZone, every, start, end, once } = command.opts<TriggerFlags>();
  exactlyOne(command, "cron", "every", "once");
  onlyWith(command, cron !== undefined, "--cron", "timeZone");
  onlyWith(command, every !== undefined, "--every", "start", "end");
  if (cron !== undefined) return { kind: "cron", expression: cron, timeZone };
  if (every !== undefined) return { kind: "interval", everyMs: every, startAt: start, endAt: end };
  return { kind: "once", at: once ?? "" };
}

function targetOf(id: string, command: Command): NewSchedule["target"] {
  const flags = command.opts<TargetFlags>();
  const { item: title, job, input, mailbox, handler, reason = id, payload } = flags;
  const makesItem = title !== undefined || job !== undefined;
  exactlyOne(command, "item", "job", "mailbox", "handler");
  onlyWith(
    command,
    makesItem,
    "--item or --job",
    "idPrefix",
    "priority",
    "itemLabel",
    "parent",
    "data",
    "group",
  );
  onlyWith(command, job !== undefined, "--job", "input", "timeout");
  onlyWith(command, mailbox !== undefined, "--mailbox", "reason");
  onlyWith(command, !makesItem, "--mailbox or --handler", "payload");
  if (mailbox !== undefined) return { kind: "mailbox", target: mailbox, reason, payload };
  if (handler !== undefined) return { kind: "handler", name: handler, payload };
  const { idPrefix, priority, itemLabel: labels, parent, data, group } = flags;
  const options = { idPrefix, priority, labels, parent, data, group };
  return job === undefined
    ? { kind: "item", item: { title: title ?? "", ...options } }
    : { kind: "job", name: job, input, options: { ...options, timeoutMs: flags.timeout } };
}

function misfireOf(command: Command): NewSchedule["misfire"] {
  const { misfire: kind = "latest", grace, within } = command.opts<ScheduleFlags>();
  onlyWith(command, kind === "skip", "--misfire skip", "grace");
  onlyWith(command, kind === "catch_up", "--misfire catch_up", "within");
  if (kind === "latest") return { kind };
  if (kind === "skip") return { kind, graceMs: grace };
  return { kind, withinMs: within ?? command.error("--misfire catch_up needs --within") };
}

export function givenOf(command: Command, flags: readonly Flag[]): Flag[] {
  return flags.filter((flag) => command.getOptionValue(flag) !== undefined);
}

function exactlyOne(command: Command, ...flags: readonly Flag[]): void {
  if (givenOf(command, flags).length === 1) return;
  command.error(`give exactly one of ${flags.map(spelled).join(", ")}`);
}

/**
 * Refuses the `flags` unless the flag that they need is `met`. They would have no effect, and the
 * user expects one.
 */
function onlyWith(command: Command, met: boolean, needed: string, ...flags: readonly Flag[]): void {
  const [stray] = givenOf(command, flags);
  if (stray && !met) command.error(`${spelled(stray)} needs ${needed}`);
}

function spelled(flag: Flag): string {
  return `--${kebab(flag)}`;
}
