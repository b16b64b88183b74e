// Completion policies. They are part of an item's row, so `items` compares them with the model.
import { equal, ok } from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, refuse } from "../tools.ts";
import { isLive, mayComplete } from "./graph.ts";
import { someId } from "./item-args.ts";
import { change, finish, isConfirmedNow, load, roundOf } from "./item-rules.ts";

const quorum = (n) => ({ kind: "quorum", n });
const needsReview = (item) => isLive(item) && item.completion.kind !== "self";

function escalate(world, { id, completion }) {
  const item = load(world, { id });
  if (!isLive(item)) refuse("illegal_transition");
  if (isDeepStrictEqual(completion, item.completion)) return item;
  const tighter = item.completion.kind === "self" || completion.n > item.completion.n;
  return tighter ? change(world, item, { completion }) : refuse("illegal_transition");
}

function confirm(world, { id, owner }) {
  const item = load(world, { id });
  if (!isLive(item)) refuse("illegal_transition");
  if (world.review.rejected.includes(id) && item.status !== "in_review")
    refuse("illegal_transition");
  const isNew = !item.confirmedBy.includes(owner);
  if (isNew) change(world, item, { confirmedBy: [...item.confirmedBy, owner] });
  const round = roundOf(world, item);
  if (isNew || item.completion.kind !== "self")
    round[round.claimed ? "since" : "before"].push(owner);
  const decides =
    item.status === "in_review" && isConfirmedNow(world, item) && mayComplete(world, item);
  return decides ? finish(world, item, "completed") : item;
}

const first = { index: 0 };
const asHolder = { id: first, token: "own" };
const confirmAs = (owner) => ["items.confirm", { id: first, owner }];
const work = (owner) => [
  ["items.claim", { id: first, owner }],
  ["items.submit", { id: first, token: "own" }],
];

export const review = {
  name: "review",
  initial: () => ({ rounds: {}, rejected: [], submitters: {} }),

  commands: {
    "items.escalate": {
      args: fc.record({
        id: choice,
        completion: fc.constantFrom(
          ...["self", "host", "principal"].map((kind) => ({ kind })),
          ...[{ kind: "supervisor", key: "agent:b" }, quorum(1), quorum(1), quorum(2)],
        ),
      }),
      input: (args, world) => ({ ...args, id: someId(args.id, world, isLive) }),
      run: (api, { id, ...input }, options) => api.items.escalate(id, input, options),
      model: escalate,
    },
    "items.confirm": {
      weight: 3,
      args: fc.record({
        id: choice,
        owner: fc.constantFrom("agent:a", "agent:b", "host", "principal:p"),
      }),
      input: (args, world) => ({ ...args, id: someId(args.id, world, needsReview) }),
      run: (api, { id, ...input }, options) => api.items.confirm(id, input, options),
      model: confirm,
    },
  },

  stories: [
    [
      ["items.create", [{ id: first, title: "A", fields: {} }]],
      ["items.escalate", { id: first, completion: { kind: "principal" } }],
      ...[work("agent:a")[0], confirmAs("principal:p"), ["items.release", asHolder]],
      ...[work("agent:b")[0], ["items.close", asHolder], ["items.finish", asHolder]],
      confirmAs("principal:p"),
    ],
    [
      ["items.create", [{ id: first, title: "A", fields: {} }]],
      ["items.escalate", { id: first, completion: quorum(2) }],
      ["items.escalate", { id: first, completion: quorum(1) }],
      ...[...work("agent:a"), confirmAs("host"), ["items.reject", { id: first, reason: "no" }]],
      ...[...work("agent:b"), ...["agent:a", "agent:b", "principal:p"].map(confirmAs)],
      ["items.close", { id: first, force: true }],
      ...[confirmAs("host"), confirmAs("host")],
    ],
  ],

  /** From the log alone: every completion under a quorum had that many votes by non-claimants. */
  async check(view, world) {
    for (const { id, completion, status } of world.items.values()) {
      if (completion.kind !== "quorum" || status !== "completed") continue;
      const events = await allRows((page) => view.items.history(id, page));
      const resets = ["item.rejected", "item.reopened"];
      const round = events.slice(events.findLastIndex(({ type }) => resets.includes(type)) + 1);
      const dataOf = (some, wanted) =>
        some.filter(({ type }) => type === wanted).map(({ data }) => data);
      const voters = new Set(dataOf(round, "item.confirmed").map((data) => data.evidence.author));
      for (const { owner } of dataOf(events, "item.claimed")) voters.delete(owner);
      equal(dataOf(round, "item.closed").length, 1);
      ok(voters.size >= completion.n, `${id} was completed by ${[...voters]}`);
    }
  },
};
