// Summarizes recent changes to items, from the log.

import type { LoggedEvent } from "@foldwork/events";
import {
  FoldworkError,
  hasProperty,
  ItemAttemptFailed,
  ItemBlocked,
  ItemClosed,
  ItemCreated,
  ItemLeaseExpired,
  ItemReady,
  type ItemStatus,
} from "@foldwork/events";
import {
  type Item,
  isReadyAndUnleased,
  items,
  maybeText,
  type Rows,
  titled,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { first } from "../../kernel/due.ts";
import { loadItem } from "./change.ts";
import { nodeSchema } from "./graph.ts";

interface ChangedItems {
  readonly count: number;
  /** The most recently changed items, newest first. */
  readonly items: readonly Pick<Item, "id" | "title" | "status" | "owner" | "reason">[];
}

/**
 * The changes to items since a `seq` or a time. An item is listed only if it is still in the listed
 * state.
 */
export interface Changes {
  /** The log's last `seq`. Pass it as `since` in the next call. */
  readonly seq: number;
  readonly made: ChangedItems;
  /** Items that were completed or cancelled. */
  readonly finished: ChangedItems;
  /** Items that are blocked or failed, or that had a failed attempt and were not claimed again. */
  readonly stuck: ChangedItems;
  readonly ready: ChangedItems;
}

const changed = z.object({
  count: whole,
  items: z.array(nodeSchema.omit({ ready: true }).extend({ reason: maybeText })),
});
export const changesSchema: z.ZodType<Changes> = titled("Changes", {
  seq: whole,
  made: changed,
  finished: changed,
  stuck: changed,
  ready: changed,
});

const isDone = (status: ItemStatus): boolean => status === "completed" || status === "cancelled";

export async function changesSince(
  rows: Rows,
  since: number | string,
  limit: number,
): Promise<Changes> {
  // This read makes a watch of the query depend on `items`, so that it reruns when an item changes.
  await rows.count(items, { index: "status" });
  const { head } = rows.source;
  if (typeof since === "number" && since > head)
    throw new FoldworkError("invalid_input", `since: seq ${since} is past the log's end, ${head}`);
  const after = typeof since === "number" ? since : await lastBefore(rows, since);
  const [made, closed, troubled, readied] = [new Ids(), new Ids(), new Ids(), new Ids()];
  let last: LoggedEvent | undefined;
  for await (const event of rows.source.stream(rows.scope, undefined, after)) {
    const justMade =
      last && ItemCreated.is(last) && event.seq <= last.transactionEnd && last.stream;
    last = event;
    if (ItemCreated.is(event)) made.note(event.data.id);
    // An import sets an item's status right after creating it. That does not count as a change.
    else if (justMade === event.stream && hasProperty(event.data, "updatedAt")) continue;
    else if (ItemReady.is(event)) readied.note(event.data.id);
    else if (ItemClosed.is(event))
      (isDone(event.data.status) ? closed : troubled).note(event.data.id);
    else if (ItemBlocked.is(event) || ItemAttemptFailed.is(event) || ItemLeaseExpired.is(event))
      troubled.note(event.data.id);
  }

  async function summarize(ids: Ids, holds: (item: Item) => boolean): Promise<ChangedItems> {
    const shown: ChangedItems["items"][number][] = [];
    let count = 0;
    for (const id of [...ids].reverse()) {
      const item = await loadItem(rows, { id });
      const { title, status, owner, reason } = item;
      if (holds(item) && ++count <= limit) shown.push({ id, title, status, owner, reason });
    }
    return { count, items: shown };
  }
  const isStuck = ({ status, attempts }: Item): boolean =>
    status === "blocked" || status === "failed" || (status === "open" && attempts > 0);
  return {
    seq: head,
    made: await summarize(made, () => true),
    finished: await summarize(closed, ({ status }) => isDone(status)),
    stuck: await summarize(troubled, isStuck),
    ready: await summarize(readied, (item) => isReadyAndUnleased(item, rows.now)),
  };
}

/** A set of ids, ordered by when each was last passed to `note`. */
class Ids extends Set<string> {
  note(id: string): void {
    this.delete(id);
    this.add(id);
  }
}

/** Returns, by binary search, a `seq` after which the scope's events are at or after `time`. */
async function lastBefore({ source, scope }: Rows, time: string): Promise<number> {
  let [low, high] = [0, source.head];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    const next = await first(source.stream(scope, undefined, middle));
    if (next && next.at < time) low = next.seq;
    else high = middle;
  }
  return low;
}
