import { isStorableTime, type Trigger } from "@foldwork/events";
import { cronTimes, type TimeFrom } from "./cron.ts";

/** The times of a trigger. */
export class Times {
  readonly #from: TimeFrom;

  /** `createdAt` is where an interval without a `startAt` begins. */
  constructor({ trigger, createdAt }: { trigger: Trigger; createdAt: string }) {
    this.#from = timesOf(trigger, createdAt);
  }

  from(time: string): string | null {
    return textOf(this.#from(Date.parse(time)));
  }

  after(time: string): string | null {
    return textOf(this.#from(Date.parse(time) + 1));
  }

  /**
   * The trigger's last time at or before `bound`. `known` must be one of its times in that range.
   * This is a binary search, so a long downtime costs little.
   */
  lastUpTo(bound: string, known: string): string {
    let lastMs = Date.parse(known);
    for (let highMs = Date.parse(bound); lastMs < highMs; ) {
      const middleMs = Math.ceil((lastMs + highMs) / 2);
      const ms = this.#from(middleMs);
      if (ms !== undefined && ms <= highMs) lastMs = ms;
      else highMs = middleMs - 1;
    }
    return new Date(lastMs).toISOString();
  }
}

function textOf(ms: number | undefined): string | null {
  return ms !== undefined && isStorableTime(ms) ? new Date(ms).toISOString() : null;
}

function timesOf(trigger: Trigger, createdAt: string): TimeFrom {
  if (trigger.kind === "cron") return cronTimes(trigger.expression, trigger.timeZone ?? "UTC");
  if (trigger.kind === "once") {
    const atMs = Date.parse(trigger.at);
    return (fromMs) => (fromMs <= atMs ? atMs : undefined);
  }
  const { everyMs, startAt = createdAt, endAt } = trigger;
  const startMs = Date.parse(startAt);
  return (fromMs) => {
    const ms = startMs + Math.max(0, Math.ceil((fromMs - startMs) / everyMs)) * everyMs;
    return endAt === undefined || ms <= Date.parse(endAt) ? ms : undefined;
  };
}
