// A unit of compaction, and what its finder may read.

import type { Frozen } from "@foldwork/events";
import type { AnyProjection, Item, Rows } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import type { Log, StoredEvent } from "../store/port.ts";
import type { References } from "./references.ts";

export const unitKinds = [
  "items",
  "jobs",
  "runs",
  "tasks",
  "requests",
  "bindings",
  "signals",
  "occurrences",
] as const;

/** A kind of unit that `compact` removes. `items` means the items that are not jobs. */
export type UnitKind = (typeof unitKinds)[number];

export interface CompactionUnit {
  readonly events: readonly StoredEvent[];
  /** What the unit adds to the report's counts. Unset for the engine's own bookkeeping. */
  readonly counts?: Partial<Record<UnitKind, number>>;
  /** The projections whose rows are deleted with the unit, if its events touched them. */
  readonly owns?: readonly AnyProjection[];
  /** Set if a later event supersedes the unit's events, so that no row needs restating. */
  readonly isSuperseded?: boolean;
  /** Set if the unit is a live job's past rounds. That job is restated. */
  readonly roundsOf?: Frozen<Item>;
  /** Set if the unit is this one item of a large graph. Its neighbours stay, without their links to it. */
  readonly leavesGraph?: string;
  /** The ids of the items or runs whose telemetry is removed with the unit. */
  readonly subjects?: readonly string[];
}

/** The context of a `Finder`. `rows` is limited to the scope of the event passed to `find`. */
export interface Search {
  /**
   * The head when the compaction began. Events that the compaction appends must not affect what it
   * removes.
   */
  readonly firstHead: number;
  readonly log: Log;
  readonly head: number;
  readonly rows: Rows;
  readonly references: References;
  wants(kind: UnitKind): boolean;
  isTaken(seq: number): boolean;
  /**
   * Returns a stream's built-in events that are not yet in a unit. Throws `NotRemovable` if one of
   * them cannot be removed.
   */
  eventsOf(stream: string, after?: number, through?: number): Promise<StoredEvent[]>;
  /** Returns those of these events that remain and are not yet in a unit, and throws as `eventsOf` does. */
  eventsAt(seqs: readonly number[]): Promise<StoredEvent[]>;
  /**
   * The row ids of linked items that are known not to be removable. The set lasts across slices, to
   * avoid repeating the search.
   */
  readonly stuckItems: Set<string>;
  /** For each stream that is compacted in parts, the `seq` after which its next part begins. */
  readonly cursors: Map<string, number>;
}

/** Thrown when a unit must be kept, as when it is too recent, too large or still in use. */
export class NotRemovable extends Error {}

/** The fields of built-in events that compaction reads to find related events and rows. */
interface Pointers {
  readonly id?: string;
  readonly key?: string;
  readonly run?: string;
  readonly target?: string;
  readonly scheduleId?: string;
  readonly until?: string;
  readonly to?: number;
  readonly sequence?: number;
  readonly ordinal?: number;
  readonly step?: { readonly child?: string };
  readonly ids?: readonly string[];
  readonly keys?: readonly string[];
}

export const dataOf = (event: StoredEvent): Pointers => decodeForFold(event).data as Pointers;
