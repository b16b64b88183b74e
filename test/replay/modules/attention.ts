import { deepStrictEqual, equal } from "node:assert/strict";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, choose, compare, iso, refuse, sometimes, span } from "../tools.ts";
import { isLive } from "./graph.ts";
import { newItem, newItemInput, someId } from "./item-args.ts";
import { create, load } from "./item-rules.ts";

const ids = ["p", "q", "r", "s", "t", "u"];
const target = fc.constantFrom("agent:a", "agent:b", "agent:c");
const isCurrent = ({ status }) => status === "active" || status === "paused";

const isTaken = (bindings, target) =>
  bindings.some((one) => one.target === target && one.status === "active");

function move(binding, status, atMs, pausedUntil = null) {
  const revision = binding.revision + 1;
  return Object.assign(binding, { status, pausedUntil, revision, updatedAt: iso(atMs) });
}

/** Ends the pauses whose time has come, soonest first, and counts them. */
function lapse({ attention, now }) {
  const due = attention
    .filter(({ pausedUntil }) => pausedUntil !== null && pausedUntil <= iso(now))
    .sort((a, b) => compare(a.pausedUntil, b.pausedUntil) || compare(a.id, b.id));
  for (const one of due) {
    move(one, isTaken(attention, one.target) ? "paused" : "active", Date.parse(one.pausedUntil));
  }
  return due.length;
}

function bind(world, { id, itemId, target }) {
  if (!isLive(load(world, { id: itemId }))) refuse("illegal_transition");
  if (world.attention.some((one) => one.id === id)) refuse("conflict");
  if (isTaken(world.attention, target)) refuse("conflict");
  const state = { status: "active", pausedUntil: null, revision: 1, updatedAt: iso(world.now) };
  world.attention.push({ id, itemId, target, ...state });
  return world.attention.at(-1);
}

const command = (name, weight, args, input, decide, run) => ({
  [`attention.${name}`]: {
    weight,
    args: fc.record(args),
    input,
    run: run ?? ((api, given, options) => api.attention[name](given, options)),
    model(world, given, result) {
      const lapsed = lapse(world);
      return decide(world, given, result, lapsed);
    },
  },
});

/** A command on one binding, which must have one of these statuses. */
function onBinding(name, weight, statuses, args, decide) {
  const suits = ({ status }) => statuses.includes(status);
  return command(
    name,
    weight,
    { id: choice, ...args },
    ({ id, until, ...rest }, world) => ({
      id: choose(id, idsOf(world.attention.filter(suits)), ids),
      ...rest,
      ...(until !== undefined && { until: iso(world.now + until) }),
    }),
    (world, input, result) => {
      const binding = world.attention.find(({ id }) => id === input.id) ?? refuse("not_found");
      return suits(binding) ? decide(world, binding, input, result) : refuse("illegal_transition");
    },
    (api, { id, ...input }, options) => api.attention[name](id, input, options),
  );
}

const idsOf = (rows) => rows.map(({ id }) => id);
const unusedId = (picked, world) =>
  choose(
    picked,
    ids.filter((id) => !idsOf(world.attention).includes(id)),
    ids,
  );

const current = ["active", "paused"];
const [first, second] = [{ index: 0 }, { index: 1 }];
const bindFirst = ["attention.bind", { id: first, itemId: first, target: "agent:a" }];

export const attention = {
  name: "attention",
  initial: () => [],

  commands: {
    ...command(
      "bind",
      2,
      { id: choice, itemId: choice, target },
      ({ id, itemId, target }, world) => ({
        id: unusedId(id, world),
        itemId: someId(itemId, world, isLive),
        target,
      }),
      bind,
    ),
    ...command(
      "createGoal",
      1,
      { id: choice, item: newItem, target },
      ({ id, item, target }, world) => ({
        id: unusedId(id, world),
        item: newItemInput(item, world),
        target,
      }),
      (world, { item, ...rest }) => ({
        item: create(world, item),
        binding: bind(world, { ...rest, itemId: item.id }),
      }),
    ),
    ...onBinding("pause", 2, current, { until: sometimes(span, 2) }, (world, binding, input) => {
      const { until = null } = input;
      const same = binding.status === "paused" && binding.pausedUntil === until;
      return same ? binding : move(binding, "paused", world.now, until);
    }),
    ...onBinding("resume", 1, ["paused"], {}, (world, binding) =>
      isTaken(world.attention, binding.target)
        ? refuse("conflict")
        : move(binding, "active", world.now),
    ),
    ...onBinding("stop", 1, current, {}, (world, binding) => move(binding, "stopped", world.now)),
    ...onBinding("reassign", 1, current, { target }, (world, binding, { target }, result) => {
      move(binding, "superseded", world.now);
      return bind(world, { id: result?.id, itemId: binding.itemId, target });
    }),
    ...command(
      "prune",
      1,
      { before: fc.constantFrom(undefined, undefined, 0, -2000, "soon") },
      ({ before }, { now }) => ({ before: Number.isInteger(before) ? iso(now + before) : before }),
      (world, { before }) => {
        if (before === "soon") refuse("invalid_input");
        const { length } = world.attention;
        world.attention = world.attention.filter(
          (one) => isCurrent(one) || one.updatedAt >= before,
        );
        return { count: length - world.attention.length };
      },
    ),
  },

  follow(world) {
    const isOrphan = (one) => isCurrent(one) && !isLive(world.items.get(one.itemId));
    if (world.attention.some(isOrphan)) lapse(world);
    for (const one of world.attention.filter(isOrphan)) move(one, "stopped", world.now);
  },

  landmarks: {
    "a pause runs out": ({ type, data }) => type === "attention.resumed" && data.lapsedAt,
    "a pause runs out on a taken target": ({ type, data }) =>
      type === "attention.paused" && data.lapsedAt,
    "a binding is pruned": ({ type }) => type === "attention.pruned",
  },

  stories: [
    [
      [
        "attention.createGoal",
        { id: first, item: { id: first, title: "A", fields: {} }, target: "agent:a" },
      ],
      [
        "attention.createGoal",
        { id: first, item: { id: first, title: "B", fields: {} }, target: "agent:a" },
      ],
      ...[["attention.pause", { id: first, until: 1000 }], 1000, bindFirst],
      ...[["attention.pause", { id: first, until: 1000 }], bindFirst, 2000],
      ["attention.resume", { id: first }],
      ["attention.reassign", { id: first, target: "agent:a" }],
      ["attention.reassign", { id: second, target: "agent:b" }],
      ["attention.resume", { id: first }],
      ["attention.stop", { id: first }],
      ["items.close", { id: first }],
      ["attention.prune", { before: "soon" }],
      ["attention.prune", {}],
      ["attention.stop", { id: first }],
      ["attention.pause", { id: first }],
    ],
  ],

  read: (view) => allRows(view.attention.list),

  async check(view, { attention, now }) {
    const expected = { attention: structuredClone(attention), now };
    lapse(expected);
    const rows = await allRows(view.attention.list);
    const taken = rows.filter(({ status }) => status === "active").map(({ target }) => target);
    equal(new Set(taken).size, taken.length, "a target has two active bindings");
    deepStrictEqual(
      rows.map(({ id, itemId, target, status, pausedUntil, revision, updatedAt }) => ({
        ...{ id, itemId, target, status },
        ...{ pausedUntil, revision, updatedAt },
      })),
      expected.attention,
    );
  },
};
