// Renders the item graph as Mermaid or DOT. Nodes are numbered and labels escaped, so no id or
// title can be read as diagram syntax.
import type { Item, ItemStatus, Snapshot } from "@foldwork/engine";
import { plain, shorten } from "./text.ts";

type State = ItemStatus | "ready";

const fills: Readonly<Record<State, string>> = {
  ready: "#d3f2d9",
  open: "#ffffff",
  in_progress: "#d6e6ff",
  in_review: "#eadcff",
  blocked: "#ffe9c2",
  completed: "#e4e4e4",
  failed: "#ffd6d6",
  cancelled: "#f3f3f3",
};

export function mermaid(graph: Snapshot): string {
  const entity = (char: string): string => `#${char.codePointAt(0)};`;
  const escaped = (text: string): string => text.replace(/[^\p{L}\p{N} ,.-]/gu, entity);
  const { nodes, arrows } = partsOf(graph);
  return linesOf("flowchart LR", [
    ...nodes.map(
      ({ name, lines, state }) => `${name}["${lines.map(escaped).join("<br>")}"]:::${state}`,
    ),
    ...arrows.map(
      ({ from, to, kind }) => `${from} ${kind === "blocks" ? "-->" : `-.->|${kind}|`} ${to}`,
    ),
    ...[...new Set(nodes.map(({ state }) => state))].map(
      (state) => `classDef ${state} fill:${fills[state]},color:#000`,
    ),
  ]);
}

export function dot(graph: Snapshot): string {
  const escaped = (text: string): string => text.replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;");
  const { nodes, arrows } = partsOf(graph);
  const body = linesOf("digraph foldwork {", [
    'rankdir=LR; node [shape=box, style="rounded,filled"];',
    ...nodes.map(
      ({ name, lines, state }) =>
        `${name} [label="${lines.map(escaped).join("\\n")}", fillcolor="${fills[state]}"];`,
    ),
    ...arrows.map(
      ({ from, to, kind }) =>
        `${from} -> ${to}${kind === "blocks" ? "" : ` [label="${kind}", style=dashed]`};`,
    ),
  ]);
  return `${body}}\n`;
}

interface Parts {
  readonly nodes: readonly { name: string; lines: string[]; state: State }[];
  readonly arrows: readonly { from: string; to: string; kind: string }[];
}

function partsOf({ items, edges, ready }: Snapshot): Parts {
  const numbers = new Map(items.map((item, index) => [item.id, index]));
  const name = (id: string): string => `n${numbers.get(id)}`;
  const readyIds = new Set(ready);
  const node = ({ id, title, status }: Item): Parts["nodes"][number] => {
    const state = readyIds.has(id) ? "ready" : status;
    return { name: name(id), lines: [plain(shorten(title, 60)), plain(`${id}, ${state}`)], state };
  };
  return {
    nodes: items.map(node),
    arrows: edges.map(({ from, to, kind }) => ({ from: name(from), to: name(to), kind })),
  };
}

function linesOf(first: string, rest: readonly string[]): string {
  return `${first}\n${rest.map((line) => `  ${line}\n`).join("")}`;
}
