import { edgeKinds, field, type Link } from "@foldwork/events";
import { type Edge, edgeKey, edgeSchema, edges } from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { operation } from "../../kernel/operation.ts";
import { findDeadlock } from "./deadlock.ts";
import { DependencyPropagator, rowsAlong } from "./propagator.ts";
import * as rules from "./rules.ts";

export const linkInput = z.strictObject({
  kind: z.enum(edgeKinds).describe("what it means"),
  from: field.id,
  to: field.id,
});

const cli = {
  positionals: ["from", "to"],
  defaults: { kind: "blocks" },
  examples: ["design build", "build release --kind parent"],
};

export const link = operation({
  name: "edges.link",
  kind: "command",
  right: "work",
  subject: "edge",
  summary: "Link two items: `from` blocks `to`, or with the kind `parent` is its child",
  hasInputArgument: true,
  input: linkInput,
  output: edgeSchema,
  cli: { ...cli, words: "link" },
  reads: rowsAlong,
  async run(ctx, edge): Promise<Edge> {
    const propagator = new DependencyPropagator(ctx);
    await addEdge(ctx, propagator, edge);
    await propagator.finish();
    return found(await ctx.rows.get(edges, edgeKey(edge)), "edge", edge.from);
  },
});

export const unlink = operation({
  name: "edges.unlink",
  kind: "command",
  right: "work",
  subject: "edge",
  removesEdge: true,
  summary: "Remove an edge",
  hasInputArgument: true,
  input: linkInput,
  output: edgeSchema,
  cli: { ...cli, words: "unlink" },
  reads: rowsAlong,
  async run(ctx, edge): Promise<Edge> {
    const existing = await ctx.rows.get(edges, edgeKey(edge));
    await ctx.emit(rules.unlink(edge, existing));
    const propagator = new DependencyPropagator(ctx);
    await propagator.edge(edge, false);
    await propagator.finish();
    return found(existing, "edge", edge.from);
  },
});

/**
 * Adds an edge and updates the waits along it. Throws `cycle` if the edge would deadlock. Pass
 * `isSafe` to skip that search when the edge cannot close a cycle.
 */
export async function addEdge(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  edge: Link,
  isSafe = false,
): Promise<void> {
  const decision = rules.link(edge, await ctx.rows.get(edges, edgeKey(edge)));
  await propagator.item(edge.from);
  await propagator.item(edge.to);
  const loop = !isSafe && (await findDeadlock(ctx.rows, edge));
  if (loop) throw rules.deadlock(edge, loop);
  await ctx.emit(decision);
  await propagator.edge(edge, true);
}
