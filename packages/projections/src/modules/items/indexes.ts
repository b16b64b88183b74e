// The indexes of items. An index for a feature has no entry for an item that does not use it.

import type { IndexOptions } from "../../kernel/indexes.ts";
import type { Tuple } from "../../kernel/keys.ts";
import { wakeIndex } from "../shared.ts";
import { heldUntil, type Item, isLive, readyOrder, wakeAt } from "./item.ts";
import { laneOf, lanePrefix, never, plainLane } from "./lanes.ts";

const isPlainReady = (item: Item): boolean =>
  item.readySince !== null && laneOf(item) === plainLane;
const isInLane = (item: Item): boolean => item.readySince !== null && laneOf(item) !== plainLane;

const forClaims = {
  ready: {
    by: (item) => (isPlainReady(item) ? readyOrder(item) : undefined),
    counted: 0,
    across: "realms",
  },
  readyLabel: {
    each: (item) =>
      isPlainReady(item) ? item.labels.map((label) => [label, ...readyOrder(item)]) : [],
    across: "realms",
  },
  lane: (item) => (isInLane(item) ? [...lanePrefix(laneOf(item)), ...readyOrder(item)] : undefined),
  laneLabel: {
    each: (item) =>
      isInLane(item)
        ? item.labels.map((label) => [...lanePrefix(laneOf(item)), label, ...readyOrder(item)])
        : [],
  },
  wake: wakeIndex(wakeAt),
  // Items that wait only for a time, in the order that they will have once they are ready.
  sleeping: {
    by: (item) => (item.lease || wakeAt(item) === undefined ? undefined : readyOrder(item)),
    across: "realms",
  },
  // Items recorded as ready that would be delayed again if the clock stepped back.
  readyFrom: wakeIndex((item: Item) => (item.readySince !== null && heldUntil(item)) || undefined),
  leased: { each: (item) => (item.lease ? underLimits(item, item.lease.expiresAt ?? never) : []) },
  slots: { each: (item) => (item.slot ? underLimits(item, item.slot.until) : []) },
  assigned: {
    by: ({ assignedTo, status }) =>
      assignedTo !== undefined && (status === "open" || status === "in_progress")
        ? [assignedTo]
        : undefined,
    across: "realms",
  },
  declined: {
    by: ({ declined }) => (declined === undefined ? undefined : [declined]),
    across: "realms",
  },
} satisfies Record<string, IndexOptions<Item>>;

/**
 * Returns the index tuples of a lease or a kept slot: one for each combination of job and group
 * that a limit could match, followed by the expiry time.
 */
function underLimits({ job, group }: Item, until: string): Tuple[] {
  const entries: Tuple[] = [];
  if (job !== undefined) entries.push([job, null, until]);
  if (group !== undefined) entries.push([null, group, until]);
  if (job !== undefined && group !== undefined) entries.push([job, group, until]);
  return entries;
}

const listedBy =
  (field: "owner" | "job" | "group") =>
  (item: Item): Tuple | undefined => {
    const value = item[field];
    return typeof value === "string" ? [value, item.status, item.updatedAt] : undefined;
  };

const forLists = {
  status: { by: (item) => [item.status, item.updatedAt], counted: 1, across: "namespaces" },
  label: { each: (item) => item.labels.map((label) => [label, item.status, item.updatedAt]) },
  owner: listedBy("owner"),
  job: { by: listedBy("job"), counted: 2 },
  parked: {
    by: ({ job, status, parkedUntil }) =>
      job !== undefined && status === "open" && parkedUntil !== undefined ? [job] : undefined,
    counted: 1,
  },
  group: listedBy("group"),
  due: (item) => (item.dueAt !== null && isLive(item) ? [item.status, item.updatedAt] : undefined),
} satisfies Record<string, IndexOptions<Item>>;

const forRules = {
  dedupe: (item) =>
    item.dedupeKey !== undefined && isLive(item) ? [item.job ?? null, item.dedupeKey] : undefined,
  heldBy: { each: ({ holds }) => holds?.map(({ by, until }) => [by, until === null]) },
} satisfies Record<string, IndexOptions<Item>>;

export const itemIndexes = { ...forClaims, ...forLists, ...forRules };
