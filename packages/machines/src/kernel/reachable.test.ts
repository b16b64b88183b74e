import fc from "fast-check";
import { expect, test } from "vitest";
import { countReachable } from "./reachable.ts";

test("each node's count is that of a plain walk, also over several rounds", async () => {
  const graphs = fc
    .array(fc.array(fc.nat(40), { maxLength: 2 }), { maxLength: 1800, size: "max" })
    .map((steps) =>
      steps.map((own, node) => own.map((step) => node - 1 - step).filter((to) => to >= 0)),
    );
  const counts = (node) => node % 5 !== 0;
  await fc.assert(
    fc.asyncProperty(graphs, async (graph) => {
      const walked = graph.map((later) => {
        const reached = new Set(later);
        for (const node of reached) for (const one of graph[node]) reached.add(one);
        return [...reached].filter(counts).length;
      });
      expect([...(await countReachable(graph, counts))]).toEqual(walked);
    }),
    { seed: 1, numRuns: 12 },
  );
});
