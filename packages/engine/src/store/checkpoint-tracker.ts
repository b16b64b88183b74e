/** One projection table, as the store's catalog lists it. */
export interface CatalogEntry {
  /** A table's id is never reused. */
  readonly id: number;
  readonly name: string;
  readonly version: number;
  /** True while a rebuild is filling the table. */
  readonly shadow: boolean;
  readonly checkpoint: number;
  /** The fault that halted the projection, as JSON. */
  readonly fault: string | null;
}

/** A catalog entry as it is stored. A `null` checkpoint means the log's current head. */
export interface CatalogRow extends Omit<CatalogEntry, "checkpoint"> {
  readonly checkpoint: number | null;
}

type CheckpointUpdate = Pick<CatalogRow, "id" | "checkpoint" | "fault">;

/**
 * Tracks the projection checkpoints of one transaction. A table that keeps up with the log stores
 * `null` as its checkpoint, so the usual commit writes no checkpoint, however many projections
 * there are. A commit that leaves such a table behind sets its checkpoint to the old head.
 */
export class CheckpointTracker {
  readonly catalog: readonly CatalogEntry[];
  readonly #stored: readonly CatalogRow[];
  readonly #moved = new Map<number, CheckpointUpdate>();
  readonly #firstHead: number;
  /** The `seq` of the log's last event. The store updates it as it appends. */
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

  /** Returns the checkpoints and faults that the store must write before it commits. */
  changes(): CheckpointUpdate[] {
    const changes: CheckpointUpdate[] = [];
    const settle = (
      { id, checkpoint, fault }: CheckpointUpdate,
      stored?: CheckpointUpdate,
    ): void => {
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
