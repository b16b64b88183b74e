// Cron times. Croner matches the fields on a clock without a zone; daylight saving is applied here,
// by the rule of cron(8).
import { tzOffset } from "@date-fns/tz";
import { Cron } from "croner";
import { beforeLastDay, readCron } from "./cron-syntax.ts";

/** The first time at or after an instant, both in milliseconds. */
export type TimeFrom = (fromMs: number) => number | undefined;

const hourMs = 3_600_000;
const dayMs = 24 * hourMs;
/** A longer jump is a correction of the calendar, and the times in it do not fire. */
const longestGapMs = 3 * hourMs;
/** Every length of a month comes round within this time. */
const leapCycleMs = 9 * 366 * dayMs;

/** Throws an error that says what is wrong with the expression. */
export function cronTimes(expression: string, timeZone: string): TimeFrom {
  const { fields } = readCron(expression);
  const [, minute, hour] = fields.map((text) => text.startsWith("*"));
  const onWall = wallTimes(fields);
  if (timeZone === "UTC") return onWall;
  const offsetAt = (ms: number): number => Math.round(tzOffset(timeZone, new Date(ms)) * 60_000);
  return (fromMs) => inZone(fromMs, onWall, offsetAt, !minute && !hour);
}

export function isTimeZone(timeZone: string): boolean {
  try {
    return new Intl.DateTimeFormat("en", { timeZone }) !== undefined;
  } catch {
    return false;
  }
}

/** The times on a clock that has no zone. */
function wallTimes(fields: readonly string[]): TimeFrom {
  const [, , , day = "", , weekday = ""] = fields;
  const daysBefore = beforeLastDay.exec(day)?.[1];
  if (daysBefore !== undefined) return timesBeforeLastDay(fields, Number(daysBefore));
  const domAndDow = day.startsWith("*") || weekday.startsWith("*");
  const cron = new Cron(fields.join(" "), { utcOffset: 0, domAndDow });
  return (wallMs) => cron.nextRun(new Date(wallMs - 1))?.getTime();
}

/** Croner lacks `L-3`, so it finds the four days that this can be, and the calendar picks one. */
function timesBeforeLastDay(fields: readonly string[], days: number): TimeFrom {
  const candidates = wallTimes(fields.with(3, `${Math.max(1, 28 - days)}-${31 - days}`));
  return (wallMs) => {
    let ms = candidates(wallMs);
    while (ms !== undefined && ms < wallMs + leapCycleMs) {
      const date = new Date(ms);
      const last = new Date(ms);
      last.setUTCMonth(date.getUTCMonth() + 1, 0);
      if (date.getUTCDate() + days === last.getUTCDate()) return ms;
      ms = candidates(date.setUTCHours(24, 0, 0, 0));
    }
    return undefined;
  };
}

/** Walks forward through stretches of one offset. `fixed` expressions name wall-clock times. */
function inZone(
  startMs: number,
  onWall: TimeFrom,
  offsetAt: (ms: number) => number,
  fixed: boolean,
): number | undefined {
  for (let fromMs = startMs; ; ) {
    const offsetMs = offsetAt(fromMs);
    const gapMs = offsetMs - offsetAt(fromMs - 1);
    const afterGap = fixed && gapMs > 0 && gapMs <= longestGapMs;
    const wallMs = onWall(fromMs + offsetMs - (afterGap ? gapMs : 0));
    if (wallMs === undefined) return undefined;
    const ms = wallMs - offsetMs;
    if (ms < fromMs) return fromMs;
    const endMs = Math.min(ms, fromMs + dayMs);
    if (offsetAt(endMs) !== offsetMs) fromMs = changeBetween(fromMs, endMs, offsetAt);
    // No offset moves by more than a day, so nothing can match until shortly before `ms`.
    else if (endMs < ms) fromMs = Math.max(endMs, ms - 2 * dayMs);
    else if (fixed && isRepeat(ms, offsetAt)) fromMs = ms + 1;
    else return ms;
  }
}

/** The first instant of the new offset. */
function changeBetween(fromMs: number, toMs: number, offsetAt: (ms: number) => number): number {
  const offsetMs = offsetAt(fromMs);
  let [low, high] = [fromMs, toMs];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (offsetAt(middle) === offsetMs) low = middle;
    else high = middle;
  }
  return high;
}

/** Whether the wall clock has shown this instant's time once before. */
function isRepeat(ms: number, offsetAt: (ms: number) => number): boolean {
  const earlierMs = offsetAt(ms - dayMs);
  const backMs = earlierMs - offsetAt(ms);
  return backMs > 0 && offsetAt(ms - backMs) === earlierMs;
}
