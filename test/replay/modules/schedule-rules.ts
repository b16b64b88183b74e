// The model plans nothing. A schedule has a cursor, `next`, and walks its times one at a time.
import { iso } from "../tools.ts";
import { mailboxes } from "./mailboxes.ts";

export const retry = { maxAttempts: 2, initialMs: 1000, jitter: 0 };

/** The trigger's first time at or after an instant. */
export function timeFrom(trigger, fromMs) {
  if (trigger.kind === "once") {
    return Date.parse(trigger.at) >= fromMs ? Date.parse(trigger.at) : null;
  }
  let ms = Date.parse(trigger.startAt);
  while (ms < fromMs) ms += trigger.everyMs;
  return ms;
}

export const isLive = ({ phase }) => !ended.includes(phase);
const ended = ["completed", "skipped", "misfired", "delivery_failed", "superseded"];
export const inFlight = ({ runs }) => runs.filter((run) => run.started && isLive(run));
export const overlapOf = ({ misfire, overlap }) =>
  misfire.kind === "catch_up" ? "queue" : overlap;

export const newRun = (dueMs, manual) => ({
  ...{ dueMs, manual, started: false },
  ...{ phase: "pending", lease: null, attempts: 0, retryMs: null },
});

export function end(run, phase) {
  Object.assign(run, { phase, lease: null });
}

export function putBack(run, retryMs) {
  Object.assign(run, { phase: "pending", lease: null, retryMs });
}

export function useAttempt(run, retryMs, final = false) {
  if (++run.attempts >= retry.maxAttempts || final) end(run, "delivery_failed");
  else putBack(run, retryMs);
}

function step(schedule) {
  schedule.reached.push(schedule.next);
  schedule.next = timeFrom(schedule.trigger, schedule.next + 1);
}

/** Passes over times for as long as the test holds, and notes them as one span. */
export function passOver(schedule, isLate) {
  const from = schedule.next;
  while (schedule.next !== null && isLate(schedule.next)) step(schedule);
  if (schedule.next !== from) {
    schedule.missed.push({ from: iso(from), to: iso(schedule.reached.at(-1)) });
  }
}

/** A new trigger begins now, after all that was reached. A single instant counts unless it fired. */
export function begin(schedule, now) {
  const { trigger, runs, reached } = schedule;
  if (trigger.kind === "once") {
    const atMs = Date.parse(trigger.at);
    const fired = runs.some((run) => run.started && !run.manual && run.dueMs === atMs);
    schedule.next = fired ? null : atMs;
  } else {
    schedule.next = timeFrom(trigger, Math.max(now, ...reached.map((ms) => ms + 1)));
  }
}

/** The oldest that is due and was never claimed, be it asked for or the trigger's own. */
function waiting(schedule, now) {
  const asked = schedule.runs.filter((run) => !run.started && isLive(run));
  const own = schedule.next === null ? [] : [newRun(schedule.next, false)];
  return [...asked, ...own].filter((run) => run.dueMs <= now).sort((a, b) => a.dueMs - b.dueMs)[0];
}

export function take(schedule, run, fields) {
  if (!schedule.runs.includes(run)) {
    schedule.runs.push(run);
    step(schedule);
  }
  return Object.assign(run, fields);
}

/** What may be claimed now, with the time since when. */
export function claimable(schedule, now) {
  if (schedule.phase !== "active") return [];
  const flying = inFlight(schedule).sort((a, b) => a.dueMs - b.dueMs);
  const free = flying.length === 0 || overlapOf(schedule) === "allow";
  return [...flying.filter((run) => !run.lease), free && waiting(schedule, now)]
    .filter(Boolean)
    .map((run) => ({ schedule, run, since: run.retryMs ?? run.dueMs }))
    .filter(({ since }) => since <= now);
}

/** What time has made due. Only a `driver` records expiries and delivers signals. */
export function settle(world, schedule, driver) {
  if (schedule.phase !== "active") return;
  const { now } = world;
  const { trigger, misfire, target } = schedule;
  for (const run of inFlight(schedule)) {
    if (driver && run.lease?.expiresAt <= iso(now)) useAttempt(run, null);
  }
  passOver(schedule, (ms) =>
    misfire.kind === "latest"
      ? (timeFrom(trigger, ms + 1) ?? Infinity) <= now
      : now - ms > (misfire.graceMs ?? misfire.withinMs),
  );
  for (let run = waiting(schedule, now); run; run = waiting(schedule, now)) {
    if (inFlight(schedule).length > 0 && overlapOf(schedule) === "skip") {
      take(schedule, run, { phase: "skipped" });
    } else if (driver && target.kind === "mailbox") {
      take(schedule, run, { phase: "completed", started: true });
      mailboxes.commands["mailboxes.signal"].model(world, target);
    } else return;
  }
}
