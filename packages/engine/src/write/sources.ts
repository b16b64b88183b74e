// Tracks the entities that user code read or wrote under a `requestId`. A redaction of any other
// entity then does not mistake a number or a short word in the recorded result for a copy of the
// redacted data.

import type { Scope } from "@foldwork/events";
import {
  type Definition,
  digest,
  isBuiltInName,
  rowId,
  type TableSource,
} from "@foldwork/projections";

const maxSources = 32;

/**
 * Returns a short digest of the entity that a built-in row belongs to. The row's key begins with
 * the entity's id, which is also the last part of the entity's stream name.
 */
const sourceOfRow = (id: string): string => digest(id.split("\u0001", 3)).slice(0, 8);

export function sourceOfStream(scope: Scope, stream: string): string {
  return sourceOfRow(rowId(scope, stream.slice(stream.indexOf("/") + 1)));
}

export class Sources {
  /**
   * The digests of the entities seen so far. Undefined once there are too many, or they cannot be
   * determined.
   */
  #noted: Set<string> | undefined = new Set();

  get noted(): string[] | undefined {
    return this.#noted && [...this.#noted];
  }

  /** Records a read of data that may derive from any stream, such as one of the user's tables. */
  addUnknown(): void {
    this.#noted = undefined;
  }

  addStream(scope: Scope, stream: string): void {
    if (this.#noted) this.#add(sourceOfStream(scope, stream));
  }

  /** Wraps a table, so that each row read from it is recorded as a source. */
  tracking({ name }: Definition, table: TableSource): TableSource {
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
    if (this.#noted && this.#noted.add(source).size > maxSources) this.addUnknown();
  }
}
