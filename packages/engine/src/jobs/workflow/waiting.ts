// How a pass waits while it keeps its claim.

import { itemStream, JobSignalled, JobStepRecorded } from "@foldwork/events";
import { passCommands } from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import { firstOf, unlessAborted } from "../../async/signals.ts";
import { feedPages } from "../../read/feed-pages.ts";
import type { JournalCopy } from "./journal.ts";

export function soonest(steps: readonly JobStep[]): string | null {
  return steps.flatMap(({ wakeAt }) => wakeAt ?? []).sort()[0] ?? null;
}

/**
 * Resolves when `moved` does, or when one of the `waits` may be able to end. In the second case,
 * the journal is refreshed first.
 */
export async function waitForProgress(
  journal: JournalCopy,
  waits: readonly JobStep[],
  moved: Promise<void>,
  lifetime: AbortSignal,
): Promise<void> {
  const { runtime, access, work } = journal.assignment;
  // A wait that is already due needs no timer: it is held up by a step that is being recorded.
  const wakeAt = soonest(waits.filter(({ wakeAt = "" }) => wakeAt > journal.now));
  let isDue = false;
  const timer = async (race: AbortSignal): Promise<void> => {
    await runtime.time.until(Date.parse(wakeAt ?? ""), race);
    isDue ||= !race.aborted;
  };
  const others = async (signal: AbortSignal): Promise<void> => {
    const filter = {
      stream: itemStream(work.id),
      types: [JobStepRecorded, JobSignalled],
      after: journal.holder.seen,
    };
    for await (const { events } of feedPages(runtime, access, {
      ...filter,
      follow: true,
      signal,
    })) {
      isDue ||= events.length > 0;
      if (isDue) return;
    }
  };
  await firstOf(
    lifetime,
    (race) => unlessAborted(moved, race).catch(() => {}),
    ...(wakeAt === null ? [] : [timer]),
    ...(waits.some(({ signal, child }) => signal ?? child) ? [others] : []),
  );
  if (isDue) await journal.write(passCommands.catchUp);
}
