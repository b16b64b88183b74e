export const wordsOf = (name: string): string => name.replaceAll("_", " ");

export const count = (number: number): string => number.toLocaleString("en");

export const counted = (number: number, noun: string): string =>
  `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const clock = new Intl.DateTimeFormat("en-GB", {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  timeZoneName: "short",
});

/** Formats a time in the viewer's time zone, with the zone's name. */
export const timeOf = (iso: string): string => clock.format(new Date(iso));

const units = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

export function durationOf(ms: number): string {
  const [unit, size] = units.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(ms < 10 * size ? 1 : 0))} ${unit}`;
}

/** Formats a duration without rounding, such as "10 h 33 min 30 s". */
export function exactDurationOf(ms: number): string {
  const [unit, size] = units.find(([, size]) => ms >= size) ?? ["ms", 1];
  const rest = ms % size;
  return `${Math.floor(ms / size)} ${unit}${rest > 0 ? ` ${exactDurationOf(rest)}` : ""}`;
}

export const msBetween = (from: string, to: string): number => Date.parse(to) - Date.parse(from);

export function relativeOf(iso: string, now: string): string {
  const ms = msBetween(iso, now);
  if (Math.abs(ms) < 1000) return "just now";
  return ms > 0 ? `${durationOf(ms)} ago` : `in ${durationOf(-ms)}`;
}
