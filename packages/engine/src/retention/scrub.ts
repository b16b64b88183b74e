// Overwrites the removed or redacted data that remains in a SQLite file. The last step needs a
// moment without readers, which a replication tool can delay for a long time. A fact records the
// pending step, so that the scrub can be resumed.

import { FoldworkError, hasCode } from "@foldwork/events";
import { scrubFact } from "../log/forgotten.ts";
import type { Runtime } from "../runtime.ts";

/**
 * Scrubs from the start, or from the step `pendingStep`. Returns false if the store was too busy to
 * finish.
 */
export async function tryScrub(runtime: Runtime, pendingStep = "file"): Promise<boolean> {
  const { connection } = runtime;
  if (!connection.emptyJournal) return connection.scrub().then(() => true);
  const note = (step: string | undefined): Promise<void> =>
    connection.write((transaction) => transaction.setFact(scrubFact, step));
  try {
    if (pendingStep === "file") {
      await note("file");
      await connection.scrub();
      await note("journal");
    }
    await connection.emptyJournal(pendingStep === "file" ? "patiently" : "at once");
    await connection.write(async (transaction) => {
      // Another forgetting may have begun its own scrub meanwhile.
      if (transaction.state.facts[scrubFact] === "journal")
        await transaction.setFact(scrubFact, undefined);
    });
    return true;
  } catch (error) {
    if (!hasCode(error, "busy")) throw error;
    runtime.onUnfinished?.();
    return false;
  }
}

/** Implements `engine.scrub`. Throws `busy` if the scrub cannot finish immediately. */
export async function scrub(runtime: Runtime): Promise<void> {
  if (await tryScrub(runtime)) return;
  throw new FoldworkError(
    "busy",
    "the scrub cannot end while another process holds a long read or the lock; a running engine will end it when it can",
  );
}
