// A consumer's checkpoint is not in the log, so no replay can check it. Its row has a checksum
// instead, which every store writes and reads through this file.

import { FoldworkError, quote, type Scope } from "@foldwork/events";
import { digest } from "@foldwork/projections";

export interface StoredConsumer extends Scope {
  readonly name: string;
  readonly checkpoint: number;
  /** Identifies the run of the consumer that holds the lease. */
  readonly holder: string | null;
  readonly expiresAt: string | null;
  /** The fault that stopped the consumer, as JSON. */
  readonly fault: string | null;
  /**
   * Set if the row fails its checksum. It then has no holder, and its checkpoint is 0 so that it
   * holds back every compaction. Written back with this set, it stays damaged.
   */
  readonly isDamaged?: true;
}

export interface ConsumerRow extends Omit<StoredConsumer, "isDamaged"> {
  /** "pending" in a row from format 1 or 2, until the migration's last step. */
  readonly checksum: string;
}

export function toConsumerRow({ isDamaged, ...consumer }: StoredConsumer): ConsumerRow {
  return { ...consumer, checksum: isDamaged ? "" : checksumOf(consumer) };
}

export function fromConsumerRow({ checksum, ...consumer }: ConsumerRow): StoredConsumer {
  if (checksum === "pending" || checksum === checksumOf(consumer)) return consumer;
  return { ...consumer, checkpoint: 0, holder: null, expiresAt: null, isDamaged: true };
}

function checksumOf({ realm, namespace, name, checkpoint }: StoredConsumer): string {
  return digest([realm, namespace, name, checkpoint]);
}

export function damagedCheckpoint({ realm, namespace, name }: StoredConsumer): FoldworkError {
  return new FoldworkError(
    "corrupt",
    `the checkpoint of consumer ${quote(name)} is damaged, in realm ${quote(realm)} and namespace ${quote(namespace)}; reset it, and start it again`,
    { realm, namespace, name },
  );
}

export function requireUndamaged<T extends StoredConsumer>(rows: T[]): T[] {
  const damaged = rows.find(({ isDamaged }) => isDamaged);
  if (damaged) throw damagedCheckpoint(damaged);
  return rows;
}
