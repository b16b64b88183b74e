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
import type { Coordination } from "./coordinator.ts";
import type { RunAccess } from "./executor.ts";
import { AttemptDriver } from "./executor.ts";

/** The number of runs read per page. Their attempts are polled concurrently. */
const runsAtOnce = 100;
/** The maximum number of calls in flight. Below it, calls that hang do not block the others. */
const mostCalls = 10_000;

interface Question {
  readonly run: Run;
  readonly dispatchId: string;
}

export class Poller {
  readonly #setting: Coordination;
  readonly #place: WorkerContext<ClaimedRun>;
  readonly #filter: RunFilter;
  readonly #asking = new Set<string>();
  /** For each run with more than a page of attempts, by its `seq`: the cursor of its next page. */
  #cursors = new Map<number, string>();

  constructor(setting: Coordination, place: WorkerContext<ClaimedRun>, filter: RunFilter) {
    this.#setting = setting;
    this.#place = place;
    this.#filter = filter;
  }

  /**
   * Polls until the worker stops. However many runs there are, polling takes at most half the time.
   */
  async run(): Promise<void> {
    const { stopping, report } = this.#place;
    while (!stopping.aborted) {
      const began = performance.now();
      const idle = await this.#sweep().catch((error: unknown) => stopping.aborted || report(error));
      const tookMs = performance.now() - began;
      if (typeof idle === "function") await idle();
      else await sleep(Math.max(this.#setting.pollMs - tookMs, tookMs), stopping);
    }
  }

  /**
   * Polls each run once. If there are no runs, returns a function that waits until there may be
   * one.
   */
  async #sweep(): Promise<(() => Promise<void>) | undefined> {
    const { runtime, access, stopping } = this.#place;
    const { pollMs } = this.#setting;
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
      const answers = Promise.all(page.questions.map((question) => this.#ask(question)));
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
  ): Promise<{ questions: Question[]; last: string | undefined; head: number }> {
    const { pageSize } = this.#setting;
    const hits = await collect(
      executingRuns(rows, this.#filter, { after, expected: runsAtOnce, faults: [] }),
      runsAtOnce,
    );
    const questions: Question[] = [];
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

      for (const dispatchId of ids.slice(0, pageSize)) questions.push({ run, dispatchId });
    }
    return { questions, last: hits.at(-1)?.position, head: rows.source.head };
  }

  async #ask({ run, dispatchId }: Question): Promise<void> {
    if (this.#asking.has(dispatchId) || this.#asking.size >= mostCalls) return;
    const { runtime, writer, stopping, report } = this.#place;
    const { executor, pollFailures } = this.#setting;
    const access = { ...this.#place.access, scope: { realm: run.realm, namespace: run.namespace } };
    const hold: RunAccess = {
      report,
      pollFailures,
      outages: runtime.outages,
      query: (read) => readCurrent(runtime, (source) => read(new Rows(source, access))),
      async write(command) {
        stopping.throwIfAborted();
        return writer.submit(internalWork("runs", access, command));
      },
    };
    this.#asking.add(dispatchId);
    try {
      await new AttemptDriver(executor, hold, run.graphRevision).follow(dispatchId);
    } catch (error) {
      if (!stopping.aborted) report(error);
    } finally {
      this.#asking.delete(dispatchId);
    }
  }
}
