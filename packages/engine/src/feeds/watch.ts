import { isDeepStrictEqual } from "node:util";
import type { Awaitable } from "@foldwork/events";
import { hasCode } from "@foldwork/events";
import type { View } from "@foldwork/machines";
import type { Source } from "@foldwork/projections";
import { type Access, Rows } from "@foldwork/projections";
import type { Observable } from "rxjs";
import { defaultTimeoutMs, Guard } from "../async/guard.ts";
import { untilReachable } from "../async/outages.ts";
import { sleep } from "../async/time.ts";
import { type Dependencies, noDependencies, readCurrent } from "../read/reads.ts";
import { untilChanged } from "../read/until-changed.ts";
import type { Runtime } from "../runtime.ts";
import { viewOf } from "../write/invoke.ts";
import { observe } from "./feed.ts";

export function watch<T>(
  runtime: Runtime,
  access: Access,
  query: (view: View) => Awaitable<T>,
): Observable<T> {
  return observe(runtime, async (next, signal) => {
    runtime.tail.follow(signal);
    let last: { value: T } | undefined;
    while (!signal.aborted) {
      const began = performance.now();
      const { value, head, seen } = await untilReachable(
        () => answer(runtime, access, query),
        signal,
      );
      const tookMs = performance.now() - began;
      if (!last || !isDeepStrictEqual(last.value, value)) next(value);
      last = { value };
      await untilChanged(runtime, access, seen, head, signal);
      // Pause for as long as the query took, up to a second, so that a fast query runs at most half
      // the time. Changes that arrive during the pause share one rerun.
      await sleep(Math.min(tookMs, 1000), signal);
    }
  });
}

/**
 * If one read takes this long and the query then times out, the store is to blame, and the query is
 * retried with twice the timeout.
 */
const stallMs = 1000;

async function answer<T>(
  runtime: Runtime,
  access: Access,
  query: (view: View) => Awaitable<T>,
  timeoutMs: number = defaultTimeoutMs,
): Promise<{ value: T; head: number; seen: Dependencies }> {
  const seen = noDependencies();
  const names = {
    what: "the watched query",
    handle: "its view",
    remedy: "await only its view in it",
  };
  let stalled = false;
  const timed = async <Result>(read: () => Promise<Result>): Promise<Result> => {
    const began = performance.now();
    const timer = setTimeout(() => {
      stalled = true;
    }, stallMs);
    return read().finally(() => {
      clearTimeout(timer);
      stalled ||= performance.now() - began > stallMs;
    });
  };
  const ask = async (source: Source): Promise<{ value: T; head: number; seen: Dependencies }> => {
    const rows = new Rows(source, access);
    const value = await Guard.run({ ...names, engine: runtime, timeoutMs }, (guard) =>
      query(viewOf((read) => guard.inTurn(() => timed(() => read(rows))))),
    );
    return { value, head: source.head, seen };
  };
  try {
    return await readCurrent(runtime, ask, seen);
  } catch (error) {
    if (!stalled || !hasCode(error, "aborted") || error.details.timeoutMs !== timeoutMs)
      throw error;
    return answer(runtime, access, query, 2 * timeoutMs);
  }
}
