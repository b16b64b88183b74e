// Compacts the past rounds of a workflow that continues as new. Each round ends by emptying the
// journal, so nothing that its claims and steps recorded is read again.
import type { Event } from "@foldwork/events";
import {
  ItemAttemptFailed,
  ItemClaimed,
  ItemLeaseExpired,
  ItemReady,
  ItemReleased,
  ItemRenewed,
  ItemSlotFreed,
  ItemSlotKept,
  ItemUpdated,
  JobDeclined,
  JobPrepared,
  JobSignalled,
  JobStepAmended,
  JobStepRecorded,
  JobStepsDropped,
  JobWoken,
} from "@foldwork/events";
import { first } from "@foldwork/machines";
import { isLive, items, rowId } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import { readEach } from "../log/read.ts";
import type { StoredEvent } from "../store/port.ts";
import type { CompactionUnit, Search } from "./unit.ts";

/**
 * The event types that are removed with a round. `JobRestated` preserves their whole effect on the
 * job's row.
 */
const roundEventTypes = new Set<string>(
  [
    ItemReady,
    ItemClaimed,
    ItemRenewed,
    ItemReleased,
    ItemAttemptFailed,
    ItemLeaseExpired,
    JobStepRecorded,
    JobStepAmended,
    JobStepsDropped,
    JobWoken,
    JobPrepared,
    JobDeclined,
    ItemSlotKept,
    ItemSlotFreed,
  ].map(({ type }) => type),
);

/**
 * Finds a live job's events before `stored`, the event that emptied its journal. `stored` itself
 * stays until the next round is removed.
 */
export async function findRounds(
  stored: StoredEvent,
  search: Search,
): Promise<CompactionUnit | undefined> {
  const { log, head, rows, cursors } = search;
  const end = decodeForFold(stored);
  if (!JobStepsDropped.is(end) || end.data.journal.steps > 0) return undefined;
  const job = await rows.get(items, end.data.id);
  // A job's claims decide which confirmations count, so only self-completing jobs can lose them.
  if (!job || !isLive(job) || job.completion.kind !== "self") return undefined;
  const { realm, namespace, stream } = stored;
  const later = (after: number, type: string): AsyncIterable<StoredEvent> =>
    readEach(log, {
      realm,
      namespace,
      stream,
      types: [type],
      after,
      through: head,
      limit: 4,
      hashes: true,
    });
  const isReplaced = async ({ seq }: Event): Promise<boolean> => {
    for await (const next of later(seq, ItemUpdated.type))
      if (setsOnlyInput(decodeForFold(next))) return true;
    return false;
  };

  const key = rowId(stored, stream);
  const found: StoredEvent[] = [];
  for (const one of await search.eventsOf(stream, cursors.get(key), stored.seq)) {
    if (one.seq === stored.seq) continue;
    const event = decodeForFold(one);
    if (roundEventTypes.has(one.type) || (setsOnlyInput(event) && (await isReplaced(event))))
      found.push(one);
    // Remove a signal with the step that consumed it, or the signal would be pending again.
    const took = JobStepRecorded.is(event) ? event.data.took : undefined;
    const signal = took === undefined ? undefined : await first(later(took - 1, JobSignalled.type));
    if (signal && signal.seq === took) found.push(signal);
  }
  cursors.set(key, stored.seq - 1);
  return { events: found, counts: {}, roundsOf: job };
}

function setsOnlyInput(event: Event): boolean {
  if (!ItemUpdated.is(event)) return false;
  const names = Object.keys(event.data.changes);
  return (
    names.every((name) => name === "input") &&
    (names.length > 0 || event.data.inputCleared === true)
  );
}
