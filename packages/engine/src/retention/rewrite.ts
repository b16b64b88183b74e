// Computes the stubs that keep the hash chain verifiable when events are removed or redacted.

import { FoldworkError } from "@foldwork/events";
import { checkEvent, hashOf, isVouch, markOf, proofOf, sha256, vouchFor } from "../log/chain.ts";
import { hashAt, only } from "../log/read.ts";
import { contentOf, stubsIn } from "../log/stubs.ts";
import type { Rewrite, StoredEvent, Stub, StubbedLog } from "../store/port.ts";

/** A removed event, with all that is needed to check its hash. */
export interface Removed {
  readonly event: StoredEvent;
  readonly previous: string;
  readonly original: string | undefined;
}

export interface Replacement {
  readonly event: StoredEvent;
  readonly version: number;
  readonly data: string;
  readonly meta: string | null;
}

/**
 * Gaps that touch are merged, unless only one of them was archived: an archive is proven from the
 * hash at its gap's end, through every event of the gap.
 */
export async function planRemoval(
  log: StubbedLog,
  events: readonly StoredEvent[],
  { isArchived = false } = {},
): Promise<Rewrite & { removed: Removed[] }> {
  const dropStubs: Stub[] = [];
  const putStubs: Stub[] = [];
  const removed: Removed[] = [];
  const mark = isArchived ? "archived" : "";
  for (const { first, last, members } of runsOf(events)) {
    const near = new Map<number, Stub>();
    for await (const stub of stubsIn(log, first - 2, last)) near.set(stub.last, stub);
    // The previous run's new gap may reach this run, if it absorbed an old gap between them.
    const joined = putStubs.at(-1)?.last === first - 1 ? putStubs.pop() : undefined;
    const left =
      joined ??
      [near.get(first - 1)].find(
        (stub) => stub?.kind === "gap" && (markOf(stub) !== "") === isArchived,
      );
    if (left && !joined) dropStubs.push(left);

    let previous = left?.after ?? (await hashAt(log, first - 1)) ?? "";
    let gap = {
      first: left?.first ?? first,
      before: left?.before ?? (mark ? `${previous}:${mark}` : previous),
    };
    for (const event of members) {
      const redaction = near.get(event.seq);
      requireSound(checkEvent(previous, event, redaction), event);
      if (redaction) dropStubs.push(redaction);
      // The chain does not cover what a redaction left, so an archive of it needs a proof of its
      // own. Start a new gap here, whose `before` keeps that proof.
      if (redaction && isArchived) {
        if (gap.first < event.seq)
          putStubs.push({ kind: "gap", ...gap, last: event.seq - 1, after: previous });
        gap = { first: event.seq, before: `${previous}:${proofOf(previous, event)}` };
      }
      removed.push({ event, previous, original: redaction?.before });
      previous = event.hash;
    }

    const [next] = await log.stubs({ after: last, through: Number.MAX_SAFE_INTEGER, limit: 1 });
    const right =
      next?.kind === "gap" && next.first === last + 1 && markOf(next) === mark ? next : undefined;
    if (right) dropStubs.push(right);
    putStubs.push({
      kind: "gap",
      ...gap,
      last: right?.last ?? last,
      after: right?.after ?? previous,
    });
  }
  return { dropStubs, putStubs, remove: events.map(({ seq }) => seq), replace: [], removed };
}

export async function planRedaction(
  log: StubbedLog,
  replacements: readonly Replacement[],
): Promise<Rewrite> {
  const dropStubs: Stub[] = [];
  const putStubs: Stub[] = [];
  for (const { event, ...next } of replacements) {
    const { seq } = event;
    const [earlier] = await log.stubs(only(seq));
    const previous = (await hashAt(log, seq - 1)) ?? "";
    requireSound(checkEvent(previous, event, earlier), event);
    if (earlier) dropStubs.push(earlier);
    let before = earlier?.before ?? contentOf(event);
    const losesMeta = event.meta !== null && next.meta === null;
    if (isVouch(before) || (losesMeta && event.hash !== hashOf(previous, event, before)))
      before = vouchFor(previous, { ...event, ...next }, before);
    else if (losesMeta) before += `:${sha256(event.meta)}`;
    putStubs.push({
      kind: "redaction",
      first: seq,
      last: seq,
      before,
      after: contentOf(next),
    });
  }
  const replace = replacements.map(({ event: { seq }, ...next }) => ({ seq, ...next }));
  return { dropStubs, putStubs, remove: [], replace };
}

/** Groups events into runs of consecutive `seq`s. */
function runsOf(
  events: readonly StoredEvent[],
): { first: number; last: number; members: StoredEvent[] }[] {
  const runs: ReturnType<typeof runsOf> = [];
  for (const event of events.toSorted((a, b) => a.seq - b.seq)) {
    const run = runs.at(-1);
    if (run?.last === event.seq - 1) run.last = run.first + run.members.push(event) - 1;
    else runs.push({ first: event.seq, last: event.seq, members: [event] });
  }
  return runs;
}

/**
 * Throws if an event is damaged. Removing or redacting it would hide the damage behind a valid
 * stub.
 */
function requireSound(problem: string | undefined, { seq }: StoredEvent): void {
  if (problem)
    throw new FoldworkError("corrupt", `the log is damaged: ${problem}; run verify`, { seq });
}
