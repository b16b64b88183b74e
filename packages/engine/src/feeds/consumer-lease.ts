// A running consumer's lease. It is stored with its checkpoint, outside the log.

import { FoldworkError, quote, type Scope, timeAfter } from "@foldwork/events";
import { found } from "@foldwork/machines";
import type { Fault } from "../async/fault.ts";
import { newHolder } from "../async/holder.ts";
import type { EventFilter, StoredConsumer } from "../store/port.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { filterFact, isHeld, moveCheckpoint } from "./checkpoints.ts";
import { checkpointsOf, type Partition, type PartitionRow, partitionName } from "./partitions.ts";

/**
 * The result of taking a consumer's lease: the checkpoint to start from, and the checkpoints left
 * by other partition counts.
 */
export interface AcquiredLease {
  readonly checkpoint: number;
  readonly others: readonly PartitionRow[];
}

/**
 * One running consumer's lease on its name. A method that writes must be the last step of the write
 * that calls it.
 */
export class ConsumerLease {
  readonly name: string;
  readonly #scope: Scope;
  readonly #consumer: string;
  readonly #count: number;
  readonly #holder = newHolder();
  readonly #leaseMs: number;
  /** Aborts if the log loses history, as in a failover, after the lease was taken. */
  #history: AbortSignal | undefined;
  /** The error for which the event after the checkpoint is being retried. */
  #fault: Fault | undefined;

  constructor(scope: Scope, consumer: string, partition: Partition | undefined, leaseMs: number) {
    this.name = partition ? partitionName(consumer, partition) : consumer;
    this.#scope = scope;
    this.#consumer = consumer;
    this.#count = partition?.count ?? 0;
    this.#leaseMs = leaseMs;
  }

  /**
   * Takes the lease, or returns `undefined` if another process holds it. Without `from`, the
   * checkpoint must already exist.
   */
  async take(
    writeScope: WriteScope,
    from: "start" | "head" | undefined,
    filter: EventFilter,
  ): Promise<AcquiredLease | undefined> {
    const { transaction } = writeScope.batch;
    const rows = await checkpointsOf(transaction, this.#scope, this.#consumer);
    if (!this.isFree(rows, writeScope.now)) return undefined;
    const stored = rows.find(({ name }) => name === this.name);
    const others = rows.filter(({ count }) => count !== this.#count);
    if (this.#count === 0 && others.length > 0) {
      throw new FoldworkError(
        "conflict",
        `consumer ${quote(this.name)} has partitions; to go back to one, give partitions: 1 and the same key`,
      );
    }
    if (!from) found(stored, "consumer", this.name);
    // A holder whose lease has expired could still save its checkpoint, so evict it.
    for (const row of others) if (row.holder) await moveCheckpoint(writeScope, row, row.checkpoint);
    const checkpoint = stored?.checkpoint ?? (from === "head" ? writeScope.head : 0);
    this.#history = writeScope.runtime.connection.lineage.history;
    this.#fault = undefined;
    await transaction.setFact(
      filterFact({ ...this.#scope, name: this.name }),
      JSON.stringify(filter),
    );
    await this.save(writeScope, checkpoint);
    return { checkpoint, others };
  }

  /** True if no one else holds this lease, and no partition with a different count is running. */
  isFree(rows: readonly PartitionRow[], now: string): boolean {
    const isRival = ({ name, count }: PartitionRow): boolean =>
      name === this.name || (this.#count > 0 && count !== this.#count);
    return !rows.some((row) => isRival(row) && row.holder !== this.#holder && isHeld(row, now));
  }

  /** Returns the stored checkpoint. Throws if the lease has been lost or the consumer removed. */
  async require(writeScope: WriteScope): Promise<number> {
    // A position reached on lost history would skip the events that replaced the lost ones.
    this.#history?.throwIfAborted();
    return this.check(await writeScope.batch.transaction.consumer(this.#scope, this.name));
  }

  /** Like `require`, for a row that has already been read. */
  check(stored: StoredConsumer | undefined): number {
    const row = found(stored, "consumer", this.name);
    if (row.holder === this.#holder) return row.checkpoint;
    throw new FoldworkError("lease_lost", `consumer ${quote(this.name)} was taken over or reset`);
  }

  /** Shows the fault in the consumer's status until the checkpoint has passed its event. */
  async noteFault(writeScope: WriteScope, fault: Fault): Promise<void> {
    const checkpoint = await this.require(writeScope);
    this.#fault = fault;
    await this.save(writeScope, checkpoint);
  }

  /** Stores the checkpoint and renews the lease. */
  save(writeScope: WriteScope, checkpoint: number): Promise<void> {
    const lease = { holder: this.#holder, expiresAt: timeAfter(writeScope.now, this.#leaseMs) };
    return writeScope.batch.transaction.putConsumer({
      ...this.#scope,
      name: this.name,
      checkpoint,
      ...lease,
      fault: checkpoint < (this.#fault?.seq ?? 0) ? JSON.stringify(this.#fault) : null,
    });
  }

  release(writeScope: WriteScope, checkpoint: number, fault: Fault | undefined): Promise<void> {
    const rest = { holder: null, expiresAt: null, fault: fault ? JSON.stringify(fault) : null };
    return writeScope.batch.transaction.putConsumer({
      ...this.#scope,
      name: this.name,
      checkpoint,
      ...rest,
    });
  }
}
