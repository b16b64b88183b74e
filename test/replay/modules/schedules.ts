import { deepStrictEqual, equal, ok } from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, choose, compare, iso, refuse, sometimes, span } from "../tools.ts";
import * as rules from "./schedule-rules.ts";

const ids = ["a", "b"];
const startMs = Date.parse("2026-01-01T00:00:00Z");

// The clock moves by whole seconds. Times fall between them, so none ties with a manual firing.
const every = (everyMs) => ({ kind: "interval", everyMs, startAt: iso(startMs - 59_500) });
const once = (ms) => ({ kind: "once", at: iso(startMs + ms + 500) });
const job = { kind: "handler", name: "job", payload: null };
const signal = { kind: "mailbox", target: "agent:a", reason: "time" };
const latest = { kind: "latest" };
const fields = {
  name: fc.constantFrom("N", "N", "N", "M", "M", ""),
  trigger: fc.constantFrom(every(1000), every(2000), every(3000), once(0), once(4000)),
  target: fc.constantFrom(job, job, job, signal),
  misfire: fc.constantFrom(
    latest,
    { kind: "skip", graceMs: 1500 },
    { kind: "catch_up", withinMs: 3500 },
  ),
  overlap: fc.constantFrom("skip", "queue", "allow"),
  missingTarget: fc.constantFrom("misfire", "skip"),
  horizon: fc.constantFrom({ count: 1, days: null }, { count: 3, days: null }),
};
const definition = fc.record({ id: fc.constantFrom(...ids), ...fields });
const patch = Object.fromEntries(
  Object.entries(fields).map(([name, one]) => [name, sometimes(one, 4)]),
);

const all = (world) => ids.flatMap((id) => world.schedules.get(id) ?? []);
const leased = (world) => all(world).flatMap(({ runs }) => runs.filter((run) => run.lease));

function rowOf({ id, name, phase, revision, trigger, misfire, overlap, horizon, next }) {
  return { id, name, phase, revision, trigger, misfire, overlap, horizon, nextDueAt: iso(next) };
}

function occurrenceOf({ dueMs, manual, phase, attempts, lease }) {
  return { dueAt: iso(dueMs), manual, phase, attempts, lease: structuredClone(lease) };
}

function supersede(schedule) {
  for (const run of schedule.runs.filter(rules.isLive)) rules.end(run, "superseded");
}

function create(world, input) {
  const known = world.schedules.get(input.id);
  if (known && known.phase !== "deleted") refuse("conflict");
  const schedule = known ?? { revision: 0, runs: [], reached: [], missed: [] };
  Object.assign(schedule, input, { phase: "active", revision: schedule.revision + 1 });
  rules.begin(schedule, world.now);
  world.schedules.set(input.id, schedule);
  return rowOf(schedule);
}

function revise(schedule, input, { now }) {
  if (schedule.phase === "deleted") refuse("illegal_transition");
  const changed = Object.keys(fields).filter(
    (name) => input[name] !== undefined && !isDeepStrictEqual(input[name], schedule[name]),
  );
  if (changed.some((name) => name !== "name" && name !== "horizon")) supersede(schedule);
  if (changed.includes("trigger")) rules.passOver(schedule, (ms) => ms <= now);
  for (const name of changed) schedule[name] = input[name];
  if (changed.includes("trigger")) rules.begin(schedule, now);
  if (changed.length > 0) schedule.revision++;
  return rowOf(schedule);
}

function enter(schedule, phase) {
  if (schedule.phase === phase) return rowOf(schedule);
  if (schedule.phase === "deleted") refuse("illegal_transition");
  return rowOf(Object.assign(schedule, { phase, revision: schedule.revision + 1 }));
}

const whole = (name, weight, args, model, input = undefined) => ({
  [`schedules.${name}`]: {
    ...{ weight, args, input },
    run: (api, given, options) => api.schedules[name](given, options),
    model(world, given, result) {
      if (Object.values(given).includes("")) refuse("invalid_input");
      return model(world, given, result);
    },
  },
});

const onSchedule = (name, phase, args, change) => ({
  [`schedules.${name}`]: {
    args: fc.record({ id: choice, ...args }),
    input({ id, ...rest }, world) {
      const likely = all(world).flatMap((one) => (one.phase === phase ? [one.id] : []));
      return { id: choose(id, likely, ids), ...rest };
    },
    run: (api, { id, ...input }, options) => api.schedules[name](id, input, options),
    model(world, input) {
      if (input.name === "") refuse("invalid_input");
      return change(world.schedules.get(input.id) ?? refuse("not_found"), input, world);
    },
  },
});

/** A stale token is the one that the last claim of the occurrence gave, or one below its own. */
const onOccurrence = (name, args, change) => ({
  [`schedules.${name}`]: {
    args: fc.record({ key: choice, stale: sometimes(fc.constant(true), 4), ...args }),
    input({ key, stale, ...rest }, world) {
      const started = all(world).flatMap(({ runs }) => runs.filter((run) => run.key));
      const run = choose(key, leased(world), [...started, { key: "c/1", token: 1 }]);
      return { key: run.key, token: stale ? run.token - 1 : run.token, ...rest };
    },
    run: (api, { key, ...input }, options) => api.schedules[name](key, input, options),
    model(world, input) {
      const schedule = world.schedules.get(input.key[0]) ?? refuse("not_found");
      const run = schedule.runs.find(({ key }) => key === input.key);
      if (run.lease?.token !== input.token) refuse("lease_lost");
      rules.settle(world, schedule, false);
      change(run, input, schedule, world.now);
      return occurrenceOf(run);
    },
  },
});

function claim(world, { owner, leaseMs, limit }, result) {
  for (const schedule of all(world)) rules.settle(world, schedule, true);
  const claimed = [];
  while (claimed.length < limit) {
    const [oldest] = all(world)
      .flatMap((schedule) => rules.claimable(schedule, world.now))
      .sort((a, b) => a.since - b.since);
    if (!oldest) break;
    const { schedule, run } = oldest;
    const given = result?.[claimed.length];
    const [key, token] = [run.key ?? given?.key, given?.lease.token];
    const lease = { owner, token, attempt: run.attempts + 1, expiresAt: iso(world.now + leaseMs) };
    rules.take(schedule, run, { phase: "claimed", started: true, key, token, lease });
    claimed.push({ ...occurrenceOf(run), key, scheduleId: schedule.id });
  }
  return claimed;
}

function dispatch(run, { target }, schedule, now) {
  if (run.phase !== "claimed") refuse("illegal_transition");
  const overlap = rules.overlapOf(schedule);
  if (schedule.phase === "paused") rules.putBack(run, null);
  else if (target === "missing") {
    rules.end(run, schedule.missingTarget === "skip" ? "skipped" : "misfired");
  } else if (target === "ready" || overlap === "allow") run.phase = "dispatching";
  else if (overlap === "skip" && run.attempts === 0) rules.end(run, "skipped");
  else rules.putBack(run, now + 1000);
}

const withRetry = (args) => ({ ...args, retry: rules.retry });
const owner = fc.constantFrom("host:a", "host:a", "host:a", "host:b", "");

const plain = {
  ...{ id: "a", name: "N", trigger: every(2000), target: job, misfire: latest },
  ...{ overlap: "skip", missingTarget: "misfire", horizon: { count: 1, days: null } },
};
const define = (name, args = {}) => [`schedules.${name}`, { ...plain, ...args }];
const on = (name, args = {}) => [`schedules.${name}`, { id: { index: 0 }, ...args }];
const held = (name, args = {}) => [`schedules.${name}`, { key: { index: 0 }, ...args }];
const take = ["schedules.claim", { owner: "host:a", leaseMs: 1000, limit: 9 }];
const tick = (args = {}) => ["schedules.tick", args];
const [renew, ready] = [held("renew", { leaseMs: 2000 }), held("dispatch", { target: "ready" })];

export const schedules = {
  name: "schedules",
  initial: () => new Map(),

  commands: {
    ...whole("create", 2, definition, create, withRetry),
    ...whole(
      "upsert",
      1,
      definition,
      (world, input) => {
        const known = world.schedules.get(input.id);
        const exists = known && known.phase !== "deleted";
        return exists ? revise(known, input, world) : create(world, input);
      },
      withRetry,
    ),
    ...onSchedule("update", "active", patch, revise),
    ...onSchedule("pause", "paused", {}, (schedule) => enter(schedule, "paused")),
    ...onSchedule("resume", "paused", {}, (schedule) => enter(schedule, "active")),
    ...onSchedule("delete", "deleted", {}, (schedule, _, { now }) => {
      supersede(schedule);
      rules.passOver(schedule, (ms) => ms <= now);
      return enter(Object.assign(schedule, { next: null }), "deleted");
    }),
    ...onSchedule("trigger", "active", {}, (schedule, _, world) => {
      if (schedule.phase !== "active") refuse("illegal_transition");
      const run = rules.newRun(world.now, true);
      schedule.runs.push(run);
      rules.settle(world, schedule, true);
      return occurrenceOf(run);
    }),
    ...whole("tick", 1, fc.record({ allNamespaces: sometimes(fc.constant(""), 6) }), (world) => {
      for (const schedule of all(world)) rules.settle(world, schedule, true);
      return { more: false, faults: [] };
    }),
    ...whole("claim", 4, fc.record({ owner, leaseMs: span, limit: fc.constantFrom(1, 9) }), claim),
    ...onOccurrence("renew", { leaseMs: span }, ({ lease }, { leaseMs }, _, now) => {
      lease.expiresAt = iso(Math.max(Date.parse(lease.expiresAt), now + leaseMs));
    }),
    ...onOccurrence("dispatch", { target: fc.constantFrom("ready", "busy", "missing") }, dispatch),
    ...onOccurrence("accept", {}, (run) => {
      run.phase = "awaiting_completion";
    }),
    ...onOccurrence("release", {}, (run) => rules.putBack(run, null)),
    ...onOccurrence("complete", {}, (run) => rules.end(run, "completed")),
    ...onOccurrence("fail", { final: sometimes(fc.boolean()) }, (run, { final }, _, now) =>
      rules.useAttempt(run, now + rules.retry.initialMs, final),
    ),
  },

  landmarks: Object.fromEntries(
    ["completed", "skipped", "misfired", "delivery_failed", "superseded"].map((phase) => [
      `an occurrence is ${phase}`,
      ({ type, data }) => type === "occurrence.closed" && data.phase === phase,
    ]),
  ),

  stories: [
    [
      ...["update", "pause", "resume", "delete", "trigger"].map((name) => on(name)),
      ...[renew, ready, ...["accept", "release", "complete", "fail"].map((name) => held(name))],
      ...[tick({ allNamespaces: "" }), define("upsert", { name: "" }), define("create")],
      ...[define("create"), 5000, take, ready, held("accept"), renew, on("trigger")],
      ...[held("complete"), 2000, take, held("release"), take, held("fail"), 1000, take, 1000],
      ...[on("pause"), 2000, on("resume"), take, -5000, on("update", { trigger: every(1000) })],
      ...[5000, take, define("upsert", { target: signal }), 5000, tick(), 2000, on("delete")],
    ],
  ],

  read,

  async check(view, world) {
    const rows = await read(view);
    equal(rows.length, world.schedules.size);
    for (const [index, schedule] of all(world).entries()) {
      const { occurrences, receipts, ...row } = rows[index];
      deepStrictEqual(row, { ...row, ...rowOf(schedule) });
      deepStrictEqual(
        receipts.flatMap(({ missed }) => missed ?? []),
        schedule.missed,
      );
      const summary = ({ dueAt, manual, phase, attempts, lease }) =>
        JSON.stringify([dueAt, manual, phase, attempts, lease?.token, lease?.expiresAt]);
      deepStrictEqual(
        occurrences
          .filter((one) => one.startedAt || one.manual || one.phase === "skipped")
          .map(summary)
          .sort(),
        schedule.runs.map(occurrenceOf).map(summary).sort(),
      );
    }
  },

  /** From the log and the rows alone: a time fires once at most, and none goes unrecorded. */
  audit(log, rows) {
    for (const { id, nextDueAt, occurrences, receipts } of rows) {
      const own = occurrences.filter(({ manual }) => !manual);
      const fired = own.filter(({ startedAt }) => startedAt).map(({ dueAt }) => dueAt);
      deepStrictEqual(fired, [...new Set(fired)], `the firings of ${id}`);
      const isRecorded = (time) =>
        fired.includes(time) ||
        own.some(({ dueAt, phase }) => dueAt === time && phase === "skipped") ||
        receipts.some(({ missed }) => missed?.from <= time && time <= missed.to);
      for (const time of dueTimes(log, id, nextDueAt)) ok(isRecorded(time), `${time} of ${id}`);
    }
  },
};

/** The times of each trigger that a schedule has had, up to its end or to what is still to come. */
function dueTimes(log, id, nextDueAt) {
  const turns = log.filter(
    ({ type, stream, data }) =>
      stream === `schedule/${id}` &&
      (type === "schedule.deleted" || data.trigger || data.changes?.trigger),
  );
  return turns.flatMap(({ data }, index) => {
    const trigger = data.trigger ?? data.changes?.trigger;
    const until = turns[index + 1]?.at;
    const isPast = (time) => (until ? time <= until : nextDueAt === null || time < nextDueAt);
    const times = [];
    for (let time = data.unplanned; time && isPast(time); ) {
      times.push(time);
      time = iso(rules.timeFrom(trigger, Date.parse(time) + 1));
    }
    return times;
  });
}

async function read(view) {
  const rows = [];
  const phase = ["active", "paused", "deleted"];
  for (const row of await allRows(view.schedules.list, { phase })) {
    rows.push({
      ...row,
      occurrences: await allRows(view.schedules.occurrences, { scheduleId: row.id }),
      receipts: await allRows((page) => view.schedules.receipts(row.id, page)),
    });
  }
  return rows.sort((a, b) => compare(a.id, b.id));
}
