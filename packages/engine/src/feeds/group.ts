// One process's part in a partitioned consumer. The process keeps its membership of the group
// alive, and runs the partitions that are assigned to it.

import {
  FoldworkError,
  hasCode,
  ignoreRejection,
  type LoggedEvent,
  quote,
  timeAfter,
} from "@foldwork/events";
import { found } from "@foldwork/machines";
import { storedFault } from "../async/fault.ts";
import { newHolder } from "../async/holder.ts";
import { isStoreFailure, untilReachable } from "../async/outages.ts";
import { sleep } from "../async/time.ts";
import { storeFilter } from "../read/filter.ts";
import type { StoreSnapshot, Transaction } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { isHeld } from "./checkpoints.ts";
import type { Consumer, ConsumerHandler, ConsumerSettings } from "./consume.ts";
import { RunningConsumer } from "./consumer.ts";
import { ConsumerService } from "./consumer-service.ts";
import { KeySamples } from "./key-samples.ts";
import { liveMembers, type Member, membersFact, shareOf } from "./members.ts";
import { checkpointsOf, committedSeq, type PartitionRow, partitionName } from "./partitions.ts";

const pollMs = 250;
const waitPollMs = 50;

interface GroupState {
  readonly now: string;
  readonly members: readonly Member[];
  readonly rows: readonly PartitionRow[];
}

export class ConsumerGroup extends ConsumerService {
  readonly done: Promise<void>;

  readonly #settings: ConsumerSettings & { readonly partitions: number };
  readonly #handler: ConsumerHandler;
  readonly #holder = newHolder();
  readonly #fact: string;
  readonly #samples: KeySamples;
  /** The stored samples that this process last tried its `key` on, and the result. */
  #tried: { readonly samples: string | undefined; readonly isNewKey: boolean } | undefined;

  readonly #running = new Map<number, Consumer>();
  /**
   * By partition index, the error that stopped the partition in this process. The partition
   * restarts once a reset has cleared its stored fault.
   */
  readonly #failed = new Map<number, unknown>();
  /** This process's rank among the members. Set once it has joined the group. */
  #rank: number | undefined;

  constructor(
    host: Host,
    settings: ConsumerSettings & { readonly partitions: number },
    handler: ConsumerHandler,
  ) {
    super(host, settings.name);
    this.#settings = settings;
    this.#handler = handler;
    this.#fact = membersFact(host.access.scope, settings.name);
    this.#samples = new KeySamples(host, settings, (event) => this.#keyOf(event));
    this.done = this.start(() => this.#run().finally(() => this.#shutDown()));
  }

  async #shutDown(): Promise<void> {
    this.life.abort(null);
    await Promise.all([...this.#running.values()].map((partition) => partition.stop()));
    // If this write fails, the membership soon expires.
    await this.write((writeScope) => this.#leave(writeScope)).catch(() => {});
  }

  protected async until(target: number): Promise<void> {
    const { runtime } = this.host;
    for (;;) {
      const ended = this.life.signal.aborted;
      const { rows } = await untilReachable(() => this.#readState(), runtime.closing);
      if (rows.length > 0 && committedSeq(rows) >= target) return;
      const stuck = rows.find((row) => row.checkpoint < target && this.#hasFailed(row));
      if (stuck) throw this.#failed.get(stuck.index);
      if (ended) {
        await this.done;
        throw this.stopped();
      }
      await sleep(waitPollMs, this.life.signal);
    }
  }

  async #run(): Promise<void> {
    const { signal } = this.life;
    for (; !signal.aborted; await sleep(Math.min(pollMs, this.#settings.leaseMs / 4), signal)) {
      try {
        const seen = await this.#readState();
        const mayWrite = this.#ownMember(seen) !== undefined || (await this.#mayJoin(seen));
        const state =
          mayWrite && this.#needsWrite(seen)
            ? await this.write((writeScope) => this.#syncMembership(writeScope))
            : seen;
        this.#rank ??= this.#ownMember(state)?.rank;
        if (!signal.aborted) this.#runShare(state);
      } catch (error) {
        if (signal.aborted) return;
        this.channel.next(error);
        if (!isStoreFailure(error)) throw error;
      }
    }
  }

  /** A process with a new `key` waits until those with the old one have gone. */
  async #mayJoin({ members, rows }: GroupState): Promise<boolean> {
    const samples = await this.host.runtime.connection.fact(this.#samples.fact);
    if (!this.#tried || this.#tried.samples !== samples) {
      const isNewKey = await this.#samples.differFrom(samples);
      await this.#samples.fillFrom(rows.length > 0 ? committedSeq(rows) : 0);
      if (isNewKey && members.length > 0 && !this.#tried?.isNewKey) {
        const message = `consumer ${quote(this.#settings.name)} has a new key, so it waits until the processes with the old one have stopped`;
        this.channel.next(new FoldworkError("conflict", message));
      }
      this.#tried = { samples, isNewKey };
    }
    return !this.#tried.isNewKey || members.length === 0;
  }

  #needsWrite(state: GroupState): boolean {
    const { now, rows } = state;
    const expiresAt = this.#ownMember(state)?.expiresAt ?? "";
    return (
      this.#rank === undefined ||
      this.#samples.hasGrown ||
      rows.length === 0 ||
      expiresAt < timeAfter(now, Math.ceil(this.#settings.leaseMs / 2)) ||
      missingPartitions(state).length > 0 ||
      obsoleteCheckpoints(state).length > 0
    );
  }

  /**
   * Joins the group or renews the membership, creates missing checkpoints, and deletes the obsolete
   * checkpoints of other partition counts.
   */
  async #syncMembership({ batch, head, now }: WriteScope): Promise<GroupState> {
    const { transaction } = batch;
    const { name, from, leaseMs, partitions: count } = this.#settings;
    const { scope } = this.host.access;
    const stored = await this.#stateIn(transaction, now);
    const { members: before, rows } = stored;
    if (this.#rank !== undefined) found(rows[0], "consumer", name);
    if (!this.#ownMember(stored)) {
      // If the samples have changed since they were tried, the next poll tries them again.
      if ((await transaction.fact(this.#samples.fact)) !== this.#tried?.samples) return stored;
      if (this.#tried?.isNewKey && before.length > 0) return stored;
      if (this.#tried?.isNewKey) await this.#levelCheckpoints(transaction, rows);
    }
    await this.#samples.save(transaction);
    const rank = this.#rank ?? (before.at(-1)?.rank ?? 0) + 1;
    const members = [
      ...before.filter(({ holder }) => holder !== this.#holder),
      { holder: this.#holder, expiresAt: timeAfter(now, leaseMs), rank, count },
    ].sort((a, b) => a.rank - b.rank);
    await transaction.setFact(this.#fact, JSON.stringify(members));

    const state = { now, members, rows };
    const checkpoint = rows.length > 0 ? committedSeq(rows) : from === "head" ? head : 0;
    for (const partition of missingPartitions(state)) {
      const idle = { holder: null, expiresAt: null, fault: null };
      await transaction.putConsumer({
        ...scope,
        name: partitionName(name, partition),
        checkpoint,
        ...idle,
      });
    }

    for (const row of obsoleteCheckpoints(state)) await transaction.deleteConsumer(scope, row.name);
    return this.#stateIn(transaction, now);
  }

  /** Moves every partition back to where all have been, from which any key can go on. */
  async #levelCheckpoints(transaction: Transaction, rows: readonly PartitionRow[]): Promise<void> {
    const { access, runtime } = this.host;
    const { name, transactional } = this.#settings;
    const [after, through] = [committedSeq(rows), Math.max(...rows.map((row) => row.checkpoint))];
    const filter = storeFilter(access, this.#settings, runtime.eventRegistry);
    if (
      transactional &&
      through > after &&
      (await transaction.events({ ...filter, after, through, limit: 1 })).length > 0
    )
      throw new FoldworkError(
        "conflict",
        `consumer ${quote(name)} has a new key, which would repeat or miss events between ${after} and ${through}; first run the old key with partitions: 1 until it has passed ${through}`,
        { after, through },
      );
    for (const { index, count, ...row } of rows)
      await transaction.putConsumer({
        ...row,
        checkpoint: Math.min(after, row.checkpoint),
        holder: null,
        expiresAt: null,
      });
  }

  async #leave({ batch: { transaction }, now }: WriteScope): Promise<void> {
    const members = await liveMembers(transaction, this.#fact, now);
    const others = members.filter(({ holder }) => holder !== this.#holder);
    if (others.length < members.length) await this.#samples.save(transaction);
    await transaction.setFact(this.#fact, others.length > 0 ? JSON.stringify(others) : undefined);
  }

  #runShare({ members, rows }: GroupState): void {
    const share = shareOf(this.#holder, members);
    // Do not await `stop`: a long handler must not keep this process from renewing its membership.
    for (const [index, partition] of this.#running)
      if (!share.includes(index)) void partition.stop();
    for (const row of rows) {
      const isOurs = row.count === this.#settings.partitions && share.includes(row.index);
      if (isOurs && !this.#running.has(row.index) && !this.#hasFailed(row)) this.#start(row.index);
    }
  }

  #keyOf(event: LoggedEvent): string {
    const key = this.#settings.key ? this.#settings.key(event) : event.stream;
    if (typeof key === "string") return key;
    ignoreRejection(key);
    throw new FoldworkError(
      "invalid_input",
      `the key of event ${event.seq} must be a string, not ${quote(key)}`,
    );
  }

  #start(index: number): void {
    // An event whose `key` function fails is routed by the empty key. The wrapped handler below
    // then throws the error in that partition, like any other handler failure.
    const keyOrNone = (event: LoggedEvent): string => this.#samples.take(event) ?? "";
    const handler: ConsumerHandler = (event, second) => {
      this.#keyOf(event);
      return this.#handler(event, second);
    };
    const share = { index, count: this.#settings.partitions, keyOf: keyOrNone, group: this };
    const partition = new RunningConsumer(this.host, this.#settings, handler, share);
    this.#failed.delete(index);
    this.#running.set(index, partition);
    // Do not report a partition's missing checkpoint. Either the checkpoint became obsolete or the
    // consumer was removed, and the group's next poll finds out which.
    partition.errors.subscribe((error) =>
      hasCode(error, "not_found") && error.details.id === partitionName(this.#settings.name, share)
        ? undefined
        : this.channel.next(error),
    );
    void partition.done
      .catch((error: unknown) => this.#failed.set(index, error))
      .then(() => this.#running.delete(index));
  }

  #hasFailed(row: PartitionRow): boolean {
    return (
      row.count === this.#settings.partitions &&
      this.#failed.has(row.index) &&
      storedFault(row.fault) !== null
    );
  }

  #ownMember({ members }: GroupState): Member | undefined {
    return members.find(({ holder }) => holder === this.#holder);
  }

  #readState(): Promise<GroupState> {
    const { connection, time } = this.host.runtime;
    return connection.read((snapshot) => this.#stateIn(snapshot, time.of(snapshot.state)));
  }

  async #stateIn(snapshot: StoreSnapshot, now: string): Promise<GroupState> {
    const rows = await checkpointsOf(snapshot, this.host.access.scope, this.#settings.name);
    return { now, rows, members: await liveMembers(snapshot, this.#fact, now) };
  }
}

/** The partitions of the current count that have no checkpoint yet. */
function missingPartitions({ members, rows }: GroupState): { index: number; count: number }[] {
  const count = members.at(-1)?.count ?? 0;
  return Array.from({ length: count }, (_, index) => ({ index, count })).filter(
    ({ index }) => !rows.some((row) => row.count === count && row.index === index),
  );
}

/**
 * Returns the checkpoints of other partition counts, once none is leased and every current
 * partition has caught up with all of them. Until then it returns none.
 */
function obsoleteCheckpoints({ members, rows, now }: GroupState): PartitionRow[] {
  const count = members.at(-1)?.count;
  const [current, others] = [
    rows.filter((row) => row.count === count),
    rows.filter((row) => row.count !== count),
  ];
  const slowest = Math.min(...current.map((row) => row.checkpoint));
  const isObsolete = (row: PartitionRow): boolean => row.checkpoint <= slowest && !isHeld(row, now);
  return current.length === count && others.every(isObsolete) ? others : [];
}
