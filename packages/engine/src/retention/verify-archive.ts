// Checks archives against the store. An event is archived before its removal commits, so archives
// that are read after a snapshot was taken have every event that it lacks. They may have more: those
// of a compaction that is under way, or that was interrupted.

import { field, nextTurn, quote, validateNow } from "@foldwork/events";
import { z } from "zod";
import { longOptions, runLong } from "../admin/long.ts";
import { isVouch, markOf, proofOf } from "../log/chain.ts";
import { forgottenIn, unrecordedIn } from "../log/forgotten.ts";
import { hashAt, only, readPage } from "../log/read.ts";
import { stubsIn } from "../log/stubs.ts";
import type { Runtime } from "../runtime.ts";
import type { StoreSnapshot, Stub } from "../store/port.ts";
import { ArchivedEvents } from "./archived-events.ts";

/** What `verifyArchive` found. */
export interface ArchiveReport {
  /** True if no event is unproven, and there are no problems. */
  readonly ok: boolean;
  /** How many archived events the store's stubs prove to be unchanged. */
  readonly proven: number;
  /** How many archived events the log still has, as after a compaction that was interrupted. */
  readonly kept: number;
  /**
   * How many archived events cannot be proven, because a later event of the same gap is in none of
   * the given archives, or because they are not this store's.
   */
  readonly unproven: number;
  /** How many removed events these archives do not prove, such as those of another archive or of an erasure. */
  readonly missing: number;
  /** The first 1,000 problems found. */
  readonly problems: readonly string[];
}

const verifyOptions = longOptions.extend({
  paths: field.listOf(z.string(), 100_000).refine((paths) => paths.length > 0, "must not be empty"),
});

export async function verifyArchive(
  runtime: Runtime,
  paths: unknown,
  given: object | undefined,
): Promise<ArchiveReport> {
  const options = validateNow(verifyOptions, { ...given, paths: [paths].flat() }, "verifyArchive");
  const { connection } = runtime;
  return runLong(runtime, options.signal, async (signal) => {
    const problems: string[] = [];
    const note = (problem: string): void => void (problems.length < 1000 && problems.push(problem));
    const scratch = await connection.scratch();
    try {
      let steps = 0;
      const pause = async (): Promise<void> => {
        if (++steps % 1000 === 0) await nextTurn();
        signal.throwIfAborted();
      };
      const archived = new ArchivedEvents(await scratch.createTable(), note, signal);
      const { head, proven, kept, removed } = await connection.read(async (snapshot) => {
        for (const path of options.paths) await archived.load(path, connection.id);
        return compare({ snapshot, archived, note, pause });
      }, "long");
      // Events that were appended and archived during the check are left to the next one.
      const beyondLog = await archived.count(await connection.head());
      if (beyondLog > 0)
        note(
          "the archives go on past this store's last event, so they are of a later copy or of another store",
        );
      const unproven = (await archived.count(-1, head)) - proven - kept + beyondLog;
      const missing = removed - proven;
      // If nothing is missing, what was cut off had not been removed.
      if (missing > 0) for (const path of archived.cutShort) note(`${quote(path)} is cut short`);
      return { ok: problems.length + unproven === 0, proven, kept, unproven, missing, problems };
    } finally {
      await scratch.close();
    }
  });
}

interface Check {
  readonly snapshot: StoreSnapshot;
  readonly archived: ArchivedEvents;
  note(problem: string): void;
  /** Lets other work run now and then, and throws if the check was aborted. */
  pause(): Promise<void>;
}

async function compare(
  check: Check,
): Promise<Record<"head" | "proven" | "kept" | "removed", number>> {
  const { head } = check.snapshot.state;
  const counts = { head, proven: 0, kept: 0, removed: 0 };
  let after = 0;
  for await (const stub of stubsIn(check.snapshot, 0, head)) {
    if (stub.kind !== "gap") continue;
    counts.kept += await countKept(check, after, stub.first - 1);
    counts.proven += await countProven(check, stub);
    counts.removed += stub.last - stub.first + 1;
    after = stub.last;
  }
  counts.kept += await countKept(check, after, head);
  return counts;
}

/**
 * A gap's stub has the hash at its end, and each archived event has the hash before it, so a gap is
 * proven backwards.
 */
async function countProven({ snapshot, archived, note, pause }: Check, gap: Stub): Promise<number> {
  // Format 2 kept no proof of a redacted event that it removed.
  const { compactedThrough: noProofsThrough } = unrecordedIn(forgottenIn(snapshot.state));
  let [seq, expected] = [gap.last, gap.after];
  for (; seq >= gap.first; seq--) {
    const event = await archived.get(seq);
    if (!event) break;
    const proof = seq === gap.first && isVouch(markOf(gap)) ? markOf(gap) : undefined;
    const needsProof = event.proof && (proof || event.isVouched || seq > noProofsThrough);
    if (event.hash !== expected || (needsProof && event.proof !== proof)) {
      note(`event ${seq} is not the one that this store removed`);
      break;
    }
    expected = event.previous;
    await pause();
  }
  return gap.last - seq;
}

/** Compares the archived events of a range that has no gap with those in the log. */
async function countKept(
  { snapshot, archived, note, pause }: Check,
  after: number,
  through: number,
): Promise<number> {
  let kept = 0;
  for await (const { seq, hash, previous, proof } of archived.list(after, through)) {
    const [event] = (await readPage(snapshot, { ...only(seq), hashes: true })).events;
    if (event?.hash !== hash) note(`event ${seq} is not the one that this store has`);
    else if (
      proof &&
      (proof !== proofOf(previous, event) || previous !== (await hashAt(snapshot, seq - 1)))
    )
      note(`event ${seq} is archived as redacted, and this store has other data for it`);
    else kept++;
    await pause();
  }
  return kept;
}
