import { deepStrictEqual, equal } from "node:assert/strict";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, compare, iso, sometimes, span } from "../tools.ts";
import * as graph from "./graph.ts";
import { fields, labels, newItem, newItemInput, someId, timed, title } from "./item-args.ts";
import * as rules from "./item-rules.ts";

const claimer = {
  owner: fc.constantFrom("agent:a", "agent:b"),
  leaseMs: fc.option(span, { nil: undefined }),
};
const token = fc.constantFrom("own", "own", "own", "own", "own", "wrong");
const holder = {
  token: fc.option(token, { nil: undefined, freq: 8 }),
  force: sometimes(fc.constant(true), 6),
};

/** Only children come first, or parents would seldom get to close by themselves. */
function isWorthClosing(item, world) {
  const isOnlyChild = (one) =>
    graph.isLive(one) &&
    graph
      .parentsOf(world, one)
      .some((parent) => parent.autoClose && graph.childrenOf(world, parent).length === 1);
  return graph.allItems(world).some(isOnlyChild) ? isOnlyChild(item) : graph.isLive(item);
}

/** Those that have failed before come first, or a third attempt would seldom begin. */
function isWorthClaiming(item, world) {
  const ready = graph.readyItems(world);
  return ready.includes(item) && ready.every(({ attempts }) => attempts <= item.attempts);
}

const isClaimed = (item) => item.lease !== null;
const has = (status) => (item) => item.status === status;

/** The command that a rule is named after, aimed mostly at the items that suit it. */
export function onItem(model, weight, suits, args = {}, name = model.name) {
  const revision = sometimes(fc.constantFrom(0, 0, 1), 6);
  const command = {
    weight,
    args: fc.record({ id: choice, revisionOffBy: revision, ...args }),
    input({ id: picked, revisionOffBy, token, fields = {}, ...rest }, world) {
      const id = someId(picked, world, suits);
      const { revision = 1, lease } = world.items.get(id) ?? {};
      const input = { id, ...rest, ...timed(fields, world) };
      if (revisionOffBy !== undefined) input.expectedRevision = revision - revisionOffBy;
      if (token === "wrong" || (token && !lease && !args.force)) input.token = 1;
      else if (token) input.token = lease?.token;
      return input;
    },
    run: (api, { id, ...input }, options) => api.items[name](id, input, options),
    model,
  };
  return { [`items.${name}`]: command };
}

const first = { index: 0 };
const claimFirst = ["items.claim", { id: first, owner: "agent:a", leaseMs: 1000 }];
const asHolder = { id: first, token: "own" };

export const items = {
  name: "items",
  initial: () => new Map(),

  commands: {
    "items.create": {
      weight: 6,
      args: fc.tuple(newItem, sometimes(fc.constant("task"), 10)),
      input([item, idPrefix], world) {
        const alone = world.items.size === 0 && { blockedBy: undefined, parent: undefined };
        return {
          ...newItemInput(item, world),
          ...alone,
          ...(idPrefix && { id: undefined, idPrefix }),
        };
      },
      run: (api, input, options) => api.items.create(input, options),
      model: rules.create,
    },
    "items.claimNext": {
      weight: 4,
      args: fc.record({ ...claimer, labels: sometimes(labels), under: sometimes(choice, 4) }),
      input: ({ under, ...rest }, world) => ({ ...rest, under: under && someId(under, world) }),
      run: (api, input, options) => api.items.claimNext(input, options),
      model: rules.claimNext,
    },
    ...onItem(rules.update, 3, graph.isLive, { fields, title: sometimes(title) }),
    ...onItem(rules.claim, 4, isWorthClaiming, claimer),
    ...onItem(rules.renew, 1, isClaimed, { token, leaseMs: span }),
    ...onItem(rules.release, 1, isClaimed, holder),
    ...onItem(rules.fail, 3, isClaimed, { token, final: sometimes(fc.constant(true), 6) }),
    ...onItem(rules.submit, 1, isClaimed, { token }),
    ...onItem(rules.handIn, 2, isClaimed, { token }, "finish"),
    ...onItem(rules.reject, 1, has("in_review"), { reason: fc.constant("not yet") }),
    ...onItem(rules.block, 1, graph.isLive, holder),
    ...onItem(rules.unblock, 2, has("blocked")),
    ...onItem(rules.close, 6, isWorthClosing, {
      ...holder,
      status: sometimes(fc.constantFrom(...graph.finished)),
    }),
    ...onItem(rules.reopen, 4, (item) => !graph.isLive(item)),
    ...onItem(rules.dismiss, 1, has("failed")),
  },

  landmarks: {
    "a lease runs out": ({ type }) => type === "item.lease_expired",
    "a lease is renewed": ({ type }) => type === "item.renewed",
    "a third attempt begins": ({ type, data }) => type === "item.claimed" && data.attempt > 2,
    "attempts are used up": ({ type, data }) => type === "item.attempt_failed" && !data.retryAt,
    "a parent closes by itself": ({ type, data }) => type === "item.closed" && data.auto,
    "a close is forced": ({ type, data }) => type === "item.closed" && data.forced,
    "a gated parent lets go": ({ type, data }) =>
      type === "item.wait_ended" && data.as === "parent",
  },

  stories: [
    [
      ["items.create", [{ id: first, title: "A", fields: {} }]],
      ...[claimFirst, ["items.fail", asHolder], 5000],
      ...[claimFirst, 5000],
      ...[claimFirst, ["items.renew", { ...asHolder, leaseMs: 5000 }], ["items.submit", asHolder]],
      ["items.reject", { id: first, reason: "not yet" }],
      ...[claimFirst, ["items.release", asHolder]],
      ["items.close", { id: first, status: "failed" }],
      ["items.dismiss", { id: first }],
      ["items.reopen", { id: first }],
    ],
    [
      ["items.create", [{ id: first, title: "A", fields: { autoClose: true } }]],
      ["items.create", [{ id: first, title: "B", fields: {}, parent: [first] }]],
      ["items.close", { id: first }],
      ["items.claimNext", { owner: "agent:a", under: { index: 8, wild: true } }],
      ["items.create", [{ id: first, title: "C", fields: {} }]],
      ["items.create", [{ id: first, title: "D", fields: {}, blockedBy: [{ index: 2 }] }]],
      ["items.create", [{ id: first, title: "E", fields: {}, parent: [{ index: 3 }] }]],
      ["items.close", { id: first }],
    ],
  ],

  async read(view) {
    const { items, ready } = await view.items.snapshot();
    const { rows } = await view.items.list({ includeFinished: true });
    return { items, ready, listed: idsOf(rows), counts: await view.items.counts() };
  },

  async check(view, world) {
    const { seq, items, ready } = await view.items.snapshot();
    const expected = graph.allItems(world);
    deepStrictEqual(
      items.map((row, index) => pick(row, Object.keys(expected[index] ?? row))),
      expected,
    );
    deepStrictEqual(ready, idsOf(graph.readyItems(world)));
    equal(await view.items.readyCount(), ready.length);
    const holding = world.edges.filter(({ kind }) => kind === "blocks" || kind === "parent");
    for (const { id, dependents } of items)
      equal(dependents, holding.filter(({ from }) => from === id).length);
    for (const item of expected.filter(graph.isLive)) {
      deepStrictEqual(summary(await view.items.explain(item.id)), explanation(world, item));
    }
    for (const row of items.filter(({ id }) => ready.includes(id))) {
      const byTime = row.lease ?? row.notBefore ?? row.snoozedUntil ?? row.retryAt;
      if (!byTime) equal(typeof row.readySince, "string", `${row.id} was not announced as ready`);
    }
    await otherQueries[seq % otherQueries.length](view, world);
  },
};

/** These take turns, which keeps a step quick. */
const otherQueries = [
  readyAgrees(() => ({ limit: 2 })),
  readyAgrees(() => ({ labels: ["x"] })),
  readyAgrees(() => ({ owner: "agent:a", limit: 2 })),
  readyAgrees(() => ({ skills: ["gpu", "go"], limit: 1 })),
  readyAgrees((world) => ({ under: world.edges.find(({ kind }) => kind === "parent")?.to })),
  listAgrees({ limit: 3 }, () => true),
  listAgrees({ labels: ["y"] }, ({ labels }) => labels.includes("y")),
  listAgrees({ overdue: true }, ({ dueAt }, { now }) => dueAt !== null && dueAt < iso(now)),
  listAgrees(
    { owner: "agent:a", status: ["in_progress"] },
    ({ lease }) => lease?.owner === "agent:a",
  ),
  async (view, world) => {
    const counts = await view.items.counts();
    for (const status of graph.statuses) {
      equal(counts[status], graph.allItems(world).filter(has(status)).length);
    }
  },
];

function readyAgrees(filterFor) {
  return async (view, world) => {
    const filter = filterFor(world);
    const rows = await allRows(view.items.ready, filter);
    deepStrictEqual(idsOf(rows), idsOf(graph.readyItems(world, filter)));
  };
}

function listAgrees(filter, matches) {
  return async (view, world) => {
    const expected = graph
      .allItems(world)
      .filter((item) => graph.isLive(item) && matches(item, world))
      .sort((a, b) => compare(a.updatedAt, b.updatedAt));
    deepStrictEqual(idsOf(await allRows(view.items.list, filter)), idsOf(expected));
  };
}

function explanation(world, item) {
  const strandedBy = graph.stranders(world, item);
  const ready =
    graph.isReady(world, item) &&
    !graph.isHeld(world, item) &&
    Boolean(item.job || !item.requires) &&
    !item.assignedTo;
  const holders = graph.holders(world, item);
  return {
    id: item.id,
    ready,
    hasReasons: !ready,
    holders,
    stranded: strandedBy.length > 0,
    strandedBy,
  };
}

function summary({ id, ready, reasons, stranded, strandedBy }) {
  const holders = reasons.flatMap((reason) => (reason.id ? [`${reason.kind} ${reason.id}`] : []));
  const hasReasons = reasons.length > 0;
  return {
    id,
    ready,
    hasReasons,
    holders: holders.sort(),
    stranded,
    strandedBy: strandedBy.toSorted(),
  };
}

const idsOf = (rows) => rows.map(({ id }) => id);
const pick = (row, keys) => Object.fromEntries(keys.map((key) => [key, row[key]]));
