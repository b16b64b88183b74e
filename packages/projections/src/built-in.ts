import type { AnyProjection } from "./define.ts";
import { edges } from "./edges.ts";
import { evidence, itemNumbers, items, waits } from "./items.ts";
import { requests } from "./requests.ts";

export const builtInProjections: readonly AnyProjection[] = [
  items,
  waits,
  evidence,
  itemNumbers,
  edges,
  requests,
];

/** Each module keeps its name and the names under it, so a later release can add a projection. */
export function isBuiltInName(name: string): boolean {
  return /^(attention|edges|items|mailboxes|outbox|records|requests|runs|schedules)(\.|$)/i.test(
    name,
  );
}
