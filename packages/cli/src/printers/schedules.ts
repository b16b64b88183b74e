import type { Occurrence, Receipt, Schedule } from "@foldwork/engine";
import type { Presentation, Printer } from "../derive/run.ts";
import { describeLease, shorten, span } from "../text.ts";

const schedule: Printer<Schedule> = {
  noun: "schedule",
  columns: {
    id: (schedule) => schedule.id,
    phase: (schedule) => schedule.phase,
    trigger: describeTrigger,
    next: (schedule) => schedule.nextDueAt,
    target: (schedule) => shorten(describeTarget(schedule), 60),
  },
  show(schedule, { out }) {
    const { id, name, description, phase, labels, target, overlap, horizon, revision } = schedule;
    const { title: _, ...details } =
      target.kind === "item" ? target.item : target.kind === "job" ? { ...target.options } : {};
    return out.fields(schedule, {
      ...{ id, name: name === id ? null : name, description, phase },
      labels: labels.join(", "),
      trigger: describeTrigger(schedule),
      next: schedule.nextDueAt,
      target: describeTarget(schedule),
      item: Object.keys(details).length > 0 ? details : null,
      reason: target.kind === "mailbox" ? target.reason : null,
      payload: "payload" in target ? target.payload : null,
      input: target.kind === "job" ? target.input : null,
      misfire: describeMisfire(schedule),
      overlap: schedule.misfire.kind === "catch_up" ? "queue" : overlap,
      "missing target": schedule.missingTarget,
      "max attempts": schedule.retry.maxAttempts,
      horizon: `${horizon.count} pending${horizon.days ? `, within ${horizon.days}d` : ""}`,
      revision,
    });
  },
  line: describeSchedule,
};

const occurrence: Printer<Occurrence> = {
  noun: "occurrence",
  columns: {
    key: (one) => one.key,
    due: (one) => one.dueAt,
    phase: (one) => one.phase,
    item: (one) => one.itemId,
    error: (one) => shorten(one.lastError ?? "", 60),
  },
  line: ({ key, phase, lease, itemId, lastError }) =>
    [`${key} is ${phase}`, lease && describeLease(lease), itemId && `made ${itemId}`, lastError]
      .filter(Boolean)
      .join(", "),
};

const receipt: Printer<Receipt> = {
  noun: "receipt",
  columns: {
    ordinal: (receipt) => receipt.ordinal,
    attempt: (receipt) => receipt.attempt || null,
    stage: (receipt) => receipt.stage,
    at: (receipt) => receipt.at,
    failure: (receipt) => receipt.failure,
    missed: ({ missed }) => missed && `${missed.from} to ${missed.to}`,
    detail: (receipt) => shorten(receipt.detail ?? "", 80),
  },
};

export const schedules: Presentation = {
  printers: { Schedule: schedule, Occurrence: occurrence, Receipt: receipt },
  specials: {},
};

export function describeSchedule({ id, phase, nextDueAt }: Schedule): string {
  const next = nextDueAt ? `, next due at ${nextDueAt}` : ", with no more times";
  return `${id} is ${phase}${phase === "active" ? next : ""}`;
}

function describeTrigger({ trigger }: Schedule): string {
  if (trigger.kind === "once") return `once at ${trigger.at}`;
  if (trigger.kind === "cron") return `${trigger.expression} (${trigger.timeZone ?? "UTC"})`;
  const { everyMs, startAt, endAt } = trigger;
  const parts = [`every ${span(everyMs)}`, startAt && `from ${startAt}`, endAt && `to ${endAt}`];
  return parts.filter(Boolean).join(" ");
}

function describeTarget({ target }: Schedule): string {
  if (target.kind === "item") return `item ${JSON.stringify(target.item.title)}`;
  return target.kind === "mailbox" ? `mailbox ${target.target}` : `${target.kind} ${target.name}`;
}

function describeMisfire({ misfire }: Schedule): string {
  if (misfire.kind === "skip") return `skip after ${span(misfire.graceMs)}`;
  return misfire.kind === "latest" ? "latest" : `catch_up within ${span(misfire.withinMs)}`;
}
