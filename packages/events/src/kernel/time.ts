const earliestMs = Date.parse("0000-01-01T00:00:00.000Z");
const latestMs = Date.parse("9999-12-31T23:59:59.999Z");

/** Whether a time has a four-digit year. Only such times sort correctly as ISO text. */
export function isStorableTime(ms: number): boolean {
  return ms >= earliestMs && ms <= latestMs;
}

/** Returns `time` plus `ms` as ISO text, capped at the latest storable time. */
export function timeAfter(time: string, ms: number): string {
  return new Date(Math.min(Date.parse(time) + ms, latestMs)).toISOString();
}

/** Yields to the event loop. With a synchronous store, timers and I/O would otherwise starve. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
