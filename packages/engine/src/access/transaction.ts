// Runs several operations from an outside caller atomically. Other writers wait meanwhile, so the
// duration and the size of the results are limited.

import { FoldworkError, limits } from "@foldwork/events";
import { atEntry } from "@foldwork/machines";
import type { Access, Source } from "@foldwork/projections";
import { Rows } from "@foldwork/projections";
import type { Work } from "../write/work.ts";

/** One operation of a transaction. */
export type Part = { readonly command: Work<unknown> } | { query(rows: Rows): Promise<unknown> };

/**
 * The maximum duration of a transaction, well within the default time for which another process
 * waits for the write lock.
 */
const maxDurationMs = 2000;

/**
 * Runs the parts in order. `perform` runs a command, and is absent where there are only queries.
 */
export async function runParts(
  parts: readonly Part[],
  source: Source,
  access: Access,
  perform?: (work: Work<unknown>) => Promise<unknown>,
): Promise<unknown[]> {
  const deadline = performance.now() + maxDurationMs;
  const requireTime = (): void => {
    if (performance.now() > deadline) throw overLimit(`take at most ${maxDurationMs} ms`);
  };
  const timed: Source = {
    now: source.now,
    get head() {
      return source.head;
    },
    // A long query asks for its table again at each page, so check the deadline here.
    table(...which) {
      requireTime();
      return source.table(...which);
    },
    stream: (...which) => source.stream(...which),
    changesAt: source.changesAt,
    workers: source.workers?.bind(source),
    itemWords: source.itemWords?.bind(source),
  };
  const run = async (part: Part): Promise<unknown> => {
    requireTime();
    return "query" in part ? part.query(new Rows(timed, access)) : perform?.(part.command);
  };
  const results: unknown[] = [];
  let chars = 0;
  for (const [index, part] of parts.entries()) {
    const result = (await run(part).catch(atEntry(index))) ?? null;
    chars += JSON.stringify(result).length;
    if (chars > limits.pageBytes)
      throw overLimit(`give at most ${limits.pageBytes / 2 ** 20} MiB of results`);
    results.push(result);
  }
  return results;
}

function overLimit(bound: string): FoldworkError {
  return new FoldworkError(
    "limit_exceeded",
    `a transaction over HTTP may ${bound}; nothing was written, so split it`,
  );
}
