// The worker loop over HTTP, for items.

import type {
  ClaimedItem,
  CommandOptions,
  Item,
  JsonInput,
  Worker,
  WorkerOptions,
} from "@foldwork/engine";
import { operations } from "@foldwork/engine/catalogue";
import {
  type Abortable,
  announce,
  type ExecutionContext,
  firstOf,
  LeasedExecution,
  type LeaseEnding,
  reporterOf,
  sleep,
  Time,
  Tracing,
  WorkerLoop,
  withShutdownTimeout,
} from "@foldwork/engine/portable";
import { FoldworkError, quote, refuseUnknownKeys, requireFunction } from "@foldwork/events";
import type { Modules } from "./modules.ts";
import { newRequestId } from "./request-id.ts";
import type { ClientOptions, Transport } from "./transport.ts";

/** The second argument of a remote worker's handler. */
export interface RemoteContext {
  /**
   * Aborts at `timeoutMs`, when the lease is lost, or when the worker stops and its grace period is
   * over.
   */
  readonly signal: AbortSignal;
  /**
   * Finishes the item immediately, with this output. If the handler returns without calling this,
   * the item is finished with no output.
   */
  finish(output?: JsonInput): Promise<Item>;
}

/** The options of a remote worker. `owner` is ignored, since the owner is the token's name. */
export type RemoteWorkerOptions = Partial<WorkerOptions> &
  Omit<
    Parameters<Modules["items"]["claimMany"]>[0],
    keyof WorkerOptions | keyof CommandOptions | "limit" | "waitMs"
  >;
export type RemoteHandler = (item: ClaimedItem, context: RemoteContext) => unknown;

/** Returns the modules with some client options overridden, such as the scope or `retryMs`. */
type ModulesIn = (options: Partial<ClientOptions>) => Modules;

type RemoteExecutionContext = ExecutionContext & { readonly transport: Transport };

/** How long one claim waits. */
const waitMs = 25_000;
const checkMs = 2000;
const forever = Number.POSITIVE_INFINITY;

export class RemoteWorker extends WorkerLoop<RemoteExecution> implements Worker {
  readonly #modulesIn: ModulesIn;
  readonly #context: RemoteExecutionContext;
  readonly #filter: object;
  readonly #leave: () => Promise<void>;
  readonly #handler: RemoteHandler;

  constructor(
    modulesIn: ModulesIn,
    options: RemoteWorkerOptions,
    handler: RemoteHandler,
    transport: Transport,
  ) {
    const {
      owner,
      concurrency = 1,
      leaseMs = 60_000,
      graceMs = 5000,
      timeoutMs,
      ...filter
    } = options;
    super({ concurrency, graceMs }, reporterOf(transport.options.onError), "items");
    requireFunction(handler, "a worker");
    const { fields = [] } = operations.find(({ name }) => name === "items.claimMany") ?? {};
    refuseUnknownKeys(
      filter,
      fields.map(({ name }) => name).filter((name) => name !== "limit" && name !== "waitMs"),
      "workers.items",
    );
    if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > 1000) {
      throw new FoldworkError(
        "invalid_input",
        "workers.items: concurrency: must be a whole number from 1 to 1,000",
      );
    }
    this.#modulesIn = modulesIn;
    this.#context = {
      time: new Time(undefined),
      leaseMs,
      graceMs,
      timeoutMs,
      report: this.report,
      transport,
    };
    this.#filter = filter;
    this.#handler = transport.options.tracing ? traced(modulesIn, handler) : handler;
    const { allNamespaces, allRealms, labels, skills, under } = filter;
    const takes = { allNamespaces, allRealms, labels, skills, under };
    // A browser has no `process`.
    const host = globalThis.process?.getBuiltinModule?.("node:os").hostname();
    this.#leave = announce(modulesIn({ retryMs: 0 }).workers, newRequestId(), {
      kind: "items",
      owner: "remote",
      host,
      ...takes,
    });
    queueMicrotask(() => this.begin(Math.min(checkMs, leaseMs / 2)));
  }

  override stop(options?: { readonly graceMs?: number }): Promise<void> {
    return super.stop(options).then(this.#leave);
  }

  protected async step(): Promise<boolean> {
    const limit = this.free;
    const { signal } = this.claiming;
    const rest = this.beginIdleCheck();
    const claim = {
      ...this.#filter,
      owner: "",
      limit,
      leaseMs: this.#context.leaseMs,
      graceMs: this.#context.graceMs,
      requestId: newRequestId(),
      signal,
    };
    const claimed = await this.#modulesIn({ retryMs: forever })
      .items.claimMany(this.awaitsIdle ? claim : { ...claim, waitMs })
      .catch((error: unknown) =>
        signal.aborted ? this.#resultOf(claim.requestId) : Promise.reject(error),
      );
    for (const item of claimed)
      this.start(new RemoteExecution(this.#context, this.#modulesIn, item), (held) =>
        held.call(this.#handler),
      );
    const freed = claimed.length === 0 && rest();
    if (freed)
      await firstOf(
        signal,
        () => freed,
        (race) => sleep(checkMs, race),
      );
    return false;
  }

  protected async check(held: readonly RemoteExecution[]): Promise<void> {
    await Promise.all(held.map((one) => one.check()));
  }

  /** Returns the items that a claim took just as it was cancelled, so that they can be released. */
  async #resultOf(requestId: string): Promise<readonly ClaimedItem[]> {
    const asked = {
      path: "operations/requests.get",
      body: JSON.stringify({ id: requestId }),
      retryMs: 0,
    };
    const request = await withShutdownTimeout((signal) =>
      this.#context.transport.json<{ result?: readonly ClaimedItem[] } | null>({
        ...asked,
        signal,
      }),
    ).catch(() => undefined);
    return request?.result ?? [];
  }
}

/**
 * Runs a handler in a span. The item's first event holds the context of the trace that created it.
 */
function traced(modulesIn: ModulesIn, handler: RemoteHandler): RemoteHandler {
  return async (item, context) => {
    const { realm, namespace, id, job = "items" } = item;
    const { rows } = await modulesIn({ realm, namespace }).items.history(id, { limit: 1 });
    const message = {
      realm,
      namespace,
      destination: job,
      id: `item/${id}`,
      meta: rows[0]?.meta,
      waitedMs: undefined,
    };
    return (await Tracing.load()).process(message, () => handler(item, context));
  };
}

class RemoteExecution extends LeasedExecution<ClaimedItem> {
  readonly #items: (retryMs: number) => Modules["items"];
  readonly #context: RemoteExecutionContext;

  constructor(shared: RemoteExecutionContext, modulesIn: ModulesIn, item: ClaimedItem) {
    super(shared, item);
    this.#items = (retryMs) =>
      modulesIn({ realm: item.realm, namespace: item.namespace, retryMs }).items;
    this.#context = shared;
  }

  call(handler: RemoteHandler): Promise<unknown> {
    const { id, lease } = this.work;
    const execution = this;
    const context: RemoteContext = {
      get signal() {
        return execution.signal;
      },
      finish: async (output) => {
        if (this.timeout) throw this.timeout;
        return this.ending(
          this.#items(forever).finish(id, {
            token: lease.token,
            output,
            signal: this.lease.signal,
          }),
        );
      },
    };
    return this.timed((async () => handler(this.work, context))());
  }

  check(): Promise<void> {
    return this.confirm(async () => {
      // A token that is revoked or has expired has lost its leases.
      const item = await this.#items(0)
        .get(this.work.id)
        .catch((error: unknown) => {
          if (!(error instanceof FoldworkError && error.details.unauthorized)) throw error;
        });
      if (item?.lease?.token !== this.work.lease.token)
        throw new FoldworkError("lease_lost", `the lease on ${this.describe()} has ended`);
    });
  }

  protected renew(): Promise<unknown> {
    return this.#items(0).renew(this.work.id, {
      token: this.work.lease.token,
      leaseMs: this.#context.leaseMs,
      signal: this.lease.signal,
    });
  }

  protected send(ending: LeaseEnding, { signal }: Abortable): Promise<unknown> {
    const [items, { id, lease }] = [this.#items(forever), this.work];
    const held = { token: lease.token, signal };
    if (ending === "complete") return items.finish(id, held);
    if (ending === "release") return items.release(id, held);
    return items.fail(id, { ...held, reason: ending.reason, final: ending.final });
  }

  protected freeSlot(signal: AbortSignal): Promise<unknown> {
    return this.send("release", { signal });
  }

  protected isOutage(thrown: unknown): boolean {
    return this.#context.transport.caused(thrown);
  }

  protected describe(): string {
    return `item ${quote(this.work.id)}`;
  }
}
