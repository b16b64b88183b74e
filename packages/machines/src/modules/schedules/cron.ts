// Computes the times of a cron expression. Croner matches the fields against a clock without a time
// zone. Daylight saving is applied here, by the rule of cron(8).
import { tzOffset } from "@date-fns/tz";
import { Cron } from "croner";
import { beforeLastDay, readCron } from "./cron-syntax.ts";

/** Returns a trigger's first time at or after `fromMs`, in epoch milliseconds, if there is one. */
export type TimeFrom = (fromMs: number) => number | undefined;

const hourMs = 3_600_000;
const dayMs = 24 * hourMs;
/**
 * The longest forward jump of a zone's offset that counts as daylight saving. A longer jump is a
 * correction of the calendar, and the times that it skips do not fire.
 */
const maxGapMs = 3 * hourMs;
/** A span in which every month length occurs, including a February of 29 days. */
const leapCycleMs = 9 * 366 * dayMs;

/** Returns the function that finds an expression's times in a zone. Throws if it is malformed. */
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

/** Finds the times of the fields on a wall clock, which has no zone and no daylight saving. */
function wallTimes(fields: readonly string[]): TimeFrom {
  const [, , , day = "", , weekday = ""] = fields;
  const daysBefore = beforeLastDay.exec(day)?.[1];
  if (daysBefore !== undefined) return timesBeforeLastDay(fields, Number(daysBefore));
  const domAndDow = day.startsWith("*") || weekday.startsWith("*");
  const cron = new Cron(fields.join(" "), { utcOffset: 0, domAndDow });
  return (wallMs) => cron.nextRun(new Date(wallMs - 1))?.getTime();
}

/**
 * Finds the times of a day such as `L-3`, which Croner lacks. Croner matches the four days that it
 * could be, and the month's length picks one.
 */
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

/**
 * The first matching instant from `startMs` in a time zone, found by walking through periods of
 * constant offset. A `fixed` expression names its hour and minute: a time that daylight saving
 * skips fires after the gap, and a repeated time fires once.
 */
function inZone(
  startMs: number,
  onWall: TimeFrom,
  offsetAt: (ms: number) => number,
  fixed: boolean,
): number | undefined {
  for (let fromMs = startMs; ; ) {
    const offsetMs = offsetAt(fromMs);
    const gapMs = offsetMs - offsetAt(fromMs - 1);
    const afterGap = fixed && gapMs > 0 && gapMs <= maxGapMs;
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

/** Finds, by binary search, the first instant after `fromMs` that has another UTC offset. */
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

/** Whether this instant's wall-clock time has already occurred, because the clocks went back. */
function isRepeat(ms: number, offsetAt: (ms: number) => number): boolean {
  const earlierMs = offsetAt(ms - dayMs);
  const backMs = earlierMs - offsetAt(ms);
  return backMs > 0 && offsetAt(ms - backMs) === earlierMs;
}
