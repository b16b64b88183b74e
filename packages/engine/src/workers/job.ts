import {
  type Awaitable,
  FoldworkError,
  hasCode,
  messageOf,
  requireFunction,
} from "@foldwork/events";
import { type Core, type Held, type Queue, requireLease, retryDelayMs } from "@foldwork/machines";
import { type Access, Rows, type Source } from "@foldwork/projections";
import { isPassing } from "../feeds/pages.ts";
import { keepAlive } from "../keep-alive.ts";
import { admit, type Runtime } from "../runtime.ts";
import { sleep } from "../time.ts";
import { coreOf } from "../write/commands.ts";
import type { Frame } from "../write/frame.ts";
import { type Options, readOptions, settleOptions } from "../write/options.ts";
import { type Tx, withTx } from "../write/transaction.ts";
import type { Writer } from "../write/writer.ts";
import { isFinal } from "./worker.ts";

/** What the jobs of one worker share. */
export interface Workplace<Work extends Held> {
  readonly runtime: Runtime;
  readonly writer: Writer;
  readonly access: Access;
  readonly queue: Omit<Queue<never, Work>, "filter" | "hasWork" | "claim">;
  readonly leaseMs: number;
  /** Aborts when the worker is told to stop. */
  readonly stopping: AbortSignal;
  report(error: unknown): void;
}

const storeRetry = { maxAttempts: 1, initialMs: 50, multiplier: 2, maxMs: 5000, jitter: 0.2 };
/** The message of a handler's error is cut here, so that it always fits an event. */
const longestReason = 4096;

/** Waits before a store that failed so many times in a row is tried again. */
export function backOff(failures: number, signal: AbortSignal): Promise<void> {
  return sleep(retryDelayMs(storeRetry, failures, process.pid + failures), signal);
}

/** One piece of work, from its claim until its lease ends. */
export class Job<Work extends Held> {
  readonly work: Work;
  /** The scope of the work, which may be another than the worker's. */
  readonly access: Access;
  readonly stopping: AbortSignal;
  readonly report: (error: unknown) => void;
  readonly #place: Workplace<Work>;
  readonly #lease: AbortController;
  /** For the handler. Unlike `#lease` it does not abort when the job ends well. */
  readonly #handler = new AbortController();
  /** The writes in flight that may end the lease, whose success is then no loss. */
  readonly #settling = new Set<Promise<unknown>>();
  #checkedHead = 0;
  #settled = false;
  #released: Promise<void> | undefined;

  constructor(place: Workplace<Work>, work: Work) {
    const { runtime, queue, leaseMs, report, access } = place;
    this.#place = place;
    this.work = work;
    this.stopping = place.stopping;
    this.report = report;
    this.access = { scope: { realm: work.realm, namespace: work.namespace }, root: access.root };
    const renew = async (): Promise<void> => {
      while (this.#settling.size > 0) await Promise.allSettled(this.#settling);
      if (!this.#lease.signal.aborted) await this.write((core) => queue.renew(core, work, leaseMs));
    };
    this.#lease = keepAlive(runtime.time, { leaseMs, renew, onError: report });
    this.#lease.signal.addEventListener("abort", () => {
      const { reason } = this.#lease.signal;
      if (this.#settled) return;
      if (!hasCode(reason, "closed")) report(reason);
      this.#handler.abort(reason);
    });
  }

  get signal(): AbortSignal {
    return this.#handler.signal;
  }

  /** Calls the handler, and records how it ended. It never rejects. */
  async run(handle: (job: Job<Work>) => unknown): Promise<void> {
    const { queue, report } = this.#place;
    const { work } = this;
    try {
      await handle(this);
      await this.insist((core) => queue.complete(core, work));
    } catch (error) {
      if (this.signal.aborted) return;
      report(error);
      const reason = messageOf(error).slice(0, longestReason).toWellFormed();
      const failure = { token: work.lease.token, reason, final: isFinal(error) };
      await this.insist((core) => queue.fail(core, work, failure)).catch(report);
    } finally {
      this.#end();
    }
  }

  readonly settle = async <T>(
    callback?: (tx: Tx) => Awaitable<T>,
    given?: unknown,
  ): Promise<T | undefined> => {
    const { runtime, queue } = this.#place;
    admit(runtime);
    if (callback !== undefined) requireFunction(callback, "settle");
    const options = readOptions(given, "settle", settleOptions);
    const run = async (frame: Frame): Promise<T | undefined> => {
      const core = coreOf(frame, this.access);
      await this.#requireHeld(frame);
      const result = callback && (await withTx(frame, this.access, options.timeoutMs, callback));
      const lease = await queue.leaseOf(core.rows, this.work);
      if (lease?.token === this.work.lease.token) await queue.complete(core, this.work);
      return result;
    };
    return this.#ending(() => this.#submit(run, callback !== undefined, options));
  };

  /** One of the module's own commands, in the work's scope. */
  write<T>(command: (core: Core) => Promise<T>): Promise<T> {
    return this.#submit((frame) => command(coreOf(frame, this.access)));
  }

  /** Like `write`, but a store that fails is waited for while the lease is held. */
  persist<T>(command: (core: Core) => Promise<T>): Promise<T> {
    return this.#retrying(() => this.write(command));
  }

  /** A command after which the worker has no more to do with this work, unless `ends` says no. */
  handOver<T>(command: (core: Core) => Promise<T>, ends?: (result: T) => boolean): Promise<T> {
    return this.#ending(() => this.write(command), ends);
  }

  /** Aborts the handler if this state of the store shows that the lease is gone. */
  async check(source: Source): Promise<void> {
    if (source.head === this.#checkedHead) return;
    try {
      await this.#requireHeld(source);
      this.#checkedHead = source.head;
    } catch (error) {
      if (!hasCode(error, "lease_lost")) throw error;
      if (this.#settling.size === 0) this.#lease.abort(error);
    }
  }

  /** Aborts the handler, and gives the work back. */
  async abandon(): Promise<void> {
    const { queue, report } = this.#place;
    if (this.#lease.signal.aborted) return this.#released;
    this.#lease.abort(new FoldworkError("closed", "the worker was stopped"));
    this.#released = this.write((core) => queue.release(core, this.work)).then(
      () => {},
      (error: unknown) => (hasCode(error, "lease_lost", "not_found") ? undefined : report(error)),
    );
    return this.#released;
  }

  /** As `handOver`, but waits for a store that fails. Gives nothing once the lease has ended. */
  async insist<T>(
    command: (core: Core) => Promise<T>,
    ends?: (result: T) => boolean,
  ): Promise<T | undefined> {
    const { signal } = this.#lease;
    try {
      return await this.#retrying(() => this.handOver(command, ends));
    } catch (error) {
      if (hasCode(error, "lease_lost")) this.#lease.abort(error);
      else if (!signal.aborted || error !== signal.reason) throw error;
      return undefined;
    }
  }

  async #retrying<T>(write: () => Promise<T>): Promise<T> {
    const { signal } = this.#lease;
    for (let failures = 1; ; failures++) {
      signal.throwIfAborted();
      try {
        return await write();
      } catch (error) {
        if (!isPassing(error) && !hasCode(error, "storage")) throw error;
        this.report(error);
        await backOff(failures, signal);
      }
    }
  }

  async #ending<T>(write: () => Promise<T>, ends?: (result: T) => boolean): Promise<T> {
    const writing = write();
    this.#settling.add(writing);
    try {
      const result = await writing;
      if (ends?.(result) ?? true) this.#end();
      return result;
    } finally {
      this.#settling.delete(writing);
    }
  }

  #end(): void {
    this.#settled = true;
    this.#lease.abort(null);
  }

  async #requireHeld(source: Source): Promise<void> {
    const { queue } = this.#place;
    const lease = await queue.leaseOf(new Rows(source, this.access), this.work);
    requireLease(queue.describe(this.work), lease ?? null, this.work.lease.token);
  }

  async #submit<T>(
    run: (frame: Frame) => Promise<T>,
    foreign = false,
    options: Options = {},
  ): Promise<T> {
    const { runtime, writer, queue } = this.#place;
    runtime.closing.throwIfAborted();
    return writer.submit({
      name: queue.name,
      access: this.access,
      options,
      foreign,
      alone: foreign,
      run,
    });
  }
}
