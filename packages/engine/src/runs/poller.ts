// Polls the executor about the runs that were left to it. Polling takes no lease, and writes only
// when an attempt's state has changed.

import { executingRuns, type RunFilter } from "@foldwork/machines";
import type { ClaimedRun, Run } from "@foldwork/projections";
import { attempts, collect, Rows } from "@foldwork/projections";
import { firstOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { noDependencies, readCurrent } from "../read/reads.ts";
import { untilChanged } from "../read/until-changed.ts";
import type { WorkerContext } from "../workers/assignment.ts";
import { internalWork } from "../write/built-in-work.ts";
import type { CoordinatorContext } from "./coordinator.ts";
import type { RunAccess } from "./executor.ts";
import { AttemptDriver } from "./executor.ts";

/** The number of runs read per page. Their attempts are polled concurrently. */
const runsPerPage = 100;
/** The maximum number of calls in flight. Below it, calls that hang do not block the others. */
const maxPendingCalls = 10_000;

interface PollTarget {
  readonly run: Run;
  readonly dispatchId: string;
}

export class Poller {
  readonly #context: CoordinatorContext;
  readonly #worker: WorkerContext<ClaimedRun>;
  readonly #filter: RunFilter;
  readonly #pendingCalls = new Set<string>();
  /** For each run with more than a page of attempts, by its `seq`: the cursor of its next page. */
  #cursors = new Map<number, string>();

  constructor(context: CoordinatorContext, worker: WorkerContext<ClaimedRun>, filter: RunFilter) {
    this.#context = context;
    this.#worker = worker;
    this.#filter = filter;
  }

  /**
   * Polls until the worker stops. However many runs there are, polling takes at most half the time.
   */
  async run(): Promise<void> {
    const { stopping, report } = this.#worker;
    while (!stopping.aborted) {
      const began = performance.now();
      const idle = await this.#sweep().catch((error: unknown) => stopping.aborted || report(error));
      const tookMs = performance.now() - began;
      if (typeof idle === "function") await idle();
      else await sleep(Math.max(this.#context.pollMs - tookMs, tookMs), stopping);
    }
  }

  /**
   * Polls each run once. If there are no runs, returns a function that waits until there may be
   * one.
   */
  async #sweep(): Promise<(() => Promise<void>) | undefined> {
    const { runtime, access, stopping } = this.#worker;
    const { pollMs } = this.#context;
    const seen = noDependencies();
    // A run that this sweep does not find is no longer executing, so its cursor is dropped.
    const lastCursors = this.#cursors;
    this.#cursors = new Map();
    for (let after: string | undefined; !stopping.aborted; ) {
      const from: string | undefined = after;
      const page = await readCurrent(
        runtime,
        (source) => this.#page(new Rows(source, access), from, lastCursors),
        seen,
      );
      if (page.last === undefined && after === undefined) {
        const untilLeft = (): Promise<void> =>
          untilChanged(runtime, access, seen, page.head, stopping);
        return () =>
          untilLeft()
            .catch(() => {})
            .then(() => sleep(pollMs, stopping));
      }
      if (page.last === undefined) break;
      after = page.last;
      const answers = Promise.all(page.targets.map((target) => this.#ask(target)));
      await firstOf(
        stopping,
        () => answers,
        (race) => sleep(pollMs, race),
      );
    }
    return undefined;
  }

  async #page(
    rows: Rows,
    after: string | undefined,
    lastCursors: ReadonlyMap<number, string>,
  ): Promise<{ targets: PollTarget[]; last: string | undefined; head: number }> {
    const { pageSize } = this.#context;
    const hits = await collect(
      executingRuns(rows, this.#filter, { after, expected: runsPerPage, faults: [] }),
      runsPerPage,
    );
    const targets: PollTarget[] = [];
    for (const { row: run } of hits) {
      const range = {
        index: "open",
        equals: [run.id, false],
        gt: lastCursors.get(run.seq),
        expected: pageSize + 1,
        faults: [],
      };
      const ids = (await collect(rows.within(run).scan(attempts, range), pageSize + 1)).map(
        ({ key }) => key,
      );
      const cursor = ids.length > pageSize ? ids[pageSize - 1] : undefined;
      if (cursor) this.#cursors.set(run.seq, cursor);

      for (const dispatchId of ids.slice(0, pageSize)) targets.push({ run, dispatchId });
    }
    return { targets, last: hits.at(-1)?.position, head: rows.source.head };
  }

  async #ask({ run, dispatchId }: PollTarget): Promise<void> {
    if (this.#pendingCalls.has(dispatchId) || this.#pendingCalls.size >= maxPendingCalls) return;
    const { runtime, writer, stopping, report } = this.#worker;
    const { executor, pollFailures, leaseMs } = this.#context;
    const access = {
      ...this.#worker.access,
      scope: { realm: run.realm, namespace: run.namespace },
    };
    const runAccess: RunAccess = {
      report,
      pollFailures,
      patience: { ms: leaseMs, signal: stopping },
      outages: runtime.outages,
      query: (read) => readCurrent(runtime, (source) => read(new Rows(source, access))),
      async write(command) {
        stopping.throwIfAborted();
        return writer.submit(internalWork("runs", access, command));
      },
    };
    this.#pendingCalls.add(dispatchId);
    try {
      await new AttemptDriver(executor, runAccess, run.graphRevision).follow(dispatchId);
    } catch (error) {
      if (!stopping.aborted) report(error);
    } finally {
      this.#pendingCalls.delete(dispatchId);
    }
  }
}
