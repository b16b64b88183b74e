export interface CatalogEntry {
  /** Never used twice. */
  readonly id: number;
  readonly name: string;
  readonly version: number;
  /** Being filled by a rebuild. */
  readonly shadow: boolean;
  readonly checkpoint: number;
  /** JSON. */
  readonly fault: string | null;
}

/** An entry as it is stored. A checkpoint of `null` is the head, wherever that is. */
export interface CatalogRow extends Omit<CatalogEntry, "checkpoint"> {
  readonly checkpoint: number | null;
}

type Mark = Pick<CatalogRow, "id" | "checkpoint" | "fault">;

/**
 * The checkpoints of one transaction. Tables that keep up with the log are stored as `null`, so the
 * usual commit writes no checkpoint at all, however many projections there are. A commit that
 * leaves such a table behind pins its checkpoint to the old head.
 */
export class CheckpointTracker {
  readonly catalog: readonly CatalogEntry[];
  readonly #stored: readonly CatalogRow[];
  readonly #moved = new Map<number, Mark>();
  readonly #firstHead: number;
  /** The store keeps this up to date as it appends. */
  head: number;

  constructor(stored: readonly CatalogRow[], head: number) {
    this.catalog = stored.map((row) => ({ ...row, checkpoint: row.checkpoint ?? head }));
    this.#stored = stored;
    this.#firstHead = head;
    this.head = head;
  }

  move(id: number, checkpoint: number, fault: string | null): void {
    this.#moved.set(id, { id, checkpoint, fault });
  }

  /** What the store must write before it commits. */
  changes(): Mark[] {
    const changes: Mark[] = [];
    const settle = ({ id, checkpoint, fault }: Mark, stored?: Mark): void => {
      const at = checkpoint ?? this.#firstHead;
      const mark = { id, checkpoint: at === this.head ? null : at, fault };
      if (mark.checkpoint !== stored?.checkpoint || fault !== stored.fault) changes.push(mark);
    };
    for (const row of this.#stored) {
      settle(this.#moved.get(row.id) ?? row, row);
      this.#moved.delete(row.id);
    }
    for (const made of this.#moved.values()) settle(made);
    return changes;
  }
}
