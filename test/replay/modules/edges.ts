import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { allRows } from "../../support/stores.ts";
import { choice, choose, refuse } from "../tools.ts";
import { someId } from "./item-args.ts";

const kind = fc.constantFrom(
  ...["blocks", "blocks", "blocks", "parent", "parent", "parent"],
  ...["related", "supersedes", "derived_from"],
);
const ends = fc.record({ kind, from: choice, to: choice });

const edgeOf = ({ kind, from, to }, world) => ({
  kind,
  from: someId(from, world),
  to: someId(to, world),
});

export const nameOf = ({ kind, from, to }) => `${from} ${kind} ${to}`;

export const hasEdge = (world, edge) => world.edges.some((one) => nameOf(one) === nameOf(edge));

/** An import may have left a loop through a finished item, so only one through this edge counts. */
export function wouldDeadlock(world, edge) {
  const ordersOf = ({ kind, from, to }) =>
    ({
      blocks: [[`end ${from}`, `start ${to}`]],
      parent: [
        [`start ${to}`, `start ${from}`],
        [`end ${from}`, `end ${to}`],
      ],
    })[kind] ?? [];
  const orders = [
    ...[...world.items.keys()].map((id) => [`start ${id}`, `end ${id}`]),
    ...[...world.edges, edge].flatMap(ordersOf),
  ];
  return ordersOf(edge).some(([first, second]) => {
    const later = new Set([second]);
    for (const one of later) for (const [a, b] of orders) if (a === one) later.add(b);
    return later.has(first);
  });
}

export function link(world, edge) {
  if (edge.from === edge.to) refuse("invalid_input");
  if (!world.items.has(edge.from) || !world.items.has(edge.to)) refuse("not_found");
  if (hasEdge(world, edge)) refuse("conflict");
  if (wouldDeadlock(world, edge)) refuse("cycle");
  world.edges.push(edge);
  return edge;
}

function unlink(world, edge) {
  if (!hasEdge(world, edge)) refuse("not_found");
  world.edges = world.edges.filter((one) => nameOf(one) !== nameOf(edge));
  return edge;
}

export const edges = {
  name: "edges",
  initial: () => [],

  commands: {
    "edges.link": {
      weight: 6,
      args: ends,
      input: edgeOf,
      run: (api, edge, options) => api.edges.link(edge, options),
      model: link,
    },
    "edges.unlink": {
      weight: 3,
      args: fc.tuple(choice, ends),
      input: ([picked, other], world) => choose(picked, world.edges, [edgeOf(other, world)]),
      run: (api, edge, options) => api.edges.unlink(edge, options),
      model: unlink,
    },
  },

  read: (view) => allRows(view.edges.list),

  async check(view, world) {
    const rows = await allRows(view.edges.list);
    deepStrictEqual(rows.map(nameOf).sort(), world.edges.map(nameOf).sort());
  },
};
