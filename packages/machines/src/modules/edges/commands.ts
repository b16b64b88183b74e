import { edgeKinds, field, type Link } from "@foldwork/events";
import { type Edge, edgeKey, edgeSchema, edges } from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import type { Core } from "../../kernel/core.ts";
import { operation } from "../../kernel/operation.ts";
import { findDeadlock } from "./deadlock.ts";
import { Ripple, rowsAlong } from "./ripple.ts";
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
  summary: "Link two items: `from` blocks `to`, or with the kind `parent` is its child",
  hasInputArgument: true,
  input: linkInput,
  output: edgeSchema,
  cli: { ...cli, words: "link" },
  reads: rowsAlong,
  async run(core, edge): Promise<Edge> {
    const ripple = new Ripple(core);
    await addEdge(core, ripple, edge);
    await ripple.finish();
    return found(await core.rows.get(edges, edgeKey(edge)), "edge", edge.from);
  },
});

export const unlink = operation({
  name: "edges.unlink",
  kind: "command",
  right: "work",
  summary: "Remove an edge",
  hasInputArgument: true,
  input: linkInput,
  output: edgeSchema,
  cli: { ...cli, words: "unlink" },
  reads: rowsAlong,
  async run(core, edge): Promise<Edge> {
    const existing = await core.rows.get(edges, edgeKey(edge));
    await core.emit(rules.unlink(edge, existing));
    const ripple = new Ripple(core);
    await ripple.edge(edge, false);
    await ripple.finish();
    return found(existing, "edge", edge.from);
  },
});

/** `isSafe` says that it cannot close a loop, which spares the search for one. */
export async function addEdge(
  core: Core,
  ripple: Ripple,
  edge: Link,
  isSafe = false,
): Promise<void> {
  const decision = rules.link(edge, await core.rows.get(edges, edgeKey(edge)));
  await ripple.item(edge.from);
  await ripple.item(edge.to);
  const loop = !isSafe && (await findDeadlock(core.rows, edge));
  if (loop) throw rules.deadlock(edge, loop);
  await core.emit(decision);
  await ripple.edge(edge, true);
}
