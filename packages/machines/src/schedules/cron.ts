// Cron times. Croner matches the fields on a clock without a zone; daylight saving is applied here,
// by the rule of cron(8).
import { tzOffset } from "@date-fns/tz";
import { Cron } from "croner";

/** The first time at or after an instant, both in milliseconds. */
export type TimeFrom = (fromMs: number) => number | undefined;

const hourMs = 3_600_000;
const dayMs = 24 * hourMs;
/** A longer jump is a correction of the calendar, and the times in it do not fire. */
const longestGapMs = 3 * hourMs;

const macros = new Map([
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
  ["@monthly", "0 0 1 * *"],
  ["@weekly", "0 0 * * 0"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@hourly", "0 * * * *"],
]);
/** Croner knows more, such as L and #. What is accepted here is promised for good. */
const element = /^(\*|(\d{1,2}|[a-z]{3})(-(\d{1,2}|[a-z]{3}))?)(\/\d{1,2})?$/;
const fieldNames = ["second", "minute", "hour", "day of month", "month", "day of week"];

/** Throws an error that says what is wrong with the expression. */
export function cronTimes(expression: string, timeZone: string): TimeFrom {
  const fields = fieldsOf(expression);
  const [, minute, hour, day, , weekday] = fields.map((text) => text.startsWith("*"));
  const cron = new Cron(fields.join(" "), { utcOffset: 0, domAndDow: day || weekday });
  const onWall: TimeFrom = (wallMs) => cron.nextRun(new Date(wallMs - 1))?.getTime();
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

function fieldsOf(expression: string): string[] {
  const text = expression.trim().toLowerCase();
  const given = (macros.get(text) ?? text).split(/\s+/);
  const fields = given.length === 5 ? ["0", ...given] : given;
  if (fields.length !== 6) {
    throw new Error("it needs five fields, or six with seconds first, or a name such as @daily");
  }
  const bad = fields.findIndex((list) => !list.split(",").every((one) => element.test(one)));
  if (bad < 0) return fields;
  throw new Error(`the ${fieldNames[bad]} must be *, numbers or names, with ranges and steps`);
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
