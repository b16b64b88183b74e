// Jobs, groups, skills, limits, cascades and batches, on the model of items.

import { deepStrictEqual } from "node:assert/strict";
import fc from "fast-check";
import { auditClaims } from "../../support/claim-audit.ts";
import { allRows } from "../../support/stores.ts";
import { choice, compare, refuse, sometimes, span } from "../tools.ts";
import { noCascades } from "./cascades.ts";
import { wouldDeadlock } from "./edges.ts";
import * as graph from "./graph.ts";
import { labels, someId } from "./item-args.ts";
import * as rules from "./item-rules.ts";
import { onItem } from "./items.ts";

const group = fc.constantFrom("g:a", "g:a", "g:b", "h", undefined);
const job = fc.constantFrom("mail", "mail", "scan");
const fields = fc.record({
  group,
  requires: sometimes(fc.constantFrom(["gpu"], ["go", "gpu"]), 5),
  priority: sometimes(fc.constant("high"), 5),
  labels: sometimes(labels),
  parent: sometimes(choice, 3),
});
const claim = {
  owner: fc.constant("agent:a"),
  leaseMs: fc.option(span, { nil: undefined }),
  skills: sometimes(fc.constantFrom(["gpu"], ["go", "gpu"]), 2),
  labels: sometimes(labels, 6),
  fair: fc.boolean(),
  limit: fc.constantFrom(1, 1, 2, 5, 0),
};
const target = fc.constantFrom(
  { group: "g:*" },
  { group: "g:*" },
  { group: "g:a" },
  { job: "mail" },
  { job: "mail", group: "*" },
);
const orNull = (arbitrary) => fc.option(arbitrary, { freq: 4 });

/** Ids are numbered, so that there can be more items than the other modules make. */
const fieldsIn = (world, { parent, ...rest }, offset = 0) => ({
  ...rest,
  id: `n${world.items.size + offset}`,
  parent: parent && [someId(parent, world, graph.isLive)],
});

function enqueue(world, name, { dedupe, ...input }) {
  const twins = graph.twinsOf(world, { job: name, dedupeKey: dedupe?.key });
  const latest = twins.at(-1);
  if (latest && dedupe.mode !== "replace") return latest;
  if (latest && !graph.hasStarted(latest))
    return rules.replace(world, latest, { ...input, title: name });
  const item = rules.create(world, { ...input, title: name, job: name, dedupe });
  const wait = latest && { kind: "blocks", from: latest.id, to: item.id };
  if (wait && wouldDeadlock(world, wait)) refuse("cycle");
  return item;
}

const newJob = fc.record({
  fields,
  input: fc.nat(3),
  dedupe: sometimes(
    fc.record({ key: fc.constant("k"), mode: fc.constantFrom("keep", "replace", "replace") }),
    2,
  ),
});
const jobIn = (world, { fields, ...rest }, offset?) => ({
  ...fieldsIn(world, fields, offset),
  ...rest,
});

const claiming = (module, method, more = {}) => ({
  weight: 4,
  args: fc.record({ ...claim, ...more }),
  run: (api, input, options) => api[module][method](input, options),
  model: (world, input, result) =>
    input.limit === 0 ? refuse("invalid_input") : rules.claimMany(world, input, result),
});

const isFor =
  ({ job = null, group = null }) =>
  (limit) =>
    limit.job === job && limit.group === group;

function setLimit({ jobs }, input) {
  if (input.concurrency === 0) refuse("invalid_input");
  const none = { job: null, group: null, concurrency: null, rate: null, paused: false };
  const limit = {
    ...none,
    ...jobs.limits.find(isFor(input)),
    ...JSON.parse(JSON.stringify(input)),
  };
  const others = jobs.limits.filter((other) => !isFor(input)(other));
  jobs.limits = limit.concurrency || limit.rate || limit.paused ? [...others, limit] : others;
  return limit;
}

const hasLiveChild = (item, world) =>
  graph.isLive(item) && graph.childrenOf(world, item).some(graph.isLive);
const cascade = fc.constant(true);
const force = fc.constant(true);

/** A second way to draw a command of items. */
const variant = (name, commands) => ({ [name]: Object.values(commands)[0] });

const first = { index: 0 };
const claimMail = [
  "jobs.claim",
  { owner: "agent:a", jobs: ["mail"], limit: 5, fair: true, leaseMs: 1000 },
];
const mail = (fields, dedupe?) => ["jobs.enqueue", { name: "mail", fields, input: 1, dedupe }];
const replacing = { key: "k", mode: "replace" };

export const jobs = {
  name: "jobs",
  initial: () => ({ limits: [], uses: [], ...noCascades() }),
  commands: {
    "jobs.enqueue": {
      weight: 5,
      args: fc.tuple(job, newJob).map(([name, one]) => ({ name, ...one })),
      input: (args, world) => jobIn(world, args),
      run: (api, { name, input, ...rest }, options) =>
        api.jobs.enqueue(name, input, { ...rest, ...options }),
      model: (world, { name, ...input }) => enqueue(world, name, input),
    },
    "jobs.enqueueMany": {
      args: fc.tuple(job, fc.array(newJob, { maxLength: 3 })),
      input: ([name, all], world) => ({
        name,
        all: all.map((one, at) => ({ ...jobIn(world, one, at), id: `m${world.items.size}-${at}` })),
      }),
      run: (api, { name, all }, options) => api.jobs.enqueueMany(name, all, options),
      model: (world, { name, all }) => all.map((one) => enqueue(world, name, one)),
    },
    "items.createMany": {
      weight: 3,
      args: fc.array(fields, { minLength: 1, maxLength: 3 }),
      input: (all, world) => all.map((one, at) => ({ title: "A", ...fieldsIn(world, one, at) })),
      run: (api, all, options) => api.items.createMany(all, options),
      model: (world, all) => all.map((one) => rules.create(world, one)),
    },
    "items.claimMany": claiming("items", "claimMany"),
    "jobs.claim": claiming("jobs", "claim", { jobs: fc.constantFrom(["mail"], ["mail", "scan"]) }),
    "limits.set": {
      weight: 3,
      args: fc
        .tuple(
          target,
          fc.record({
            concurrency: sometimes(orNull(fc.constantFrom(1, 1, 1, 2, 2, 0)), 2),
            rate: sometimes(orNull(fc.record({ count: fc.constantFrom(1, 2), perMs: span }))),
            paused: sometimes(fc.boolean()),
          }),
        )
        .map(([target, parts]) => ({ ...target, ...parts })),
      run: (api, input, options) => api.limits.set(input, options),
      model: setLimit,
    },
    "limits.remove": {
      args: target,
      run: (api, input, options) => api.limits.remove(input, options),
      model({ jobs }, input) {
        const limit = jobs.limits.find(isFor(input)) ?? refuse("not_found");
        jobs.limits = jobs.limits.filter((other) => other !== limit);
        return limit;
      },
    },
    ...variant(
      "items.update of the group",
      onItem(rules.update, 1, graph.isLive, { group: orNull(fc.constantFrom("g:a", "h")) }),
    ),
    ...variant(
      "items.release for later",
      onItem(rules.release, 1, ({ lease }) => lease !== null, { force, delayMs: span }),
    ),
    ...variant(
      "items.block with a cascade",
      onItem(rules.block, 2, hasLiveChild, { cascade, force }),
    ),
    ...variant(
      "items.update with a cascade",
      onItem(rules.update, 2, hasLiveChild, {
        cascade,
        fields: fc.record({ snoozedUntil: orNull(span) }),
      }),
    ),
    ...variant(
      "items.close with a cascade",
      onItem(rules.close, 1, hasLiveChild, { cascade, force, status: fc.constant("cancelled") }),
    ),
  },
  follow: rules.replaceTwins,
  landmarks: {
    "a group's limit holds a lane": ({ type, data }) =>
      type === "foldwork.lane_moved" && data.head?.heldUntil,
    "a rate forgets a claim": ({ type, data }) =>
      type === "foldwork.rate_used" && data.expired.length > 0,
    "a job is replaced": ({ type, data }) =>
      type === "item.closed" && /replaced it/.test(data.reason),
    "a cascade is lifted": ({ type, data }) =>
      type === "foldwork.item_holds_changed" && data.holds.length === 0,
  },
  stories: [
    [
      ["limits.set", { group: "g:*", concurrency: 1, rate: { count: 2, perMs: 2000 } }],
      ...[
        mail({ group: "g:a" }, replacing),
        mail({ group: "g:a" }),
        mail({ group: "g:b" }),
        claimMail,
      ],
      ...[mail({ group: "g:a" }, replacing), 1000, claimMail, 2000, claimMail],
      ["limits.remove", { group: "g:*" }],
    ],
    [
      ...[
        ["items.createMany", [{}]],
        ["items.createMany", [{ parent: first }, { parent: first }]],
      ],
      ["items.block with a cascade", { id: first, cascade: true }],
      ["items.unblock", { id: first }],
    ],
  ],
  read: (view) => allRows(view.limits.list),
  async check(view, { jobs: { limits } }) {
    const inOrder = limits.toSorted(
      (a, b) => compare(a.job ?? "", b.job ?? "") || compare(a.group ?? "", b.group ?? ""),
    );
    deepStrictEqual(await allRows(view.limits.list), inOrder);
  },
  audit: (log) => auditClaims(log, { steadyClock: false }),
};
