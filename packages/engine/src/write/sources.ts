// Which things the user's code read or wrote under a `requestId`. A redaction of any other thing
// then does not take a number or a short word in its result for a copy.

import type { Scope } from "@foldwork/events";
import {
  type Definition,
  digest,
  isBuiltInName,
  rowId,
  type TableSource,
} from "@foldwork/projections";

const mostSources = 32;

/** A built-in row's key begins with the id of the thing that it is about, which also ends that thing's stream. */
const sourceOfRow = (id: string): string => digest(id.split("\u0001", 3)).slice(0, 8);

export function sourceOfStream(scope: Scope, stream: string): string {
  return sourceOfRow(rowId(scope, stream.slice(stream.indexOf("/") + 1)));
}

export class Sources {
  /** Undefined once they are too many, or cannot be told. */
  #noted: Set<string> | undefined = new Set();

  get noted(): string[] | undefined {
    return this.#noted && [...this.#noted];
  }

  /** The code read something that may be made of any stream, such as a table of the user's. */
  addUnknown(): void {
    this.#noted = undefined;
  }

  addStream(scope: Scope, stream: string): void {
    if (this.#noted) this.#add(sourceOfStream(scope, stream));
  }

  /** Wraps a table, so that each row that is read from it is noted. */
  watching({ name }: Definition, table: TableSource): TableSource {
    if (!isBuiltInName(name) || /^(runs|records)\./.test(name)) this.addUnknown();
    if (!this.#noted) return table;
    return {
      unused: table.unused?.bind(table),
      checkOnce: table.checkOnce?.bind(table),
      preload: table.preload?.bind(table),
      get: async (id) => {
        const row = await table.get(id);
        if (row !== undefined) this.#add(sourceOfRow(id));
        return row;
      },
      page: async (index, range) => {
        const listed = await table.page(index, range);
        for (const { id } of listed) this.#add(sourceOfRow(id));
        return listed;
      },
      // A table's ranges are read only for counts and scopes, which hold no row's data.
      ranges: () => table.ranges(),
    };
  }

  #add(source: string): void {
    if (this.#noted && this.#noted.add(source).size > mostSources) this.addUnknown();
  }
}
