// Finds the typed tables that foreign keys link. The database is asked, since a migration may create
// a key that Drizzle's schema lacks.

import type { StoreSnapshot } from "../store/port.ts";
import type { Target } from "./target.ts";

/** The foreign keys between typed tables, as they were when they were read. */
export class Relatives {
  /** By table name, the names of all the tables in its group. */
  readonly #groups = new Map<string, ReadonlySet<string>>();
  readonly #referenced = new Set<string>();

  static async read(snapshot: StoreSnapshot, targets: readonly Target[]): Promise<Relatives> {
    const relatives = new Relatives();
    const names = [...new Set(targets.map(({ name }) => name))];
    for (const child of names.length > 1 ? targets : []) {
      const referenced = (await child.referencedTables(snapshot)).map((one) => one.toLowerCase());
      for (const parent of names)
        if (parent !== child.name && referenced.includes(parent.toLowerCase()))
          relatives.#link(child.name, parent);
    }
    return relatives;
  }

  /** Returns those of `others` whose tables are linked to this one, directly or through other typed tables. */
  of<T extends { readonly target: Target }>({ name }: Target, others: readonly T[]): T[] {
    const group = this.#groups.get(name);
    return others.filter(({ target }) => target.name !== name && group?.has(target.name));
  }

  /** Whether another typed table refers to this one, so that a deletion may cascade. */
  isReferenced({ name }: Target): boolean {
    return this.#referenced.has(name);
  }

  #link(child: string, parent: string): void {
    const group = new Set(
      [child, parent].flatMap((name) => [...(this.#groups.get(name) ?? [name])]),
    );
    for (const name of group) this.#groups.set(name, group);
    this.#referenced.add(parent);
  }
}
