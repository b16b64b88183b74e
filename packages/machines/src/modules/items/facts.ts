// The fields that item events have in common, and the name of an item in messages.

import { quote } from "@foldwork/events";
import type { Item, Mutable } from "@foldwork/projections";

type Facts = Pick<Item, "id" | "labels" | "priority" | "owner" | "claimedAt" | "job" | "group"> & {
  scheduleId?: string;
};

export function facts(item: Item): Facts {
  const { id, labels, priority, owner, claimedAt, scheduleId, job, group } = item;
  const all: Mutable<Facts> = { id, labels, priority, owner, claimedAt };
  if (scheduleId !== null) all.scheduleId = scheduleId;
  if (job !== undefined) all.job = job;
  if (group !== undefined) all.group = group;
  return all;
}

export function name({ id }: Pick<Item, "id">): string {
  return `item ${quote(id)}`;
}
