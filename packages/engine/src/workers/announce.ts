// Keeps a worker that uses the operations, as over HTTP, on the list of workers.

import { withShutdownTimeout } from "../async/outages.ts";
import { unlessAborted } from "../async/signals.ts";
import type { Roster } from "./operations.ts";

/**
 * Sends a heartbeat after a second, and then every 15 s. Returns the function that stops that, and
 * takes the worker off the list. A failure is ignored, since the list only informs.
 */
export function announce(
  roster: Omit<Roster, "list">,
  id: string,
  worker: Parameters<Roster["heartbeat"]>[1],
): () => Promise<void> {
  let sent: Promise<unknown> | undefined;
  const beat = (): void => {
    sent = roster.heartbeat(id, worker).catch(() => {});
    timer = setTimeout(beat, 15_000);
  };
  let timer = setTimeout(beat, 1000);
  return async () => {
    clearTimeout(timer);
    const leaving = sent?.then(() => roster.leave(id, { owner: worker.owner }));
    sent = undefined;
    if (leaving)
      await withShutdownTimeout((signal) => unlessAborted(leaving, signal)).catch(() => {});
  };
}
