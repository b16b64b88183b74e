// The model keeps every signal, each in one state, and works out the batches from those.
import { deepStrictEqual, equal } from "node:assert/strict";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, choose, compare, iso, refuse, sometimes, span } from "../tools.ts";

const targets = ["agent:a", "agent:b"];
const retry = { maxAttempts: 2, initialMs: 1000, jitter: 0 };
const fresh = { attempts: 0, retryAt: null };

const inState = (box, state) => box.signals.filter((signal) => signal.state === state);

function shift(box, from, to) {
  for (const signal of inState(box, from)) signal.state = to;
}

function batchOf(box, state) {
  const signals = inState(box, state);
  if (signals.length === 0) return null;
  const [first, last] = [signals[0], signals.at(-1)];
  const reasons = [...new Set(signals.map(({ reason }) => reason))];
  const refs = [...new Set(signals.flatMap(({ ref }) => ref ?? []))];
  const span = { from: first.sequence, to: last.sequence, firstAt: first.at, lastAt: last.at };
  return { ...span, count: signals.length, reasons, refs, truncated: false };
}

function rowOf(box) {
  const { signals, ...rest } = box;
  const batches = { pending: batchOf(box, "pending"), processing: batchOf(box, "processing") };
  return { ...rest, ...batches, sequence: signals.length };
}

function endLease(box, state) {
  shift(box, "processing", state);
  Object.assign(box, { lease: null, execution: null });
}

function useAttempt(box, final) {
  endLease(box, "pending");
  box.parked = ++box.attempts >= retry.maxAttempts || final === true;
}

function catchUp(box, now) {
  if (box.retryAt !== null && box.retryAt <= iso(now)) box.retryAt = null;
  if (box.lease?.expiresAt <= iso(now)) useAttempt(box);
}

const isWaiting = (box) => inState(box, "pending").length > 0;
const isDue = (box) => isWaiting(box) && !box.lease && !box.parked && box.retryAt === null;
const isHeld = (box) => box.lease !== null;
const boxesOf = (world) => targets.flatMap((target) => world.mailboxes.get(target) ?? []);

function take(box, { owner, leaseMs }, result, now) {
  if (!box || !isDue(box)) return undefined;
  shift(box, "pending", "processing");
  const expiresAt = iso(now + leaseMs);
  box.lease = { owner, token: result?.lease.token, attempt: box.attempts + 1, expiresAt };
  return rowOf(box);
}

const claimer = {
  owner: fc.constantFrom("host:a", "host:a", "host:b", ""),
  leaseMs: span,
  retry: fc.constant(retry),
};

function command(name, weight, suits, args, model) {
  return {
    [`mailboxes.${name}`]: {
      weight,
      args: fc.record({ target: choice, ...args }),
      input({ target: picked, ...rest }, world) {
        const likely = boxesOf(world).filter(suits);
        const target = choose(
          picked,
          likely.map((box) => box.target),
          targets,
        );
        const own = world.mailboxes.get(target)?.lease?.token ?? 1;
        return { target, ...rest, ...(rest.token && { token: rest.token === "own" ? own : 1 }) };
      },
      run: (api, { target, ...input }, options) => api.mailboxes[name](target, input, options),
      model,
    },
  };
}

function onBox(name, suits, args, change) {
  return command(name, 1, suits, args, (world, input) => {
    const box = world.mailboxes.get(input.target) ?? refuse("not_found");
    if (input.token && input.token !== box.lease?.token) refuse("lease_lost");
    change(box, input, world);
    return rowOf(box);
  });
}

const token = fc.constantFrom("own", "own", "own", "wrong");
const target = { index: 0 };
const step = (name, args = {}) => [`mailboxes.${name}`, { target, ...args }];
const held = (name, args = {}) => step(name, { token: "own", ...args });
const claim = step("claim", { owner: "host:a", leaseMs: 1000, retry });
const signal = (reason) => step("signal", { reason });
const endings = ["complete", "release", "fail"];

export const mailboxes = {
  name: "mailboxes",
  initial: () => new Map(),

  commands: {
    ...command(
      "signal",
      4,
      () => false,
      { reason: fc.constantFrom("x", "y", "z", "x", "y", "z", "") },
      ({ mailboxes, now }, { target, reason, ref }) => {
        if (reason === "") refuse("invalid_input");
        const blank = { target, signals: [], lease: null, execution: null, parked: false };
        const box = mailboxes.get(target) ?? { ...blank, ...fresh };
        const sequence = box.signals.length + 1;
        box.signals.push({ sequence, reason, ref, at: iso(now), state: "pending" });
        mailboxes.set(target, box);
        return rowOf(box);
      },
    ),
    ...command("claim", 2, isDue, claimer, ({ mailboxes, now }, input, result) => {
      if (input.owner === "") refuse("invalid_input");
      const box = mailboxes.get(input.target);
      if (box) catchUp(box, now);
      return take(box, input, result, now);
    }),
    "mailboxes.claimNext": {
      args: fc.record(claimer),
      run: (api, input, options) => api.mailboxes.claimNext(input, options),
      model(world, input, result) {
        if (input.owner === "") refuse("invalid_input");
        for (const box of boxesOf(world)) catchUp(box, world.now);
        const since = (box) => batchOf(box, "pending").firstAt;
        const [box] = boxesOf(world)
          .filter(isDue)
          .sort((a, b) => compare(since(a), since(b)));
        return take(box, input, result, world.now);
      },
    },
    ...onBox("renew", isHeld, { token, leaseMs: span }, ({ lease }, { leaseMs }, { now }) => {
      lease.expiresAt = iso(Math.max(Date.parse(lease.expiresAt), now + leaseMs));
    }),
    ...onBox("bind", isHeld, { token, execution: fc.constant("run") }, (box, { execution }) => {
      box.execution = execution;
    }),
    ...onBox("complete", isHeld, { token }, (box) => {
      endLease(Object.assign(box, fresh), "completed");
    }),
    ...onBox("release", isHeld, { token }, (box) => endLease(box, "pending")),
    ...onBox("fail", isHeld, { token, final: sometimes(fc.boolean()) }, (box, input, { now }) => {
      useAttempt(box, input.final);
      if (!box.parked) box.retryAt = iso(now + retry.initialMs);
    }),
    ...onBox(
      "requeue",
      (box) => box.parked,
      {},
      (box) => {
        if (!box.parked) refuse("illegal_transition");
        Object.assign(box, fresh, { parked: false });
      },
    ),
    ...onBox("clear", isWaiting, {}, (box) => {
      if (isWaiting(box) && !box.lease && !box.parked) Object.assign(box, fresh);
      shift(box, "pending", "cleared");
    }),
    ...onBox(
      "remove",
      (box) => !isWaiting(box),
      {},
      (box, _, world) => {
        if (isWaiting(box) || box.lease) refuse("illegal_transition");
        world.mailboxes.delete(box.target);
      },
    ),
  },

  landmarks: {
    "a mailbox is parked": ({ type }) => type === "mailbox.parked",
    "a batch's lease runs out": ({ type }) => type === "mailbox.lease_expired",
  },

  stories: [
    [
      ...[...endings.map((name) => held(name)), step("clear"), step("requeue")],
      ...[signal("x"), claim, signal("y"), step("clear"), signal("z"), held("release")],
      ...[claim, held("fail"), claim, 1000, claim, 1000, claim, step("requeue"), step("remove")],
      ...[claim, held("renew", { leaseMs: 5000 }), held("bind", { execution: "run" })],
      ...[signal("x"), held("complete"), claim, held("complete"), step("remove")],
      ...[held("renew", { leaseMs: 5000 }), held("bind", { execution: "run" })],
      ...[signal("y"), claim, held("complete"), signal("z")],
    ],
  ],

  read,

  async check(view, world) {
    const rows = await read(view);
    equal(rows.length, world.mailboxes.size);
    for (const [index, box] of boxesOf(world).entries()) {
      const [row, expected] = [rows[index], rowOf(box)];
      deepStrictEqual(row, { ...row, ...expected });
      deepStrictEqual(
        row.signals.map(({ sequence, reason }) => [sequence, reason]),
        box.signals.flatMap((one) => (one.state === "cleared" ? [] : [[one.sequence, one.reason]])),
      );
    }
  },

  /** From the log and the rows alone: every signal is in one completed batch, or still waiting. */
  audit(log, rows) {
    for (const { target, signals, pending, processing } of rows) {
      const own = log.filter(({ data }) => data.target === target);
      const batches = own
        .slice(own.findLastIndex(({ type }) => type === "mailbox.removed") + 1)
        .flatMap(({ type, data }) => (type === "mailbox.completed" ? [data] : []))
        .concat(processing ?? [], pending ?? []);
      for (const { sequence } of signals) {
        const around = batches.filter(({ from, to }) => from <= sequence && sequence <= to);
        equal(around.length, 1, `signal ${sequence} of ${target}`);
      }
    }
  },
};

async function read(view) {
  const rows = [];
  for (const row of await allRows(view.mailboxes.list)) {
    rows.push({
      ...row,
      signals: await allRows((page) => view.mailboxes.signals(row.target, page)),
    });
  }
  return rows;
}
