// Converts a namespace's edges to the dependencies of its Beads lines.

import type { Edge, Origin } from "@foldwork/engine";
import { dependency, type Link, readDependencies } from "./beads.ts";
import type { Entries } from "./comments.ts";
import { type Fields, isObject } from "./fields.ts";

const nameOf = ({ kind, from, to }: Link): string => JSON.stringify([kind, from, to]);
const types = {
  blocks: "blocks",
  parent: "parent-child",
  related: "related",
  supersedes: "supersedes",
  derived_from: "discovered-from",
} as const;

export class Dependencies {
  readonly #present: Set<string>;
  /** The edges that were ever unlinked. */
  readonly #unlinked: Set<string>;
  /** The edges that no imported line accounts for, by the issue whose line must list them. */
  readonly #own = new Map<string, Fields[]>();

  constructor(
    edges: readonly Edge[],
    origins: ReadonlyMap<string, Origin | undefined>,
    unlinked: readonly Link[],
  ) {
    this.#present = new Set(edges.map(nameOf));
    this.#unlinked = new Set(unlinked.map(nameOf));
    const imported = [...origins.values()].flatMap((one) =>
      isObject(one?.origin) ? one.edges : [],
    );
    // An edge that would have deadlocked was imported as `related`.
    const told = new Set(
      imported.map((edge) =>
        nameOf(
          this.#present.has(nameOf(edge)) || this.#unlinked.has(nameOf(edge))
            ? edge
            : { ...edge, kind: "related" },
        ),
      ),
    );
    for (const edge of edges.filter((one) => !told.has(nameOf(one)))) {
      const { kind, from, to, createdAt } = edge;
      const [issue, other] = kind === "blocks" || kind === "supersedes" ? [to, from] : [from, to];
      const entry = {
        issue_id: issue,
        depends_on_id: other,
        type: types[kind],
        created_at: createdAt,
      };
      if (!this.#own.get(issue)?.push(entry)) this.#own.set(issue, [entry]);
    }
  }

  of(id: string, given: unknown): Entries {
    const kept = (Array.isArray(given) ? given : []).filter((entry) =>
      readDependencies([dependency.parse(entry)], id, () => {}).edges.every(
        (edge) => !this.wasUnlinked(edge),
      ),
    );
    return { kept, added: this.#own.get(id) ?? [] };
  }

  /**
   * Whether an imported edge has since been removed. An edge that would have deadlocked, or whose
   * blocker is pinned, was imported as `related`, so that substitute is checked too.
   */
  wasUnlinked({ kind, from, to }: Link): boolean {
    const standIns: Link[] = [
      { kind: "related", from, to },
      { kind: "related", from: to, to: from },
    ];
    const [own, others] = [nameOf({ kind, from, to }), standIns.map(nameOf)];
    if (this.#present.has(own)) return false;
    if (this.#unlinked.has(own)) return true;
    return (
      others.some((one) => this.#unlinked.has(one)) && !others.some((one) => this.#present.has(one))
    );
  }
}
