// Finds the consumers that have failed or fallen behind.

import { quote, timeAfter } from "@foldwork/events";
import { storedFault } from "../../async/fault.ts";
import { filterFact, isHeld } from "../../feeds/checkpoints.ts";
import { damagedCheckpoint } from "../../store/consumer-row.ts";
import { parseFact } from "../../store/facts.ts";
import type { EventFilter, StoredConsumer, StoreSnapshot } from "../../store/port.ts";
import { type Problem, patienceMs, problem } from "./problem.ts";

/** How far past its checkpoint a running consumer's next event is looked for. */
const maxSearched = 10_000;

/** `showsFault` is false for a caller who may not see the event that a fault's message could quote. */
export async function problemOfConsumer(
  snapshot: StoreSnapshot,
  row: StoredConsumer,
  now: string,
  showsFault: boolean,
): Promise<Problem | undefined> {
  const { name, checkpoint } = row;
  if (row.isDamaged)
    return problem(
      "consumer_damaged",
      row,
      ["consumer", name],
      now,
      damagedCheckpoint(row).message,
    );
  const [fault, isRunning] = [storedFault(row.fault), isHeld(row, now)];
  if (checkpoint >= snapshot.state.head && !fault) return undefined;
  const filter =
    isRunning && !fault
      ? parseFact<EventFilter>((await snapshot.fact(filterFact(row))) ?? "{}")
      : {};
  const after = fault?.seq ? fault.seq - 1 : checkpoint;
  const [next] = await snapshot.events({
    ...filter,
    after,
    through: isRunning ? after + maxSearched : snapshot.state.head,
    limit: 1,
  });
  const what = `consumer ${quote(name)}`;
  if (fault)
    return problem(
      "consumer_faulted",
      row,
      ["consumer", name],
      next?.at ?? now,
      `${what} fails${showsFault ? ` on event ${after + 1}: ${fault.message}` : ""}`,
    );
  if (!next || next.at >= timeAfter(now, -patienceMs)) return undefined;
  return isRunning
    ? problem(
        "consumer_lagging",
        row,
        ["consumer", name],
        next.at,
        `${what} is over five minutes behind`,
      )
    : problem(
        "consumer_abandoned",
        row,
        ["consumer", name],
        next.at,
        `${what} is behind, and no process runs it`,
      );
}
