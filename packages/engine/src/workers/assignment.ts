import type { Awaitable, Json } from "@foldwork/events";
import { hasCode, requireFunction, timeAfter } from "@foldwork/events";
import type { CommandContext, Held, Queue } from "@foldwork/machines";
import { hasExpired, isolated, requireLease } from "@foldwork/machines";
import type { Access, RowName, Source } from "@foldwork/projections";
import { Rows } from "@foldwork/projections";
import type { Origin } from "../async/handlers.ts";
import { asHandler } from "../async/handlers.ts";
import type { Abortable } from "../async/signals.ts";
import type { Runtime } from "../runtime.ts";
import { admit } from "../runtime.ts";
import type { Batch } from "../write/batch.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import type { Options } from "../write/options.ts";
import { readOptions, settleOptions } from "../write/options.ts";
import { submitWithRetry } from "../write/submit-with-retry.ts";
import type { Tx } from "../write/transaction.ts";
import { withTx } from "../write/transaction.ts";
import type { Work as Submission } from "../write/work.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { ExecutionContext, LeaseEnding } from "./leased-execution.ts";
import { LeasedExecution } from "./leased-execution.ts";
import type { HandlerContext, Worker } from "./worker.ts";

/** The state and services that the assignments of one worker share. */
export interface WorkerContext<Work extends Held> extends ExecutionContext, Host {
  readonly worker: Worker;
  readonly queue: Omit<Queue<never, Work>, "filter" | "hasWork" | "claim">;
  /** Aborts when the worker is told to stop. */
  readonly stopping: AbortSignal;
  /** Called when a handler has ended and its final write has been submitted. */
  handOver(): void;
}

type Command<T> = (ctx: CommandContext) => Promise<T>;

/** A piece of work that is leased to a worker in the engine's own process. */
export class Assignment<Work extends Held> extends LeasedExecution<Work> {
  /** Access in the scope of the work, which may differ from the worker's scope. */
  readonly access: Access;
  readonly runtime: Runtime;
  readonly stopping: AbortSignal;
  readonly #context: WorkerContext<Work>;
  readonly #origin: Origin;
  #checkedHead = 0;
  /** When the lease expires, according to this worker's last renewal. */
  #expiresAt: string | null;
  /** If set, converts a thrown value to the JSON that is recorded with the failure. */
  errorOf: ((thrown: unknown) => Json) | undefined;
  /** The batch that holds this assignment's final write. */
  #endedIn: Batch | undefined;

  constructor(context: WorkerContext<Work>, work: Work) {
    super(context, work);
    this.#context = context;
    this.#expiresAt = work.lease.expiresAt;
    const { token: cause, owner: actor } = work.lease;
    this.#origin = { storeId: context.runtime.connection.id, cause, actor };
    this.runtime = context.runtime;
    this.stopping = context.stopping;
    this.access = {
      scope: { realm: work.realm, namespace: work.namespace },
      root: context.access.root,
    };
  }

  /** Calls a user's handler with its context, and aborts the handler at its timeout. */
  call<More extends object, Result = unknown>(
    handle: (context: HandlerContext & More) => Awaitable<Result>,
    more: More,
    { timeoutMs, isJob = false }: { timeoutMs?: number; isJob?: boolean } = {},
  ): Promise<Result> {
    this.throwIfAborted();
    const { runtime, worker } = this.#context;
    const assignment = this;
    const context = {
      settle: this.#settle as HandlerContext["settle"],
      ...more,
      get signal() {
        return assignment.signal;
      },
    };
    return this.timed(
      asHandler([runtime, worker], () => handle(context), isJob, this.#origin),
      timeoutMs,
      runtime.closing,
    );
  }

  /**
   * Runs one of the module's commands in the work's scope, and retries while the store fails. If
   * `ends` returns true for the result, the lease has ended and the worker is done with this work.
   */
  write<T>(command: Command<T>, ends?: (result: T) => boolean): Promise<T> {
    const writing = this.untimed(
      this.#persist((writeScope) => command(commandContextOf(writeScope, this.access))),
    );
    return ends ? this.ending(writing, ends) : writing;
  }

  /**
   * Runs a command that ends the lease, unless `ends` returns false for its result. Returns
   * `undefined` if the lease is already gone.
   */
  finish<T>(command: Command<T>, ends?: (result: T) => boolean): Promise<T | undefined> {
    return this.unlessLost(() => this.write(this.#keepingSlot(command)), ends);
  }

  /** Runs a command that needs no lease, for use after the lease has ended. */
  writeAfterwards<T>(command: Command<T>, signal = this.runtime.closing): Promise<T> {
    return this.#persist((writeScope) => command(commandContextOf(writeScope, this.access)), {
      until: { signal },
    });
  }

  /**
   * Renews a lease that expired while this process was stalled, before a claim by the same engine
   * can record the expiry.
   */
  async renewIfExpired(writeScope: WriteScope): Promise<void> {
    const { queue, leaseMs } = this.#context;
    const { work } = this;
    await isolated(commandContextOf(writeScope, this.access), work, async (ctx) => {
      const lease = await queue.leaseOf(ctx.rows, work);
      if (lease?.token === work.lease.token && hasExpired(lease, ctx.now))
        await queue.renew(ctx, work, leaseMs);
    });
  }

  mayHaveExpired(now: string): boolean {
    return hasExpired({ expiresAt: this.#expiresAt }, now) && !this.lease.hasEnded;
  }

  /** Runs a command that completes the work. Returns `undefined` if the lease is already gone. */
  complete(command: Command<unknown>): Promise<unknown> {
    return this.unlessLost(() => this.#completing(command));
  }

  /** Runs a command that can call user code in a transaction. The lease does not end. */
  transact<T>(
    command: (
      ctx: CommandContext,
      withUsersTx: (code: (tx: Tx) => unknown) => Promise<unknown>,
    ) => Promise<T>,
    timeoutMs: number | undefined,
  ): Promise<T> {
    const run = (writeScope: WriteScope): Promise<T> =>
      command(commandContextOf(writeScope, this.access), (code) =>
        withTx(writeScope, this.access, timeoutMs, code),
      );
    return this.untimed(this.#persist(run, { runsUserCode: true }));
  }

  /** Throws `lease_lost` if the lease is gone. It waits for a store that cannot be reached. */
  confirmLease(): Promise<void> {
    return this.#persist((writeScope) => this.#requireHeld(writeScope));
  }

  /** Aborts the handler if `source` shows that the lease is gone. */
  check(source: Source): Promise<void> {
    return this.confirm(async () => {
      this.runtime.issued.requireNotLost(this.work.lease.token);
      if (source.head !== this.#checkedHead) await this.#requireHeld(source);
      this.#checkedHead = source.head;
    });
  }

  /** Whether this assignment's slot will be free once `batch` commits. */
  hasEndedBy(batch: Batch): boolean {
    return this.#endedIn === batch;
  }

  get hasEnded(): boolean {
    return this.lease.hasEnded;
  }

  /** Writes a report on this work, outside the log. */
  record(report: Parameters<Host["recorder"]["add"]>[1]): Promise<unknown> {
    return this.#context.recorder.add(this.access.scope, report);
  }

  /** An estimate of the store's clock. Use it for display, never for decisions. */
  timeNow(): string {
    return new Date(this.runtime.time.estimatedStoreMs).toISOString();
  }

  protected async renew(): Promise<void> {
    const { writer, queue, leaseMs } = this.#context;
    const run = async (writeScope: WriteScope): Promise<string> => {
      await queue.renew(commandContextOf(writeScope, this.access), this.work, leaseMs);
      return timeAfter(writeScope.now, leaseMs);
    };
    this.#expiresAt = await writer.submit(this.#workOf(run));
  }

  protected freeSlot(signal: AbortSignal): Promise<unknown> {
    return this.writeAfterwards(
      async (ctx) => this.#context.queue.slots?.free(ctx, this.work),
      signal,
    );
  }

  protected send(ending: LeaseEnding, until: Abortable): Promise<unknown> {
    const { queue } = this.#context;
    const { work } = this;
    if (ending === "complete") return this.#completing((ctx) => queue.complete(ctx, work));
    if (ending === "release") return this.#writeLast((ctx) => queue.release(ctx, work), until);
    const { reason, final, thrown } = ending;
    const failure = { reason, final, error: this.errorOf?.(thrown), token: work.lease.token };
    return this.#writeLast((ctx) => queue.fail(ctx, work, failure), until);
  }

  /**
   * Wraps a command that ends the lease, so that aborted code that is still running keeps the
   * lease's slot until it returns.
   */
  #keepingSlot<T>(command: Command<T>): Command<T> {
    return async (ctx) => {
      if (this.aborted.isRunning && this.work.lease.graceMs !== undefined) {
        this.keepsSlot = true;
        await this.#context.queue.slots?.keep(ctx, this.work);
      }
      return command(ctx);
    };
  }

  #writeLast(command: Command<unknown>, until?: Abortable): Promise<unknown> {
    const run = async (writeScope: WriteScope): Promise<void> => {
      await this.#keepingSlot(command)(commandContextOf(writeScope, this.access));
      if (!this.aborted.isRunning) this.#endedIn = writeScope.batch;
    };
    const writing = this.#persist(run, { until });
    this.#context.handOver();
    return writing;
  }

  protected isOutage(thrown: unknown): boolean {
    return this.runtime.outages.caused(thrown);
  }

  protected describe(): string {
    return this.#context.queue.describe(this.work);
  }

  /**
   * Runs a command that completes the work. Completing touches other rows too. If one of them is
   * corrupt, this work is not at fault, so it is put on hold where the queue supports that.
   */
  #completing(command: Command<unknown>): Promise<unknown> {
    const { hold } = this.#context.queue;
    return this.#writeLast(command).catch((error: unknown) => {
      if (!hold || !hasCode(error, "corrupt")) throw error;
      this.report(error);
      return this.write((ctx) => hold(ctx, this.work, `its work is done, but ${error.message}`));
    });
  }

  readonly #settle = async <T>(
    callback?: (tx: Tx) => Awaitable<T>,
    given?: unknown,
  ): Promise<T | undefined> => {
    const { runtime, queue } = this.#context;
    admit(runtime);
    if (this.timeout) throw this.timeout;
    if (callback !== undefined) requireFunction(callback, "settle");
    const options = readOptions(given, "settle", settleOptions);
    const run = async (writeScope: WriteScope): Promise<T | undefined> => {
      const ctx = commandContextOf(writeScope, this.access);
      await this.#requireHeld(writeScope);
      const result =
        callback && (await withTx(writeScope, this.access, options.timeoutMs, callback));
      const lease = await queue.leaseOf(ctx.rows, this.work);
      if (lease?.token === this.work.lease.token) await queue.complete(ctx, this.work);
      else await queue.slots?.free(ctx, this.work);
      return result;
    };
    return this.ending(this.#persist(run, { runsUserCode: callback !== undefined, options }));
  };

  async #requireHeld(source: Source): Promise<void> {
    const { queue } = this.#context;
    const lease = await queue.leaseOf(new Rows(source, this.access), this.work);
    requireLease(queue.describe(this.work), lease ?? null, this.work.lease.token);
  }

  async #persist<T>(
    run: (writeScope: WriteScope) => Promise<T>,
    {
      runsUserCode = false,
      options = {},
      until = this.lease,
    }: { runsUserCode?: boolean; options?: Options; until?: Abortable } = {},
  ): Promise<T> {
    const { writer, report, runtime } = this.#context;
    const trace = runtime.tracing?.inHandler();
    const work = Object.assign(this.#workOf(run), {
      options: {
        trace,
        cause: this.#origin.cause,
        ...options,
        actor: options.actor ?? this.#origin.actor,
      },
      runsUserCode,
      batching: runsUserCode ? ("alone" as const) : undefined,
    });
    return submitWithRetry(writer, work, { until, report });
  }

  #workOf<T>(run: (writeScope: WriteScope) => Promise<T>): Submission<T> {
    this.#context.runtime.closing.throwIfAborted();
    const { queue } = this.#context;
    const reads = (): readonly RowName[] => queue.reads(this.work);
    const underLease = (writeScope: WriteScope): Promise<T> => {
      this.runtime.issued.requireNotLost(this.work.lease.token);
      return run(writeScope);
    };
    return { name: queue.name, access: this.access, options: this.#origin, reads, run: underLease };
  }
}
