import fc from "fast-check";
import { compare, iso, sometimes, span } from "../tools.ts";
import { hasEdge, nameOf } from "./edges.ts";
import { deadlocksAmongLive, isLive, isUnder, statuses } from "./graph.ts";
import { anyId, newItem, newItemInput } from "./item-args.ts";
import { add, change, edgesOf, requireTitle } from "./item-rules.ts";

const line = fc.record({
  item: newItem,
  status: sometimes(fc.constantFrom(...statuses.filter((status) => status !== "in_progress")), 2),
  ageMs: sometimes(span),
});

function model(world, lines) {
  lines.forEach(requireTitle);
  const added = lines.filter((one) => !world.items.has(one.id) && addWithStatus(world, one));
  const before = world.edges.length;
  const wanted = added
    .flatMap(edgesOf)
    .filter(({ from, to }) => from !== to && world.items.has(from) && world.items.has(to));
  // The later edge gives way: blockers come first, but for those of a parent, which come last.
  const isParent = (id) => wanted.some(({ kind, to }) => kind === "parent" && to === id);
  const turnOf = ({ kind, to }) => (kind === "parent" ? 1 : isParent(to) ? 2 : 0);
  wanted.sort((a, b) => turnOf(a) - turnOf(b) || compare(nameOf(a), nameOf(b)));
  for (const edge of wanted) {
    const kept = givesWay(world, edge) ? { ...edge, kind: "related" } : edge;
    if (!hasEdge(world, kept)) world.edges.push(kept);
  }
  const existing = lines.length - added.length;
  return { items: added.length, existing, edges: world.edges.length - before };
}

/** A loop through a finished item holds nothing up, but no item may be its own ancestor. */
function givesWay(world, edge) {
  const isOwnAncestor =
    edge.kind === "parent" && isUnder(world, world.items.get(edge.to), edge.from);
  return isOwnAncestor || deadlocksAmongLive(world, [...world.edges, edge]);
}

function addWithStatus(world, { status = "open", ...input }) {
  const item = add(world, input);
  if (status === "open") return item;
  return change(world, item, { status, closedAt: isLive({ status }) ? null : iso(world.now) });
}

/** It has no rows of its own: what it adds is checked as items and edges. */
export const imports = {
  name: "imports",
  commands: {
    "items.import": {
      weight: 2,
      args: fc.array(line, { minLength: 1, maxLength: 5, size: "max" }),
      input: (lines, world) =>
        lines.map(({ item, status, ageMs }) => ({
          ...newItemInput(item, world, anyId),
          status,
          createdAt: ageMs && iso(world.now - ageMs),
        })),
      run: (api, lines, options) => api.items.import(lines, options),
      model,
    },
  },
};
