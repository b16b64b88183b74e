// Waits until an earlier read may give another answer.

import type { Access } from "@foldwork/projections";
import { firstOf } from "../async/signals.ts";
import type { Runtime } from "../runtime.ts";
import { isHistoryLost } from "../store/lineage.ts";
import { feedPages } from "./feed-pages.ts";
import type { Dependencies } from "./reads.ts";

/** Resolves when an answer that was worked out at `head` may have changed, by a write or by time. */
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
    ...due.map((ms) => (race: AbortSignal) => runtime.time.until(ms, race)),
  );
}

async function untilTouched(
  runtime: Runtime,
  access: Access,
  { projections, streams, wide, history }: Dependencies,
  after: number,
  signal: AbortSignal,
): Promise<void> {
  const types = new Set([...projections].flatMap((projection) => [...projection.reducers.keys()]));
  const reach = wide ? { allNamespaces: true, allRealms: access.root } : {};
  const subscription = { ...reach, after, head: after, history, follow: true, signal };
  try {
    for await (const { events, forgot } of feedPages(runtime, access, subscription)) {
      if (forgot || events.some(({ type, stream }) => types.has(type) || streams.has(stream)))
        return;
    }
  } catch (error) {
    // A log that went backwards may have changed any answer.
    if (!isHistoryLost(error)) throw error;
  }
}
