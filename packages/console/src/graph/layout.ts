// Dagre lays out each connected component separately. Given the whole graph, it would stack the
// components in one column.
import dagre from "@dagrejs/dagre";
import type { Link } from "@foldwork/engine";

export const nodeSize = { width: 156, height: 60 };
const gap = 22;

export interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Drawing {
  readonly width: number;
  readonly height: number;
  /** The centre of each item. */
  readonly nodes: readonly (Point & { readonly id: string })[];
  readonly lines: readonly { readonly link: Link; readonly points: readonly Point[] }[];
}

export function layOut(ids: readonly string[], all: readonly Link[]): Drawing {
  const links = withoutImplied(all);
  // Numbers stand in for ids, since the library keeps its nodes as the keys of an object.
  const names = new Map(ids.map((id, place) => [id, String(place)]));
  const nameOf = (id: string): string => names.get(id) ?? "";
  const whole = new dagre.graphlib.Graph();
  for (const name of names.values()) whole.setNode(name);
  for (const { from, to } of links) whole.setEdge(nameOf(from), nameOf(to));
  const parts = dagre.graphlib.alg.components(whole).sort((a, b) => b.length - a.length);
  return pack(
    parts.map((part) => {
      const own = new Set(part);
      const within = links.filter(({ from }) => own.has(nameOf(from)));
      return layOutPart(
        ids.filter((id) => own.has(nameOf(id))),
        within,
        nameOf,
      );
    }),
  );
}

/**
 * Omits a child's link to its parent if the child blocks a sibling, since the path through that
 * sibling already leads to the parent.
 */
function withoutImplied(links: readonly Link[]): Link[] {
  const parents = links.filter(({ kind }) => kind === "parent");
  const parts = new Set(parents.map(({ from, to }) => JSON.stringify([from, to])));
  const blocks = links.filter(({ kind }) => kind === "blocks");
  const isImplied = (part: Link): boolean =>
    blocks.some(({ from, to }) => from === part.from && parts.has(JSON.stringify([to, part.to])));
  return links.filter((link) => link.kind !== "parent" || !isImplied(link));
}

function layOutPart(ids: string[], links: Link[], nameOf: (id: string) => string): Drawing {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 24, ranksep: 46, edgesep: 18 });
  for (const id of ids) graph.setNode(nameOf(id), { ...nodeSize });
  const edgeOf = ({ from, to, kind }: Link) => ({ v: nameOf(from), w: nameOf(to), name: kind });
  for (const link of links) graph.setEdge(edgeOf(link), { weight: link.kind === "blocks" ? 3 : 1 });
  dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  const centre = (id: string): Point => ({
    x: graph.node(nameOf(id)).x,
    y: graph.node(nameOf(id)).y,
  });
  const lines = links.map((link) => {
    const bends: Point[] = graph.edge(edgeOf(link)).points.slice(1, -1);
    const [from, to] = [centre(link.from), centre(link.to)];
    return {
      link,
      points: [sideOf(from, bends[0] ?? to), ...bends, sideOf(to, bends.at(-1) ?? from)],
    };
  });
  // The size that the library gives leaves out edges that pass below the last item.
  const lowest = lines
    .flatMap(({ points }) => points)
    .reduce((most, { y }) => Math.max(most, y), height);
  return { width, height: lowest, nodes: ids.map((id) => ({ id, ...centre(id) })), lines };
}

/**
 * Returns the point where an edge that heads for `next` meets an item: on its left or right side,
 * offset a little so that edges fan out.
 */
function sideOf({ x, y }: Point, next: Point): Point {
  const offset = Math.max(-20, Math.min((next.y - y) / 4, 20));
  return { x: x + (Math.sign(next.x - x) * nodeSize.width) / 2, y: y + offset };
}

/** Packs the components into rows, so that the result has roughly the shape of the graph's frame. */
function pack(parts: readonly Drawing[]): Drawing {
  const area = parts.reduce((sum, { width, height }) => sum + (width + gap) * (height + gap), 0);
  const maxRowWidth = Math.min(Math.sqrt(area * 0.7), 1800);
  const [nodes, lines]: [Drawing["nodes"][number][], Drawing["lines"][number][]] = [[], []];
  let [left, top, width, height] = [gap, gap, 0, 0];
  for (const part of parts) {
    if (left > gap && left + part.width > maxRowWidth + gap) [left, top] = [gap, height];
    const move = <P extends Point>(point: P): P => ({
      ...point,
      x: point.x + left,
      y: point.y + top,
    });
    nodes.push(...part.nodes.map(move));
    lines.push(...part.lines.map(({ link, points }) => ({ link, points: points.map(move) })));
    left += part.width + gap;
    width = Math.max(width, left);
    height = Math.max(height, top + part.height + gap);
  }
  return { width, height, nodes, lines };
}

/**
 * Returns the SVG path of an edge: a curve between the sides of two items, along the bend points
 * that the layout chose.
 */
export function pathOf(points: readonly Point[]): string {
  const [start, ...rest] = points;
  const end = rest.pop();
  if (!start || !end) return "";
  const bends = rest.map((point, place) => {
    const next = rest[place + 1];
    const to = next ? { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 } : end;
    return `Q${point.x},${point.y} ${to.x},${to.y}`;
  });
  return `M${start.x},${start.y}${bends.join("") || `L${end.x},${end.y}`}`;
}

/** Returns the nearest item in a direction. Sideways distance counts double. */
export function nextTo({ nodes }: Drawing, id: string, direction: Point): string | undefined {
  const from = nodes.find((node) => node.id === id);
  if (!from) return undefined;
  const ahead = nodes.flatMap((node) => {
    const [dx, dy] = [node.x - from.x, node.y - from.y];
    const along = dx * direction.x + dy * direction.y;
    return along > 1
      ? { id: node.id, far: along + 2 * Math.abs(dx * direction.y + dy * direction.x) }
      : [];
  });
  return ahead.sort((a, b) => a.far - b.far)[0]?.id;
}

/**
 * Updates a drawing with a new set of items and links. Existing items stay where they are, and new
 * ones go below.
 */
export function amend(drawing: Drawing, ids: readonly string[], all: readonly Link[]): Drawing {
  const placed = new Set(drawing.nodes.map(({ id }) => id));
  const added = layOut(
    ids.filter((id) => !placed.has(id)),
    all.filter(({ from, to }) => !placed.has(from) && !placed.has(to)),
  );
  const lower = <P extends Point>(point: P): P => ({ ...point, y: point.y + drawing.height - gap });
  // A removed item keeps its position, in case it comes back.
  const nodes = [...drawing.nodes, ...added.nodes.map(lower)];
  const centres = new Map(nodes.map((node) => [node.id, node]));
  const nameOf = ({ from, kind, to }: Link): string => JSON.stringify([from, kind, to]);
  const paths = new Map([
    ...drawing.lines.map(({ link, points }) => [nameOf(link), points] as const),
    ...added.lines.map(({ link, points }) => [nameOf(link), points.map(lower)] as const),
  ]);
  const lines = withoutImplied(all).flatMap((link) => {
    const [from, to] = [centres.get(link.from), centres.get(link.to)];
    if (!from || !to) return [];
    return { link, points: paths.get(nameOf(link)) ?? [sideOf(from, to), sideOf(to, from)] };
  });
  const height = drawing.height + Math.max(0, added.height - gap);
  return { width: Math.max(drawing.width, added.width), height, nodes, lines };
}
