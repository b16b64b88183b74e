// A schedule on a cron expression. Its times are those of an interval, which the audit can work out.
import { iso } from "../../replay/tools.ts";
import { startMs } from "../time.ts";

const periodsMs = { "*/2 * * * * *": 2000, "0-59/3 * * * * *": 3000, "*/5 * * 1-31 * *": 5000 };

export const upsertCron = {
  weight: 2,
  draw: ({ pick }) => ({
    id: "cron",
    trigger: {
      kind: "cron",
      expression: pick(...Object.keys(periodsMs)),
      timeZone: pick("UTC", "Asia/Kathmandu", "America/New_York"),
    },
    target: { kind: "handler", name: "job" },
    overlap: pick("skip", "queue", "allow"),
    misfire: pick({ kind: "latest" }, { kind: "catch_up", withinMs: 3500 }),
  }),
  run: (api, input, options) => api.schedules.upsert(input, options),
};

/** The event with its cron trigger, if it has one, replaced by the interval with the same times. */
export function withoutCron(event) {
  const { data } = event;
  const { expression } = data.trigger ?? data.changes?.trigger ?? {};
  if (!expression) return event;
  const startAt = iso(startMs - 600_000);
  const trigger = { kind: "interval", everyMs: periodsMs[expression], startAt };
  return { ...event, data: { ...data, trigger } };
}
