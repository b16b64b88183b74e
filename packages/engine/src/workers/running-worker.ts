// The worker loop on an engine. Each module supplies its own queue.

import { FoldworkError, hasCode, validateNow } from "@foldwork/events";
import type { CommandContext, Held, Queue } from "@foldwork/machines";
import { isolated } from "@foldwork/machines";
import type { RowFault, Rows } from "@foldwork/projections";
import { z } from "zod";
import { Guard } from "../async/guard.ts";
import { untilStopped } from "../async/handlers.ts";
import { leaseCheckMs } from "../async/keep-alive.ts";
import { firstOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { readCurrent } from "../read/reads.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { submitWithRetry } from "../write/submit-with-retry.ts";
import { pollForWork } from "../write/waiting-claim.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { Assignment, type WorkerContext } from "./assignment.ts";
import { presenceOf } from "./heartbeat.ts";
import { asMessage } from "./origin.ts";
import { graceMs, type Worker, type WorkerSettings } from "./worker.ts";
import { WorkerLoop } from "./worker-loop.ts";

/**
 * The interval of the fallback poll. Commits and due times wake a worker; the poll catches changes
 * that neither signals, such as a repaired row.
 */
const fallbackPollMs = 5000;
/**
 * The maximum time that a worker waits after an outage for lease holders to renew. Holders retry at
 * least once a second.
 */
const maxYieldMs = 1500;
const upkeepDelayMs = 250;
const maxRememberedFaults = 10_000;

const stopOptions = z.strictObject({ graceMs: graceMs.optional() }).default({});

interface Claimed<Work> {
  readonly works: readonly Work[];
  /** True if the claim wrote events or was deferred, so the worker should look again at once. */
  readonly wrote: boolean;
  readonly yielded?: boolean;
}

/** Decides when a worker may claim, for work that must take turns with other workers' work. */
export interface ClaimGate {
  /** Resolves when the worker may claim, or the signal aborts. */
  enter(signal: AbortSignal): Promise<void>;
  /**
   * Called after a claim, with a promise for the end of each piece of work that it started. Returns
   * whether the worker should claim again at once.
   */
  leave(started: readonly Promise<unknown>[]): boolean;
  /** Called when the worker has found nothing to claim, or has stopped claiming. */
  rest(): void;
  close(): void;
}

export class RunningWorker<Filter, Work extends Held>
  extends WorkerLoop<Assignment<Work>>
  implements Worker
{
  readonly #context: WorkerContext<Work>;
  readonly #queue: Queue<Filter, Work>;
  readonly #settings: Filter & WorkerSettings;
  readonly #handle: (assignment: Assignment<Work>) => unknown;
  readonly #gate: ClaimGate | undefined;
  readonly #leave: () => Promise<void>;
  readonly #reported = new Set<string>();
  /** When the pending look or claim began, by `performance.now`. */
  #pendingSince: number | undefined;
  #yielded = false;

  constructor(
    host: Host,
    queue: Queue<Filter, Work>,
    settings: Filter & WorkerSettings,
    handle: (assignment: Assignment<Work>) => unknown,
    gate?: ClaimGate,
  ) {
    super(settings, host.runtime.report, queue.name);
    const { time, services, tail } = host.runtime;
    const { leaseMs, graceMs, timeoutMs } = settings;
    const stopping = this.claiming.signal;
    this.#context = {
      ...host,
      worker: this,
      queue,
      time,
      leaseMs,
      graceMs,
      timeoutMs,
      stopping,
      report: this.report,
      handOver: () => this.handOver(),
    };
    this.#queue = queue;
    this.#settings = settings;
    this.#handle = handle;
    this.#gate = gate;
    stopping.addEventListener("abort", () => gate?.rest());
    this.life.signal.addEventListener("abort", () => gate?.close());
    this.#leave = host.heartbeat.join(presenceOf(host, { ...settings, kind: queue.name }));
    services.add(this);
    this.life.signal.addEventListener("abort", () => services.delete(this));
    tail.follow(stopping);
    this.begin(leaseCheckMs);
  }

  /**
   * Runs a module's background task beside the loop. The task must end when the worker is told to
   * stop.
   */
  alongside(task: (context: WorkerContext<Work>) => Promise<void>): this {
    task(this.#context).catch(this.report);
    return this;
  }

  override async stop(options?: { graceMs?: number }): Promise<void> {
    Guard.requireOutside(this.#context.runtime);
    const stopped = super.stop(validateNow(stopOptions, options, "stop"));
    return untilStopped(this, stopped.then(this.#leave));
  }

  protected async step(hasBacklog: boolean): Promise<boolean> {
    this.#pendingSince ??= performance.now();
    if (hasBacklog) return (await this.#claim()).filled;

    const { signal } = this.claiming;
    const faults: RowFault[] = [];
    const rest = this.beginIdleCheck();
    const ask = (rows: Rows): Promise<boolean> => this.#queue.hasWork(rows, this.#settings, faults);
    const { hasWork, changesAt, changed } = await pollForWork(this.#context, ask);
    this.#reportFaults(faults);
    if (hasWork && !signal.aborted) {
      const { filled, wrote } = await this.#claim();
      if (wrote) return filled;
    }
    this.#pendingSince = undefined;
    this.#gate?.rest();
    const freed = rest(changesAt);
    await firstOf(
      signal,
      changed,
      (race) => sleep(hasWork ? leaseCheckMs : fallbackPollMs, race),
      ...(freed ? [() => freed] : []),
    );
    return false;
  }

  protected override async whileFull(freed: Promise<void>): Promise<void> {
    const { upkeep, name } = this.#queue;
    if (!upkeep) return freed;
    const { writer, access, stopping } = this.#context;
    const until = (other: (race: AbortSignal) => Promise<void>): Promise<void> =>
      firstOf(stopping, () => freed, other);
    // Most handlers end sooner than this, and the next claim then does the upkeep.
    await until((race) => sleep(upkeepDelayMs, race));
    if (this.free > 0 || this.isHandingOver || stopping.aborted) return;
    const faults: RowFault[] = [];
    const { hasWork, changed } = await pollForWork(this.#context, (rows) =>
      upkeep.isDue(rows, this.#settings, faults),
    );
    if (!hasWork) return until(changed);
    const run = (writeScope: WriteScope): Promise<unknown> =>
      upkeep.run(commandContextOf(writeScope, access, faults), this.#settings);
    const work = { name, access, options: { actor: this.#settings.owner }, run };
    await submitWithRetry(writer, work, { until: this.claiming, report: this.report });
    this.#reportFaults(faults);
  }

  /**
   * Aborts the assignments whose leases are gone. They were listed before the snapshot is taken, so
   * the snapshot includes each one's claim.
   */
  protected async check(assignments: readonly Assignment<Work>[]): Promise<void> {
    const { issued, connection } = this.#context.runtime;
    await issued.refresh(connection);
    const skipCorrupt = (error: unknown): void => {
      if (!hasCode(error, "corrupt")) throw error;
      this.#reportOnce(error);
    };
    return readCurrent(this.#context.runtime, async (source) => {
      // Run the checks concurrently, so that a remote store needs only one round trip.
      const checks = assignments.map((assignment) => assignment.check(source).catch(skipCorrupt));
      await Promise.allSettled(checks);
      await Promise.all(checks);
    });
  }

  async #claim(): Promise<{ filled: boolean; wrote: boolean }> {
    const gate = this.#gate;
    if (!gate) return this.#claimNow([]);
    const started: Promise<unknown>[] = [];
    const askedMs = performance.now() - (this.#pendingSince ?? 0);
    await gate.enter(this.claiming.signal);
    this.#pendingSince = performance.now() - askedMs;
    try {
      const claimed = await this.#claimNow(started);
      return gate.leave(started) ? { filled: true, wrote: true } : claimed;
    } catch (error) {
      gate.leave(started);
      throw error;
    }
  }

  /** Claims work and starts it. Adds a promise for the end of each piece of work to `started`. */
  async #claimNow(started: Promise<unknown>[]): Promise<{ filled: boolean; wrote: boolean }> {
    const { writer, access, report, leaseMs } = this.#context;
    const { signal } = this.claiming;
    const yieldMs = Math.min(leaseMs / 4, maxYieldMs);
    const faults: RowFault[] = [];
    let free = 1;
    const run = async (writeScope: WriteScope): Promise<Claimed<Work>> => {
      // Whatever delayed this claim has delayed renewals too. Let them go first, or this claim
      // would expire their leases.
      const waitedMs = performance.now() - (this.#pendingSince ?? 0);
      if (!this.#yielded && waitedMs > Math.max(leaseMs / 4, leaseCheckMs))
        return { works: [], wrote: true, yielded: true };
      const { head } = writeScope;
      // Slots that are freed in this commit are refilled in the same commit.
      free = this.free;
      for (const one of this.held.keys()) if (one.hasEndedBy(writeScope.batch)) free++;
      for (const one of this.#possiblyExpired(writeScope.now)) await one.renewIfExpired(writeScope);
      const ctx = commandContextOf(writeScope, access, faults);
      const works =
        free > 0 && !signal.aborted ? await this.#queue.claim(ctx, this.#settings, free) : [];
      return { works, wrote: writeScope.head > head };
    };
    const refresh = async (
      writeScope: WriteScope,
      { works }: Claimed<Work>,
    ): Promise<Claimed<Work>> => ({
      works: await this.#stillHeld(commandContextOf(writeScope, access, faults), works),
      wrote: true,
    });
    const work = {
      name: this.#queue.name,
      access,
      options: { actor: this.#settings.owner },
      batching: "last" as const,
      run,
    };
    // A claim whose response was lost may hold leases, so retry well before they expire.
    const retryOptions = {
      until: this.claiming,
      report,
      refresh,
      maxMs: Math.min(fallbackPollMs, leaseMs / 10),
    };
    const { works, wrote, yielded = false } = await submitWithRetry(writer, work, retryOptions);
    this.#yielded = yielded;
    this.#pendingSince = undefined;
    if (yielded) await sleep(yieldMs, signal);
    this.#reportFaults(faults);
    for (const work of works)
      started.push(this.start(new Assignment(this.#context, work), this.#traced));
    return { filled: works.length >= free, wrote };
  }

  /**
   * Returns the assignments, across all of this engine's workers, whose leases may have expired.
   */
  #possiblyExpired(now: string): Assignment<Held>[] {
    const expired: Assignment<Held>[] = [];
    for (const service of this.#context.runtime.services) {
      if (!(service instanceof RunningWorker)) continue;
      for (const one of service.held.keys()) if (one.mayHaveExpired(now)) expired.push(one);
    }
    return expired;
  }

  readonly #traced = (assignment: Assignment<Work>): unknown => {
    const { tracing, connection } = this.#context.runtime;
    if (!tracing) return this.#handle(assignment);
    return asMessage(connection, this.#queue.name, assignment.work).then(
      (message) => tracing.process(message, () => this.#handle(assignment)),
      (error: unknown) => {
        this.report(error);
        return this.#handle(assignment);
      },
    );
  };

  /** For a claim whose response was lost: renews and returns the work that still has its lease. */
  async #stillHeld(ctx: CommandContext, works: readonly Work[]): Promise<Work[]> {
    const held: Work[] = [];
    for (const work of works) {
      await isolated(ctx, work, async (scoped) => {
        const lease = await this.#queue.leaseOf(scoped.rows, work);
        if (lease?.token !== work.lease.token) return;
        await this.#queue.renew(scoped, work, this.#settings.leaseMs);
        held.push(work);
      });
    }
    return held;
  }

  #reportFaults(faults: readonly RowFault[]): void {
    for (const { key, message, code = "corrupt" } of faults) {
      this.#reportOnce(new FoldworkError(code, message, { key }));
    }
  }

  #reportOnce(error: FoldworkError): void {
    // Ignore the event's `seq` in the message, since a refused event gets a new one at each try.
    const fault = error.message.replace(/ on event \d+/, "");
    if (this.#reported.has(fault)) return;
    if (this.#reported.size === maxRememberedFaults) this.#reported.clear();
    this.#reported.add(fault);
    this.#context.report(error);
  }
}
