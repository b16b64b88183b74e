export const wordsOf = (name: string): string => name.replaceAll("_", " ");

export const count = (number: number): string => number.toLocaleString("en");

/** In the viewer's time zone, and with the date unless that is today. */
export function timeOf(iso: string): string {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const dateStyle = today ? undefined : "medium";
  return date.toLocaleString(undefined, { dateStyle, timeStyle: "medium", hourCycle: "h23" });
}
