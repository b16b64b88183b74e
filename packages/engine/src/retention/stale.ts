// Rebuilds the tables that a redaction, a compaction or an erasure has left out of date.

import { hasCode } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { runLong } from "../admin/long.ts";
import { refoldWhile } from "../admin/rebuild.ts";
import { isStoreFailure } from "../async/outages.ts";
import { forgottenIn, readForgotten } from "../log/forgotten.ts";
import { liveEntry } from "../projections/registry.ts";
import type { Runtime } from "../runtime.ts";
import type { State } from "../store/port.ts";

const pollMs = 1000;

/** Rebuilds the stale tables of these projections, and returns whether there were any. */
export function refoldStale(
  runtime: Runtime,
  definitions: readonly Definition[],
  signal: AbortSignal,
): Promise<boolean> {
  const staleIn = (state: State): Definition[] =>
    definitions.filter((one) =>
      forgottenIn(state).stale.includes(liveEntry(state.catalog, one)?.id ?? 0),
    );
  return refoldWhile(runtime, staleIn, signal);
}

/**
 * Polls for compactions, and rebuilds the stale projections that have `followsCompaction`, since
 * the process that compacted may lack their code. The timer does not keep the process alive.
 */
export function followCompactions(runtime: Runtime): void {
  const followers = runtime.projectionRegistry.all.filter(
    ({ options }) => options.followsCompaction,
  );
  if (followers.length === 0) return;
  let [seen, done] = [0, 0];
  const poll = async (): Promise<void> => {
    const { seq, stale } = await readForgotten(runtime.connection);
    const isOver = seq === seen;
    seen = seq;
    if (!isOver || seq === done || stale.length === 0) return;
    await runLong(runtime, undefined, (signal) => refoldStale(runtime, followers, signal)).catch(
      (error: unknown) => {
        if (isStoreFailure(error)) throw error;
        if (!hasCode(error, "closed"))
          runtime.report(error, {
            kind: "projection",
            name: followers.map(({ name }) => name).join(", "),
          });
      },
    );
    done = seq;
  };
  // A store failure is retried at the next poll. After any other error, `status` keeps showing the
  // projection as stale.
  const next = (): void => {
    if (!runtime.closing.aborted)
      setTimeout(
        () =>
          poll()
            .catch(() => {})
            .then(next),
        pollMs * (1 + Math.random()),
      ).unref();
  };
  next();
}
