// Follows an event's causes back to the command that began them. Most causes are stored. That of a
// claim is found here, in its stream, since a claim that looked for it would need another read.

import {
  EdgeUnlinked,
  FoldworkError,
  field,
  ItemClosed,
  ItemWaitEnded,
  isBuiltInType,
  type LoggedEvent,
  OccurrenceClaimed,
  OccurrencePlanned,
  propertyOf,
  ScheduleCreated,
  ScheduleUpdated,
} from "@foldwork/events";
import { loggedEventSchema } from "@foldwork/machines";
import { titled } from "@foldwork/projections";
import { z } from "zod";
import { decode } from "../log/codec.ts";
import { matcher } from "../log/filter.ts";
import { findLast, only } from "../log/read.ts";
import { isMisplaced } from "../log/visibility.ts";
import { storeFilter } from "../read/filter.ts";
import type { Log, StoredEvent } from "../store/port.ts";
import { engineOperation } from "../write/host.ts";

/** An event and its causes. */
export interface Causes {
  /** The event, then its cause, and so on. */
  readonly events: readonly LoggedEvent[];
  /**
   * Why the list ends: its last event began it all, or that event's cause was removed, or is beyond
   * the caller's scope. With `limit`, ask again for the last event.
   */
  readonly end: "start" | "removed" | "scope" | "limit";
}

const maxEvents = 200;

/** The events of a stream that can make its work ready, as patterns. */
const readying = [
  ...["created", "started", "enqueued", "signalled", "reopened", "unblocked", "rejected"],
  ...["requeued", "resumed", "repaired", "released", "attempt_failed", "lease_expired"],
  ...["wait_ended", "job_signalled", "job_step_recorded", "job_unwinding", "job_replaced"],
  ...["attempt_settled", "edited", "stopping"],
].map((verb) => `*.${verb}`);

export const whyOperation = engineOperation({
  name: "log.why",
  kind: "query",
  right: "read",
  summary: "Follow an event's causes back to the command that began them",
  args: ["seq"],
  input: z.strictObject({ seq: field.seq.min(1), ...field.reach }),
  output: titled("Causes", {
    events: z.array(loggedEventSchema).readonly(),
    end: z.enum(["start", "removed", "scope", "limit"]),
  }),
  cli: { words: "why", examples: ["120"] },
  async run({ runtime, access }, { seq, ...reach }): Promise<Causes> {
    const { connection, eventRegistry } = runtime;
    const filter = storeFilter(access, access.root ? { allRealms: true } : reach);
    const isWithin = matcher(filter);
    const events: LoggedEvent[] = [];
    for (let next: number | undefined = seq; next !== undefined; ) {
      const [stored]: StoredEvent[] = await connection.events({ ...only(next), large: true });
      const event = stored && isWithin(stored) ? decode(stored) : undefined;
      if (!stored || !event || (!access.root && isMisplaced(event, filter))) {
        if (events.length > 0) return { events, end: stored ? "scope" : "removed" };
        throw new FoldworkError("not_found", `there is no event ${seq} in this scope`, { seq });
      }
      if (events.length === maxEvents) return { events, end: "limit" };
      next = await causeOf(connection, stored);
      events.push(eventRegistry.lift(next ? Object.freeze({ ...event, cause: next }) : event));
    }
    return { events, end: "start" };
  },
});

async function causeOf(log: Log, event: StoredEvent): Promise<number | undefined> {
  const { realm, namespace, stream, type, seq, cause } = event;
  const last = (
    types: string[],
    fits = (_: StoredEvent): boolean => true,
  ): Promise<StoredEvent | undefined> =>
    findLast(
      log,
      { realm, namespace, stream, types },
      seq - 1,
      (one) => isBuiltInType(one.type) && fits(one),
    );
  if (!isBuiltInType(type)) return cause ?? undefined;
  if (type.endsWith(".lease_expired")) return (await last(["*.claimed"]))?.seq;
  if (!type.endsWith(".claimed")) return cause ?? undefined;
  if (type === OccurrenceClaimed.type) {
    const fieldOf = ({ data }: StoredEvent, name: string): unknown =>
      propertyOf(JSON.parse(data), name);
    const planned = await last(
      [OccurrencePlanned.type],
      (one) => fieldOf(one, "ordinal") === fieldOf(event, "ordinal"),
    );
    if (planned && fieldOf(planned, "manual")) return planned.seq;
    return (await last([ScheduleCreated.type, ScheduleUpdated.type]))?.seq;
  }
  const ready = await last(readying);
  return ready?.type === ItemWaitEnded.type ? endOfWait(log, ready) : ready?.seq;
}

/** The close or the unlinking that ended a wait, in the same transaction. */
async function endOfWait(log: Log, ended: StoredEvent): Promise<number> {
  const isOutside = (one: StoredEvent): boolean => one.transactionEnd !== ended.transactionEnd;
  const found = await findLast(
    log,
    {},
    ended.seq - 1,
    (one) => isOutside(one) || one.type === ItemClosed.type || one.type === EdgeUnlinked.type,
  );
  return found && !isOutside(found) ? found.seq : ended.seq;
}
