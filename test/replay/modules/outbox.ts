// The model is one list of tasks, oldest first, which every claim searches whole.
import { deepStrictEqual, equal } from "node:assert/strict";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, choose, compare, iso, refuse, sometimes, span } from "../tools.ts";

const keys = ["a", "b", "c", "d", "e"];
const backend = fc.constantFrom("search", "search", "search", "mail");
const retry = { maxAttempts: 2, initialMs: 1000, jitter: 0 };

const isSettled = ({ status }) => status === "completed" || status === "discarded";
const isDead = ({ status }) => status === "dead_letter";
const isLeased = ({ lease }) => lease !== null;
const laneOf = ({ target, orderingKey }) => orderingKey && `${target.backend}/${orderingKey}`;
const find = (world, key) => world.outbox.find((task) => task.key === key);

function rowOf({ outbox }, task) {
  const ahead = outbox.slice(0, outbox.indexOf(task)).filter((other) => !isSettled(other));
  const held = task.orderingKey !== null && ahead.some((other) => laneOf(other) === laneOf(task));
  return { ...structuredClone(task), held };
}

function move(task, status, more = {}) {
  Object.assign(task, { status, lease: null, nextAttemptAt: null }, more);
}

function useAttempt(task, final, otherwise, more = {}) {
  if (++task.attempts >= retry.maxAttempts || final) move(task, "dead_letter");
  else move(task, otherwise, more);
}

function onTask(name, suits, args, change) {
  return {
    [`outbox.${name}`]: {
      args: fc.record({ key: choice, ...args }),
      input({ key: picked, ...rest }, world) {
        const likely = world.outbox.filter(suits).map(({ key }) => key);
        const key = choose(picked, likely, keys);
        const own = find(world, key)?.lease?.token ?? 1;
        return { key, ...rest, ...(rest.token && { token: rest.token === "own" ? own : own - 1 }) };
      },
      run: (api, { key, ...input }, options) => api.outbox[name](key, input, options),
      model(world, input) {
        const task = find(world, input.key) ?? refuse("not_found");
        if ("token" in input && input.token !== task.lease?.token) refuse("lease_lost");
        change(task, input, world.now);
        return rowOf(world, task);
      },
    },
  };
}

const whole = (name, fields) => ({
  [`outbox.${name}`]: {
    run: (api, input, options) => api.outbox[name](input, options),
    ...fields,
  },
});

const token = fc.constantFrom("own", "own", "own", "stale");
const held = (name, args = {}) => [`outbox.${name}`, { key: { index: 0 }, token: "own", ...args }];
const enqueue = (key) => ["outbox.enqueue", { key, backend: "search", orderingKey: "doc" }];
const claim = ["outbox.claim", { owner: "host:a", leaseMs: 1000, limit: 9 }];
const discard = ["outbox.discard", { key: { index: 0 } }];
const renew = held("renew", { leaseMs: 2000 });

const enqueuing = {
  args: fc.record({
    key: fc.constantFrom(...keys, ""),
    backend,
    orderingKey: fc.constantFrom("doc", "doc", null),
  }),
  input: ({ backend, ...rest }) => ({ ...rest, target: { backend }, retry }),
  model(world, { key, target, orderingKey }) {
    if (key === "") refuse("invalid_input");
    const blank = { status: "pending", lease: null, nextAttemptAt: null, settledAt: null };
    if (!find(world, key)) world.outbox.push({ key, target, orderingKey, attempts: 0, ...blank });
    return rowOf(world, find(world, key));
  },
};

export const outbox = {
  name: "outbox",
  initial: () => [],

  commands: {
    ...whole("enqueue", { ...enqueuing, weight: 2 }),
    ...whole("enqueueIfAbsent", {
      ...enqueuing,
      model: (world, input) => ({
        created: !find(world, input.key),
        task: enqueuing.model(world, input),
      }),
    }),
    ...whole("claim", {
      weight: 3,
      args: fc.record({
        owner: fc.constantFrom("host:a", "host:a", "host:b", ""),
        leaseMs: span,
        limit: fc.constantFrom(1, 9),
        backend: sometimes(backend),
      }),
      model(world, { owner, leaseMs, limit, backend }, result) {
        if (owner === "") refuse("invalid_input");
        const now = iso(world.now);
        for (const task of world.outbox) {
          if (task.status === "failed" && task.nextAttemptAt <= now) move(task, "pending");
          if (task.lease?.expiresAt <= now) useAttempt(task, false, "pending");
        }
        return world.outbox
          .filter((task) => task.status === "pending" && !rowOf(world, task).held)
          .filter(({ target }) => (backend ?? target.backend) === target.backend)
          .slice(0, limit)
          .map((task, index) => {
            const { token } = result?.[index]?.lease ?? {};
            const expiresAt = iso(world.now + leaseMs);
            const lease = { owner, token, attempt: task.attempts + 1, expiresAt };
            move(task, "in_progress", { lease });
            return rowOf(world, task);
          });
      },
    }),
    ...onTask("renew", isLeased, { token, leaseMs: span }, ({ lease }, { leaseMs }, now) => {
      lease.expiresAt = iso(Math.max(Date.parse(lease.expiresAt), now + leaseMs));
    }),
    ...onTask("release", isLeased, { token }, (task) => move(task, "pending")),
    ...onTask("complete", isLeased, { token }, (task, _, now) => {
      move(task, "completed", { settledAt: iso(now) });
    }),
    ...onTask("fail", isLeased, { token, final: sometimes(fc.boolean()) }, (task, input, now) => {
      useAttempt(task, input.final, "failed", { nextAttemptAt: iso(now + retry.initialMs) });
    }),
    ...onTask("discard", isDead, {}, (task, _, now) => {
      if (!isDead(task)) refuse("illegal_transition");
      move(task, "discarded", { settledAt: iso(now) });
    }),
    ...whole("requeue", {
      args: fc.record({ key: sometimes(fc.constantFrom(...keys)) }),
      model(world, { key }) {
        const dead = key ? [find(world, key) ?? refuse("not_found")] : world.outbox.filter(isDead);
        if (!dead.every(isDead)) refuse("illegal_transition");
        for (const task of dead) move(task, "pending", { attempts: 0 });
        return { count: dead.length };
      },
    }),
    ...whole("prune", {
      args: fc.constantFrom("all", "older", "older", "nonsense"),
      input: (which, { now }) => ({ before: { older: iso(now), nonsense: "soon" }[which] }),
      model(world, { before }) {
        if (before === "soon") refuse("invalid_input");
        const goes = (task) => isSettled(task) && (!before || task.settledAt < before);
        const count = world.outbox.filter(goes).length;
        world.outbox = world.outbox.filter((task) => !goes(task));
        return { count };
      },
    }),
  },

  landmarks: {
    "a task is held back": ({ type, data }) => type === "outbox.enqueued" && data.held,
    "a task's lease runs out": ({ type }) => type === "outbox.lease_expired",
    "a task is pruned": ({ type }) => type === "outbox.pruned",
  },

  stories: [
    [
      ...[held("release"), held("complete"), held("fail"), renew, discard, enqueue("")],
      ...[enqueue("a"), enqueue("b"), enqueue("c"), claim, held("release"), claim, held("fail")],
      ...[1000, claim, 1000, claim, ["outbox.requeue", { key: "b" }], ["outbox.requeue", {}]],
      ...[claim, renew, held("complete"), claim, held("fail", { final: true }), discard],
      ...[["outbox.prune", "nonsense"], ["outbox.prune", "all"], enqueue("a"), claim],
    ],
  ],

  read,

  async check(view, world) {
    const rows = await read(view);
    const tasks = world.outbox.toSorted((a, b) => compare(a.key, b.key));
    deepStrictEqual(
      rows,
      tasks.map((task, index) => ({ ...rows[index], ...rowOf(world, task) })),
    );
  },

  /** From the log alone: only the oldest unsettled task of a lane is claimed, and by one holder. */
  audit(log) {
    const open = new Map();
    for (const { seq, type, data } of log.filter((event) => event.type.startsWith("outbox."))) {
      const task = open.get(data.key);
      if (type === "outbox.enqueued") open.set(data.key, { lane: laneOf(data), leased: false });
      if (type === "outbox.claimed") {
        const first = task.lane ? [...open.values()].find(({ lane }) => lane === task.lane) : task;
        equal(first === task && !task.leased, true, `the claim at ${seq}`);
      }
      if (task && type !== "outbox.renewed") task.leased = type === "outbox.claimed";
      if (type === "outbox.completed" || type === "outbox.discarded") open.delete(data.key);
    }
  },
};

async function read(view) {
  return (await allRows(view.outbox.list)).sort((a, b) => compare(a.key, b.key));
}
