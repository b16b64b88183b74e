// Which items the graph shows.
import type { Edge, Item, Snapshot } from "@foldwork/engine";

/** An item's status, with `open` told apart by whether it can be claimed. */
export const states = [
  "ready",
  "waiting",
  "in_progress",
  "in_review",
  "blocked",
  "completed",
  "failed",
  "cancelled",
] as const;
export type State = (typeof states)[number];

/** Beyond this a drawing is slow to lay out and no longer tells anything. */
export const mostDrawn = 200;

export interface Filter {
  readonly text: string;
  readonly hidden: readonly State[];
  /** Only the items within `depth` edges of this one, whatever else the filter says. */
  readonly focus?: { readonly id: string; readonly depth: number };
}

export class Plan {
  readonly snapshot: Snapshot;
  readonly items: ReadonlyMap<string, Item>;
  readonly #ready: ReadonlySet<string>;
  readonly #edges = new Map<string, Edge[]>();

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
    this.items = new Map(snapshot.items.map((item) => [item.id, item]));
    this.#ready = new Set(snapshot.ready);
    for (const item of snapshot.items) this.#edges.set(item.id, []);
    for (const edge of snapshot.edges) {
      for (const end of [edge.from, edge.to]) this.#edges.get(end)?.push(edge);
    }
  }

  stateOf({ id, status }: Item): State {
    if (this.#ready.has(id)) return "ready";
    return status === "open" ? "waiting" : status;
  }

  edgesOf(id: string): readonly Edge[] {
    return this.#edges.get(id) ?? [];
  }

  /** All that match, those that most deserve a place in the drawing first. */
  select({ text, hidden, focus }: Filter): Item[] {
    if (focus) return this.#around(focus.id, focus.depth);
    const rank = (item: Item): number =>
      (item.closedAt ? 2 : 0) + (this.edgesOf(item.id).length > 0 ? 0 : 1);
    return this.snapshot.items
      .filter((item) => !hidden.includes(this.stateOf(item)) && matches(item, text))
      .sort((a, b) => rank(a) - rank(b));
  }

  #around(id: string, depth: number): Item[] {
    const distances = new Map([[id, 0]]);
    for (const [near, distance] of distances) {
      if (distance === depth) break;
      for (const { from, to } of this.edgesOf(near)) {
        const other = from === near ? to : from;
        if (!distances.has(other)) distances.set(other, distance + 1);
      }
    }
    return [...distances.keys()].flatMap((near) => this.items.get(near) ?? []);
  }
}

export function matches({ id, title, labels, owner }: Item, text: string): boolean {
  const said = [id, title, owner, ...labels].join(" ").toLowerCase();
  return text
    .toLowerCase()
    .split(/\s+/)
    .every((word) => said.includes(word));
}
