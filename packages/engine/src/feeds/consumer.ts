// This file runs one durable consumer, or one partition of a consumer. The consumer takes the lease
// on its name, delivers the matching events after its checkpoint in log order, and releases the
// lease when it stops. While another process holds the lease, the consumer stands by. Every write
// of the checkpoint checks the lease in the same transaction, so a consumer that was taken over or
// reset cannot move the checkpoint. After a lost lease, a store failure or a loss of log history,
// the consumer starts again from the stored checkpoint, so it may repeat an event but does not miss
// one. Any other error ends the consumer and rejects `done`. If that error arose during delivery,
// it is also stored as the consumer's fault.

import { hasCode, isTransient, type LoggedEvent } from "@foldwork/events";
import type { Fault } from "../async/fault.ts";
import { KeepAlive } from "../async/keep-alive.ts";
import { isStoreFailure, untilReachable } from "../async/outages.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { feedPages } from "../read/feed-pages.ts";
import { storeFilter } from "../read/filter.ts";
import { isHistoryLost } from "../store/lineage.ts";
import type { StoredConsumer, StoreSnapshot } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import type { ConsumerHandler, ConsumerSettings } from "./consume.ts";
import { type AcquiredLease, ConsumerLease } from "./consumer-lease.ts";
import { ConsumerService } from "./consumer-service.ts";
import { Deliverer, FatalDeliveryError, faultAt } from "./deliverer.ts";
import { watchLease } from "./lease-watch.ts";
import { checkpointsOf, type Partition, partitionFilter } from "./partitions.ts";

/**
 * The interval for polling the stored lease and checkpoint, and the delay after a store failure.
 */
const pollMs = 250;
/** The partition that a consumer runs for its group. */
interface PartitionAssignment extends Partition {
  readonly group: object;
  keyOf(event: LoggedEvent): string;
}

/**
 * A durable consumer, which takes the lease on its name and follows the log from its checkpoint.
 */
export class RunningConsumer extends ConsumerService {
  readonly done: Promise<void>;
  readonly #settings: ConsumerSettings;
  readonly #lease: ConsumerLease;
  readonly #partition: PartitionAssignment | undefined;
  readonly #deliverer: Deliverer;
  /** Aborted and replaced each time the checkpoint is saved, which wakes `waitFor`. */
  #progress = childOf();

  constructor(
    host: Host,
    settings: ConsumerSettings,
    handler: ConsumerHandler,
    share?: PartitionAssignment,
  ) {
    super(host, settings.name);
    this.#settings = settings;
    this.#lease = new ConsumerLease(host.access.scope, settings.name, share, settings.leaseMs);
    this.#partition = share;
    this.#deliverer = new Deliverer(host, {
      settings,
      handler,
      lease: this.#lease,
      errors: this.channel,
      awaitedBy: share ? [this, share.group] : [this],
      onProgress: () => {
        this.#progress.abort(null);
        this.#progress = childOf();
      },
    });
    this.done = this.start(() => this.#run());
  }

  protected override end(reason?: unknown): void {
    super.end(reason);
    this.#progress.abort(null);
  }

  protected async until(target: number): Promise<void> {
    for (;;) {
      const { signal } = this.#progress;
      const ended = this.life.signal.aborted;
      const row = await this.#readRow().catch((error: unknown) => {
        if (ended || !isTransient(error)) throw error;
        return undefined;
      });
      if (row && row.checkpoint >= target) return;
      if (ended) throw await this.done.then(() => this.stopped());
      await sleep(pollMs, signal);
    }
  }

  async #run(): Promise<void> {
    const { signal } = this.life;
    // `from` allows `take` to create the checkpoint, so it is passed only until a `take` succeeds.
    // A partition's checkpoint is created by its group.
    for (let from = this.#partition ? undefined : this.#settings.from; !signal.aborted; ) {
      try {
        const begin: typeof from = from;
        const taken = await this.write((writeScope) =>
          this.#lease.take(
            writeScope,
            begin,
            storeFilter(this.host.access, this.#settings, this.host.runtime.eventRegistry),
          ),
        );
        from = undefined;
        await (taken ? this.#consume(taken) : this.#standBy());
      } catch (error) {
        if (error instanceof FatalDeliveryError) throw error.error;
        if (signal.aborted || hasCode(error, "lease_lost")) continue;
        this.channel.next(error);
        if (!isStoreFailure(error) && !isHistoryLost(error)) throw error;
        await sleep(pollMs, signal);
      }
    }
  }

  /** Waits until the lease is free, or the consumer is stopped. */
  async #standBy(): Promise<void> {
    const { signal } = this.life;
    const { connection, time } = this.host.runtime;
    const isFree = async (snapshot: StoreSnapshot): Promise<boolean> =>
      this.#lease.isFree(
        await checkpointsOf(snapshot, this.host.access.scope, this.#settings.name),
        time.of(snapshot.state),
      );
    while (!signal.aborted && !(await untilReachable(() => connection.read(isFree), signal)))
      await sleep(Math.min(pollMs, this.#settings.leaseMs / 2), signal);
  }

  async #consume({ checkpoint: after, others }: AcquiredLease): Promise<void> {
    const isDue =
      this.#partition && partitionFilter(this.#partition, others, this.#partition.keyOf);
    const hold = this.#lease;
    const renew = (): Promise<void> =>
      this.write(async (writeScope) => hold.save(writeScope, await hold.require(writeScope)));
    const onError = (error: unknown): void => this.channel.next(error);
    const lease = new KeepAlive(
      this.host.runtime.time,
      { leaseMs: this.#settings.leaseMs, renew, onError },
      this.life.signal,
    );
    const { signal } = lease;
    this.#watchLease(lease);
    let fault: Fault | undefined;
    try {
      for await (const page of feedPages(this.host.runtime, this.host.access, {
        ...this.#settings,
        after,
        follow: true,
        progress: true,
        signal,
      })) {
        const events = page.events.filter(
          (event) =>
            (!event.imported || this.#settings.includeImported) && (isDue?.(event) ?? true),
        );
        if (page.through > after) await this.#deliverer.deliver({ ...page, events }, signal);
      }
      signal.throwIfAborted();
    } catch (thrown) {
      const { error, seq } =
        thrown instanceof FatalDeliveryError ? thrown : { error: thrown, seq: undefined };

      if (
        thrown instanceof FatalDeliveryError ||
        !(signal.aborted || isStoreFailure(error) || isHistoryLost(error))
      )
        fault = faultAt(seq, error);
      throw thrown;
    } finally {
      lease.abort(null);
      // If the release fails, another process already holds the lease or it will soon expire.
      await this.write(async (writeScope) =>
        hold.release(writeScope, await hold.require(writeScope), fault),
      ).catch(() => {});
    }
  }

  #watchLease(lease: KeepAlive): void {
    const onRow = (row: StoredConsumer | undefined): void => {
      try {
        this.#lease.check(row);
        lease.confirm();
      } catch (error) {
        if (hasCode(error, "lease_lost", "not_found")) lease.abort(error);
      }
    };
    const own = { ...this.host.access.scope, name: this.#lease.name };
    watchLease(this.host.runtime.connection, own, onRow, lease.signal);
  }

  #readRow(): Promise<StoredConsumer | undefined> {
    return this.host.runtime.connection.read((snapshot) =>
      snapshot.consumer(this.host.access.scope, this.#lease.name),
    );
  }
}
