// A partitioned consumer has one checkpoint for each partition, named `NAME#INDEX/COUNT`. While the
// partition count is changing there are two sets of checkpoints, and only one set runs at a time.
// An event has been handled if its key's partition has passed it in either set. So the new set
// starts at the old set's lowest checkpoint, and skips the events that the old set handled.

import type { LoggedEvent, Scope } from "@foldwork/events";
import { sha256 } from "../log/chain.ts";
import { requireUndamaged } from "../store/consumer-row.ts";
import type { StoredConsumer, StoreSnapshot } from "../store/port.ts";

export interface Partition {
  readonly index: number;
  /** The number of partitions, or 0 for the checkpoint of an unpartitioned consumer. */
  readonly count: number;
}

export type PartitionRow = StoredConsumer & Partition;

export function partitionName(name: string, { index, count }: Partition): string {
  return `${name}#${index}/${count}`;
}

/** Returns the name of the consumer that has the checkpoint with this name. */
export function consumerNameOf(checkpointName: string): string {
  return checkpointName.replace(/#\d+\/\d+$/, "");
}

/** Every checkpoint of the consumer with this name. Throws `corrupt` if one is damaged. */
export async function checkpointsOf(
  snapshot: StoreSnapshot,
  scope: Scope,
  name: string,
): Promise<PartitionRow[]> {
  return requireUndamaged(await rowsOfConsumer(snapshot, scope, name));
}

/** Every row of the consumer with this name, whether or not it is damaged. */
export async function rowsOfConsumer(
  snapshot: StoreSnapshot,
  scope: Scope,
  name: string,
): Promise<PartitionRow[]> {
  return (await snapshot.consumers()).flatMap((row) => {
    if (
      row.realm !== scope.realm ||
      row.namespace !== scope.namespace ||
      !row.name.startsWith(name)
    )
      return [];
    const [whole, index = 0, count = 0] =
      /^(?:#(\d+)\/(\d+))?$/.exec(row.name.slice(name.length)) ?? [];
    return whole === undefined ? [] : [{ ...row, index: Number(index), count: Number(count) }];
  });
}

/** Returns the `seq` up to which every event has been handled, across all partitions. */
export function committedSeq(rows: readonly PartitionRow[]): number {
  const slowestOf = ({ count }: Partition): number =>
    Math.min(...rows.filter((row) => row.count === count).map((row) => row.checkpoint));
  return Math.max(...rows.map(slowestOf));
}

/**
 * Returns a predicate: whether an event belongs to the partition `own`, and was not already handled
 * under another partition count.
 */
export function partitionFilter(
  own: Partition,
  others: readonly PartitionRow[],
  keyOf: (event: LoggedEvent) => string,
): (event: LoggedEvent) => boolean {
  return (event) => {
    const hash = Number.parseInt(sha256(keyOf(event)).slice(0, 8), 16);
    const holds = ({ index, count }: Partition): boolean => hash % Math.max(1, count) === index;
    return holds(own) && !others.some((row) => event.seq <= row.checkpoint && holds(row));
  };
}
