// The store's summary of its forgettings (redactions, compactions and erasures). It is a copy of
// the last seal, the `foldwork.log_sealed` event, kept in a fact for fast access.

import type { Scope } from "@foldwork/events";
import { type EventOf, FoldworkError, type LogSealed, type sealFields } from "@foldwork/events";
import type { z } from "zod";
import { parseFact } from "../store/facts.ts";
import type { State, StubbedLog, Transaction } from "../store/port.ts";

export interface Forgotten extends Readonly<z.output<typeof sealFields>> {
  /**
   * The `seq` of the last seal, or 0. When it changes, anything read earlier may be out of date.
   */
  readonly seq: number;
  /** The ids of the tables that still reflect forgotten data, and need to be rebuilt. */
  readonly stale: readonly number[];
}

const forgettingFact = "forgetting";
/**
 * The fact that holds a pending scrub's next step: "file" until the database file has been
 * rewritten, and then "journal".
 */
export const scrubFact = "scrub";

/** Whether a scrub or a redaction is pending. */
export function hasUnfinished(state: State): boolean {
  return state.facts[scrubFact] !== undefined || (forgottenIn(state).waiting?.length ?? 0) > 0;
}

/**
 * The fact that holds the state of the `StubDigest`, which is too long to read in every
 * transaction.
 */
export const digestFact = "stubs:digest";
/** The fact that holds the `seq` at which a realm's last erasure began. */
const erasedFact = (realm: string): string => `erased:${realm}`;

const nothing: Forgotten = {
  seq: 0,
  digest: "",
  count: 0,
  compactedThrough: 0,
  compactedAt: 0,
  erasedThrough: 0,
  erasing: [],
  stale: [],
};

let last = { text: "", forgotten: nothing };

function parse(text = ""): Forgotten {
  if (text !== last.text) last = { text, forgotten: text ? parseFact(text) : nothing };
  return last.forgotten;
}

export function forgottenIn({ facts }: State): Forgotten {
  return parse(facts[forgettingFact]);
}

export async function readForgotten(log: StubbedLog): Promise<Forgotten> {
  return parse(await log.fact(forgettingFact));
}

/**
 * Returns how far format 2 had removed events. Its seals have no `unrecorded`, so their own fields
 * say that.
 */
export function unrecordedIn(forgotten: Forgotten): NonNullable<Forgotten["unrecorded"]> {
  return forgotten.unrecorded ?? forgotten;
}

/** Copies a seal's data into the store's facts. */
export async function noteSeal(
  transaction: Transaction,
  seq: number,
  { realm, ...seal }: EventOf<typeof LogSealed>["data"],
  stale: readonly number[],
): Promise<void> {
  await transaction.setFact(forgettingFact, JSON.stringify({ ...seal, seq, stale }));
  if (realm !== undefined) await transaction.setFact(erasedFact(realm), String(seq));
}

/**
 * Returns the `seq` up to which an erasure may have removed this realm's events, or any realm's if
 * `realm` is undefined.
 */
export async function erasedThrough(
  log: StubbedLog,
  forgotten: Forgotten,
  realm: string | undefined,
): Promise<number> {
  if (realm === undefined || forgotten.erasedThrough === 0) return forgotten.erasedThrough;
  return Number((await log.fact(erasedFact(realm))) ?? 0);
}

export function gapsAfter(after: number, horizon: number): FoldworkError {
  return new FoldworkError(
    "conflict",
    `events after the cursor ${after} have been removed, up to ${horizon}; read from 0 for what remains, or pass acceptGaps (--accept-gaps in the command)`,
    { after, horizon },
  );
}

export function requireHistoryAt(seq: number, earliest: number): void {
  if (seq >= earliest) return;
  throw new FoldworkError(
    "conflict",
    `events that the answer at that point depends on have been removed or redacted; it can be read from seq ${earliest} on`,
    { seq, earliest },
  );
}

/** Whether a redaction that is waiting for cancelled work to end will change this stream. */
export function awaitsRedaction(
  { waiting = [] }: Pick<Forgotten, "waiting">,
  scope: Scope,
  stream: string,
): boolean {
  return waiting.some(
    ({ realm, namespace, streams, live }) =>
      realm === scope.realm &&
      namespace === scope.namespace &&
      (live.includes(stream) || streams.includes(stream)),
  );
}
