// A projection that looks up another folds a private copy of it, in its own table and so under its
// own checkpoint. A lookup therefore gives the same row live, in a catch-up and in any rebuild. The
// ids of a copy's rows begin with `afterParts`, so they lie beyond every range that a query reads.
import type { EventDefinition } from "@foldwork/events";
import type { Definition } from "./define.ts";
import type { Index } from "./indexes.ts";
import { afterParts } from "./keys.ts";

/** The rows of one projection within a table. */
export interface Part {
  readonly definition: Definition;
  /** What the ids of its rows begin with. Empty for the table's own rows. */
  readonly prefix: string;
  /** The table's indexes, of which those of other parts give no entry. */
  readonly indexes: readonly Index[];
}

export interface Layout {
  /** In the order in which they fold an event: each after those that it looks up, and the table's own rows last. */
  readonly parts: readonly Part[];
  readonly indexes: readonly Index[];
  /** The definitions of the events that some part folds, by each type that they may be stored under. */
  readonly events: ReadonlyMap<string, readonly EventDefinition[]>;
}

export function layoutOf(own: Definition): Layout {
  const copied = new Set(
    lookedUpBy(own).flatMap(({ layout }) => layout.parts.map(({ definition }) => definition)),
  );
  const all = [...copied, own];
  const indexesOf = all.map((definition) =>
    definition === own ? own.indexes : copiedIndexes(definition),
  );
  const parts = all.map((definition, place) => ({
    definition,
    prefix: definition === own ? "" : prefixOfCopy(definition),
    indexes: indexesOf.flatMap((some, at) =>
      at === place ? some : some.map((index) => ({ ...index, tuples: () => [] })),
    ),
  }));
  const events = new Map<string, EventDefinition[]>();
  for (const { reducers } of all)
    for (const [type, { event }] of reducers)
      events.set(type, [...new Set([...(events.get(type) ?? []), event])]);
  return { parts, indexes: indexesOf.flat(), events };
}

function lookedUpBy({ reducers }: Definition): Definition[] {
  return [...reducers.values()].flatMap(({ lookup = {} }) =>
    Object.values(lookup).map(([other]) => other as Definition),
  );
}

export const prefixOfCopy = ({ name, version }: Pick<Definition, "name" | "version">): string =>
  `${afterParts}${name}@${version} `;

export const isCopy = (id: string): boolean => id.startsWith(afterParts);

/** The name that an index of a part has in the table. */
export const indexNameIn = (prefix: string, name: string): string =>
  prefix ? `$${prefix.slice(1)}${name}` : name;

/** Only a `where` reads the indexes of a copy. */
function copiedIndexes(definition: Definition): Index[] {
  if (![...definition.reducers.values()].some(({ where }) => where)) return [];
  return definition.indexes
    .filter(({ name }) => Object.hasOwn(definition.options.indexes ?? {}, name))
    .map((index) => ({
      ...index,
      name: indexNameIn(prefixOfCopy(definition), index.name),
      reaches: ["namespace"],
      countedParts: -1,
    }));
}
