// The server's half of `client.watch`. A read names the topics that its results depend on, and one
// feed tells a client when any of its topics may have changed. The server keeps nothing of a watch,
// so the read and the feed may go to different processes.

import { hasCode } from "@foldwork/events";
import { type Access, definitionOf, itemWords, type Source } from "@foldwork/projections";
import { untilReachable } from "../async/outages.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { feedPages } from "../read/feed-pages.ts";
import { noDependencies, readCurrent } from "../read/reads.ts";
import type { Runtime } from "../runtime.ts";
import { isHistoryLost } from "../store/lineage.ts";

/** The results of a watch's queries on one snapshot. */
export interface WatchedRead {
  readonly seq: number;
  readonly outcomes: readonly unknown[];
  /** A projection's name, or `*` for every event. With `+` before it, in every scope that the caller sees. */
  readonly topics: readonly string[];
  /** When a result may change without any write. */
  readonly changesInMs?: number;
}

/** The topics that may have changed up to `seq`. Without `topics`, all may have. */
export interface Change {
  readonly seq: number;
  readonly topics?: readonly string[];
}

/** The changes within this time share one message. */
const pauseMs = 20;

export function parseTopic(topic: string): { name: string; isWide: boolean } {
  return { name: topic.replace(/^\+/, ""), isWide: topic.startsWith("+") };
}

/** A query's refusal is its outcome, since the watch's function may catch it. A fault of the store is thrown. */
export function outcomeOf(reading: Promise<unknown>): Promise<object> {
  return reading.then(
    (result) => ({ result }),
    (error: unknown) => {
      if (!hasCode(error, "not_found", "invalid_input", "conflict")) throw error;
      const { code, message, details } = error;
      return { error: { code, message, details } };
    },
  );
}

export function readWatched(
  runtime: Runtime,
  read: (source: Source) => Promise<unknown[]>,
): Promise<WatchedRead> {
  const seen = noDependencies();
  const answer = async (source: Source): Promise<WatchedRead> => {
    const outcomes = await read(source);
    const { projections, streams, wide, changesAt } = seen;
    const names = new Set([...projections].map(({ name }) => name));
    if (streams.size > 0) names.add("*");
    return {
      seq: source.head,
      outcomes,
      topics: [...names].map((name) => (wide ? `+${name}` : name)),
      changesInMs:
        changesAt === undefined ? undefined : Date.parse(changesAt) - Date.parse(source.now),
    };
  };
  return readCurrent(runtime, answer, seen);
}

/** Yields the head at once, and then each change. */
export async function* changesOf(
  runtime: Runtime,
  access: Access,
  topics: readonly string[],
  signal: AbortSignal,
): AsyncGenerator<Change, void> {
  const definitions = [...runtime.projectionRegistry.all, definitionOf(itemWords)];
  const followed = topics.map((topic) => {
    const { name, isWide } = parseTopic(topic);
    const own = definitions.filter((one) => one.name === name);
    return {
      topic,
      isWide,
      types:
        name === "*" ? undefined : new Set(own.flatMap(({ layout }) => [...layout.events.keys()])),
    };
  });
  const filter = {
    ...(followed.some(({ isWide }) => isWide) && { allNamespaces: true, allRealms: access.root }),
    types: followed.every(({ types }) => types)
      ? followed.flatMap(({ types = [] }) => [...types])
      : undefined,
  };
  const { realm, namespace } = access.scope;
  const { onReplaced } = runtime.codeChanges;
  while (!signal.aborted && !runtime.closing.aborted) {
    const life = childOf(signal);
    const reset = (): void => life.abort(null);
    onReplaced.add(reset);
    try {
      const head = await untilReachable(() => runtime.connection.head(), signal);
      yield { seq: head };
      const subscription = { ...filter, after: head, head, follow: true, signal: life.signal };
      for await (const { events, through: seq, forgot } of feedPages(
        runtime,
        access,
        subscription,
      )) {
        const touched = followed.filter(
          ({ isWide, types }) =>
            forgot ||
            events.some(
              (event) =>
                (types?.has(event.type) ?? true) &&
                (isWide || (event.realm === realm && event.namespace === namespace)),
            ),
        );
        if (touched.length === 0) continue;
        yield { seq, topics: touched.map(({ topic }) => topic) };
        await sleep(pauseMs, signal);
      }
    } catch (error) {
      if (!isHistoryLost(error)) throw error;
    } finally {
      onReplaced.delete(reset);
      reset();
    }
  }
}
