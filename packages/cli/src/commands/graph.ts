import type { CommandOptions, EdgeKind } from "@foldwork/engine";
import type { Command } from "commander";
import { oneOf, reading, subcommand, writing } from "../arguments.ts";
import { dot, mermaid } from "../diagrams.ts";
import { withEngine, withView } from "../session.ts";

const kinds = ["blocks", "parent", "related", "supersedes", "derived_from"] as const;

export function addGraphCommands(program: Command): void {
  const verbs = {
    link: ["link two items: FROM blocks TO, or with --kind parent is its child", "linked"],
    unlink: ["remove an edge", "unlinked"],
  } as const;
  for (const verb of ["link", "unlink"] as const) {
    const [description, done] = verbs[verb];
    const examples = [`${verb} design build`, `${verb} build release --kind parent`];
    writing(subcommand(program, `${verb} <from> <to>`, description, ...examples))
      .option("--kind <kind>", kinds.join(", "), oneOf(...kinds), "blocks")
      .action(
        (from: string, to: string, flags: { kind: EdgeKind } & CommandOptions, command: Command) =>
          withEngine(command, async ({ engine, out }) =>
            out.value(
              await engine.edges[verb]({ ...flags, from, to }),
              `${done} ${from} to ${to} (${flags.kind})`,
            ),
          ),
      );
  }

  reading(
    subcommand(
      program,
      "graph",
      "print the graph as Mermaid or DOT",
      "graph",
      "graph --all --format dot | dot -Tsvg > plan.svg",
    ),
  )
    .option("--format <format>", "mermaid or dot", oneOf("mermaid", "dot"), "mermaid")
    .option("--all", "include finished items")
    .action(({ format, all }: { format: "mermaid" | "dot"; all?: boolean }, command: Command) =>
      withView(command, async (view, out) => {
        const snapshot = await view.items.snapshot();
        const items = snapshot.items.filter((item) => all || item.closedAt === null);
        const shown = new Set(items.map((item) => item.id));
        const edges = snapshot.edges.filter(({ from, to }) => shown.has(from) && shown.has(to));
        const graph = { ...snapshot, items, edges };
        return out.json ? out.value(graph) : out.write({ mermaid, dot }[format](graph));
      }),
    );
}
