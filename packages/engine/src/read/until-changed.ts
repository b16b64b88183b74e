// Waits until an earlier read may return a different result.

import type { Access } from "@foldwork/projections";
import { firstOf } from "../async/signals.ts";
import type { Runtime } from "../runtime.ts";
import { isHistoryLost } from "../store/lineage.ts";
import { feedPages } from "./feed-pages.ts";
import type { Dependencies } from "./reads.ts";

/**
 * Resolves when a result that was computed at `head` may have changed, through a write or the
 * passage of time.
 */
export function untilChanged(
  runtime: Runtime,
  access: Access,
  seen: Dependencies,
  head: number,
  signal: AbortSignal,
): Promise<void> {
  const due = seen.changesAt === undefined ? [] : [Date.parse(seen.changesAt)];
  return firstOf(
    signal,
    (race) => untilTouched(runtime, access, seen, head, race),
    (race) => untilReplaced(runtime, race),
    ...due.map((ms) => (race: AbortSignal) => runtime.time.until(ms, race)),
  );
}

function untilReplaced(
  { codeChanges: { onReplaced } }: Runtime,
  signal: AbortSignal,
): Promise<void> {
  return new Promise((resolve) => {
    onReplaced.add(resolve);
    signal.addEventListener("abort", () => onReplaced.delete(resolve));
  });
}

async function untilTouched(
  runtime: Runtime,
  access: Access,
  { projections, streams, wide, history }: Dependencies,
  after: number,
  signal: AbortSignal,
): Promise<void> {
  const types = new Set(
    [...projections].flatMap((projection) => [...projection.layout.events.keys()]),
  );
  const reach = wide ? { allNamespaces: true, allRealms: access.root } : {};
  const subscription = {
    ...reach,
    types: streams.size === 0 ? [...types] : undefined,
    after,
    head: after,
    history,
    follow: true,
    signal,
  };
  try {
    for await (const { events, forgot } of feedPages(runtime, access, subscription)) {
      if (forgot || events.some(({ type, stream }) => types.has(type) || streams.has(stream)))
        return;
    }
  } catch (error) {
    // If the log has lost events, any result may have changed, so resolve.
    if (!isHistoryLost(error)) throw error;
  }
}
