// Parses a cron expression as written for cron(8), Kubernetes, Spring or Quartz, and normalizes it
// to the smaller syntax that is stored. Any syntax that is accepted here must stay accepted in
// every later release.

interface CronText {
  /** The expression to store: the given text without its time zone prefix, normalized if needed. */
  readonly expression: string;
  /** The six fields of `expression`, seconds first, in lower case. */
  readonly fields: readonly string[];
  /** The zone of a `CRON_TZ=` prefix. */
  readonly timeZone?: string;
}

interface Field {
  readonly name: string;
  readonly first: number;
  readonly last: number;
  readonly names?: readonly string[];
  /** Whether a range may run past the last value and start again, as `FRI-MON` does. */
  readonly wraps?: boolean;
  /** Matches the forms with L, W or #, which depend on the month and so cannot be normalized. */
  readonly byCalendar?: RegExp;
}

const day: Field = { name: "day of month", first: 1, last: 31, byCalendar: /^(lw?|\d\d?w)$/ };
const weekday: Field = {
  name: "day of week",
  first: 0,
  last: 6,
  names: "sun mon tue wed thu fri sat".split(" "),
  wraps: true,
  byCalendar: /^([0-7]|sun|mon|tue|wed|thu|fri|sat)(#[1-5]|#?l)$/,
};
const sixFields: readonly Field[] = [
  { name: "second", first: 0, last: 59 },
  { name: "minute", first: 0, last: 59 },
  { name: "hour", first: 0, last: 23, wraps: true },
  day,
  {
    name: "month",
    first: 1,
    last: 12,
    names: "jan feb mar apr may jun jul aug sep oct nov dec".split(" "),
    wraps: true,
  },
  weekday,
];

const macros = new Map([
  ["@yearly", "0 0 0 1 1 *"],
  ["@annually", "0 0 0 1 1 *"],
  ["@monthly", "0 0 0 1 * *"],
  ["@weekly", "0 0 0 * * 0"],
  ["@daily", "0 0 0 * * *"],
  ["@midnight", "0 0 0 * * *"],
  ["@hourly", "0 0 * * * *"],
]);
const range = /^(?:\*|(\d\d?|[a-z]{3})(?:-(\d\d?|[a-z]{3}))?)(?:\/(\d\d?))?$/;

/** Matches a day such as `L-3`, which is three days before the last day of the month. */
export const beforeLastDay = /^l-([12]?\d|30)$/;

/** Parses and normalizes a cron expression. Throws an error that says what is wrong with it. */
export function readCron(given: string): CronText {
  const [prefix = "", timeZone] = /^\s*(?:CRON_)?TZ=(\S+)\s+/i.exec(given) ?? [];
  const text = given.slice(prefix.length);
  const words = (macros.get(text.trim().toLowerCase()) ?? text.trim()).split(/\s+/);
  const normalized = normalizeAll(words);
  const expression = normalized.join(" ") === words.join(" ") ? text : normalized.join(" ");
  const fields = normalized.length === 5 ? ["0", ...normalized] : normalized;
  return { expression, fields: fields.map((field) => field.toLowerCase()), timeZone };
}

function normalizeAll(words: readonly string[]): string[] {
  if (words.length < 5 || words.length > 7) {
    throw new Error("it needs five fields, or six with seconds first, or a name such as @daily");
  }
  if ((words[6] ?? "*") !== "*") throw new Error("the seventh field, the year, must be *");
  const isQuartz = words.length === 7 || (words.length === 6 && [words[3], words[5]].includes("?"));
  return sixFields.slice(words.length === 5 ? 1 : 0).map((field, at) => {
    const list = words[at] ?? "";
    if (list === "?" && field.byCalendar) return "*";
    if (field === weekday && isQuartz) return normalizeList(field, quartzWeekdays(list));
    if (field === day && beforeLastDay.test(list.toLowerCase())) {
      if (/^[*?]$/.test(words[at + 2] ?? "")) return list;
      throw new Error(`with ${list}, the day of week must be * or ?`);
    }
    return normalizeList(field, list);
  });
}

function quartzWeekdays(list: string): string {
  if (!/(^|[,-])\d/.test(list)) return list.toLowerCase() === "l" ? "SAT" : list;
  throw new Error(
    "this is Quartz's form, which counts weekdays from 1 for Sunday, where cron counts from 0; " +
      "write the day of week by name, such as MON-FRI or FRI#3",
  );
}

function normalizeList(field: Field, list: string): string {
  return list
    .split(",")
    .map((element) => normalize(field, element))
    .join(",");
}

function normalize(field: Field, element: string): string {
  const text = element.toLowerCase();
  if (field.byCalendar?.test(text)) return element;
  const match = range.exec(text);
  if (!match) throw new Error(describeMistake(field, element));
  const [, start, end, step] = match;
  if (start === undefined || (end === undefined && step === undefined)) return element;

  const from = numberOf(field, start);
  if (end === undefined) {
    // A star would change how the two day fields combine, so only the time fields get one.
    if (from === 0 && field !== weekday) return `*/${step}`;
    return `${field === weekday ? from % 7 : from}-${field.last}/${step}`;
  }
  const to = numberOf(field, end);
  // Croner reads `sun` at the end of a range as 7. That is right unless the range starts at 0.
  const runsForward = end === "sun" ? !/^0+$/.test(start) : from <= to;
  if (runsForward) return element;
  if (!field.wraps) throw new Error(`the ${field.name} range ${element} runs backward`);
  return walk(field, from, to, Number(step ?? 1)).join(",");
}

/**
 * The values of a range that wraps past the end of its field. The step continues across the wrap.
 */
function walk({ first, last, names }: Field, from: number, to: number, step: number): string[] {
  if (step === 0) throw new Error("a step must not be 0");
  const size = last - first + 1;
  const count = Math.floor(((to - from + size) % size) / step) + 1;
  return Array.from({ length: count }, (_, n) => {
    const index = (from - first + n * step) % size;
    return names?.[index]?.toUpperCase() ?? String(first + index);
  });
}

function numberOf(field: Field, word: string): number {
  const { first, last, names = [] } = field;
  const value = names.includes(word) ? first + names.indexOf(word) : Number(word);
  if (value >= first && value <= (field === weekday ? 7 : last)) return value;
  throw new Error(`${word} is no ${field.name}`);
}

function describeMistake(field: Field, element: string): string {
  if (element === "?") {
    return `? stands for a whole day field, but is in the ${field.name}; six fields start with seconds`;
  }
  const more = { [day.name]: ", L, L-3, LW or 15W", [weekday.name]: ", FRI#3 or FRIL" };
  return `the ${field.name} must be *, numbers or names, with ranges and steps${more[field.name] ?? ""}`;
}
