import type { RetryPolicy } from "@foldwork/events";
import {
  defaultRetry,
  FoldworkError,
  field,
  hasCode,
  isFinal,
  isFoldworkError,
  isTransient,
  type LoggedEvent,
  messageOf,
  quote,
  validateNow,
} from "@foldwork/events";
import { hasAttemptsLeft, retryDelayMs } from "@foldwork/machines";
import type { Access } from "@foldwork/projections";
import type { Observable } from "rxjs";
import type { Fault } from "../async/fault.ts";
import { asHandler, untilStopped } from "../async/handlers.ts";
import { KeepAlive } from "../async/keep-alive.ts";
import { isStoreFailure, untilReachable } from "../async/outages.ts";
import { ErrorChannel } from "../async/reporting.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { type FeedPage, feedPages } from "../read/feed-pages.ts";
import { storeFilter } from "../read/filter.ts";
import { admit, type Runtime } from "../runtime.ts";
import { isHistoryLost } from "../store/lineage.ts";
import type { StoredConsumer, StoreSnapshot } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import { submitWithRetry } from "../write/submit-with-retry.ts";
import { within, withTx } from "../write/transaction.ts";
import type { Work } from "../write/work.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { Writer } from "../write/writer.ts";
import { ConsumerLease, type Taken } from "./checkpoints.ts";
import type { Consumer, ConsumerHandler, ConsumerSettings } from "./consume.ts";
import { watchHold } from "./holds.ts";
import { checkpointsOf, dueIn, type Partition } from "./partitions.ts";

/** How often a runner looks who holds its name, and how long a failed store is left alone. */
const pollMs = 250;
/** A checkpoint is saved at least this often, which bounds what a crash repeats. */
const runMs = 50;

/** With neither `retry` nor `onFailure`, a consumer outlasts any outage of what it calls. */
const untilItWorks: RetryPolicy = {
  ...defaultRetry,
  maxAttempts: Number.POSITIVE_INFINITY,
  maxMs: 30_000,
};

function faultAt(seq: number | undefined, error: unknown): Fault {
  return {
    code: isFoldworkError(error) ? error.code : "handler_failed",
    message: messageOf(error),
    seq,
  };
}

/** How far a run of events got, and the handler's error if that is what ended it. */
interface Handled {
  readonly handled: number;
  readonly failure?: { readonly error: unknown };
}

/** Moves the checkpoint from `stored` past so many of a run's events. */
type Save = (writeScope: WriteScope, handled: number, stored: number) => Promise<void>;

/** Ends the consumer for good, whatever the error inside it says. */
class GaveUp {
  readonly error: unknown;
  readonly seq: number;

  constructor(error: unknown, seq: number) {
    this.error = error;
    this.seq = seq;
  }
}

/** The partition that a consumer runs for its group. */
export interface Share extends Partition {
  readonly group: object;
  keyOf(event: LoggedEvent): string;
}

export class RunningConsumer implements Consumer {
  readonly errors: Observable<unknown>;
  readonly done: Promise<void>;
  readonly #runtime: Runtime;
  readonly #writer: Writer;
  readonly #access: Access;
  readonly #settings: ConsumerSettings;
  readonly #handler: ConsumerHandler;
  readonly #hold: ConsumerLease;
  readonly #share: Share | undefined;
  /** Those whose `stop` waits for the handler. */
  readonly #awaitedBy: readonly object[];
  readonly #errors: ErrorChannel;
  readonly #life: AbortController;
  /** Ends the current wait of `waitFor`. */
  #moved = childOf();

  constructor(
    { runtime, writer, access }: Host,
    settings: ConsumerSettings,
    handler: ConsumerHandler,
    share?: Share,
  ) {
    this.#runtime = runtime;
    this.#writer = writer;
    this.#access = access;
    this.#settings = settings;
    this.#handler = handler;
    this.#hold = new ConsumerLease(access.scope, settings.name, share, settings.leaseMs);
    this.#share = share;
    this.#awaitedBy = share ? [this, share.group] : [this];
    this.#life = childOf(runtime.closing);
    this.#errors = new ErrorChannel(runtime.report, { kind: "consumer", name: settings.name });
    this.errors = this.#errors.errors;
    runtime.services.add(this);
    this.done = this.#run().finally(() => {
      runtime.services.delete(this);
      this.#life.abort(this.#stopped());
      this.#errors.complete();
      this.#moved.abort(null);
    });
    // The error is also on `errors` and in `status`. Nobody awaiting it must not end the process.
    this.done.catch(() => {});
  }

  async stop(): Promise<void> {
    this.#life.abort(this.#stopped());
    await untilStopped(
      this,
      this.done.catch(() => {}),
    );
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  waitFor(seq?: number): Promise<void> {
    return waitingFor(this.#runtime, seq, (target) => this.#until(target));
  }

  async #until(target: number): Promise<void> {
    for (;;) {
      const { signal } = this.#moved;
      const ended = this.#life.signal.aborted;
      const row = await this.#look().catch((error: unknown) => {
        if (ended || !isTransient(error)) throw error;
        return undefined;
      });
      if (row && row.checkpoint >= target) return;
      if (ended) throw await this.done.then(() => this.#stopped());
      await sleep(pollMs, signal);
    }
  }

  async #run(): Promise<void> {
    const { signal } = this.#life;
    // A partition's checkpoint is made by its group.
    for (let from = this.#share ? undefined : this.#settings.from; !signal.aborted; ) {
      try {
        const begin: typeof from = from;
        const taken = await this.#write((writeScope) =>
          this.#hold.take(writeScope, begin, storeFilter(this.#access, this.#settings)),
        );
        from = undefined;
        await (taken ? this.#consume(taken) : this.#standBy());
      } catch (error) {
        if (error instanceof GaveUp) throw error.error;
        if (signal.aborted || hasCode(error, "lease_lost")) continue;
        this.#errors.next(error);
        if (!isStoreFailure(error) && !isHistoryLost(error)) throw error;
        await sleep(pollMs, signal);
      }
    }
  }

  async #standBy(): Promise<void> {
    const { signal } = this.#life;
    const { connection, time } = this.#runtime;
    const isFree = async (snapshot: StoreSnapshot): Promise<boolean> =>
      this.#hold.isFree(
        await checkpointsOf(snapshot, this.#access.scope, this.#settings.name),
        time.of(snapshot.state),
      );
    while (!signal.aborted && !(await untilReachable(() => connection.read(isFree), signal)))
      await sleep(Math.min(pollMs, this.#settings.leaseMs / 2), signal);
  }

  async #consume({ checkpoint: after, others }: Taken): Promise<void> {
    const isDue = this.#share && dueIn(this.#share, others, this.#share.keyOf);
    const hold = this.#hold;
    const renew = (): Promise<void> =>
      this.#write(async (writeScope) => hold.save(writeScope, await hold.require(writeScope)));
    const onError = (error: unknown): void => this.#errors.next(error);
    const lease = new KeepAlive(
      this.#runtime.time,
      { leaseMs: this.#settings.leaseMs, renew, onError },
      this.#life.signal,
    );
    const { signal } = lease;
    this.#watchHold(lease);
    let fault: Fault | undefined;
    try {
      for await (const page of feedPages(this.#runtime, this.#access, {
        ...this.#settings,
        after,
        follow: true,
        progress: true,
        signal,
      })) {
        const events = isDue ? page.events.filter(isDue) : page.events;
        if (page.through > after) await this.#deliver({ ...page, events }, signal);
      }
      signal.throwIfAborted();
    } catch (thrown) {
      const { error, seq } = thrown instanceof GaveUp ? thrown : { error: thrown, seq: undefined };

      if (
        thrown instanceof GaveUp ||
        !(signal.aborted || isStoreFailure(error) || isHistoryLost(error))
      )
        fault = faultAt(seq, error);
      throw thrown;
    } finally {
      lease.abort(null);
      // If this fails, the lease is another's already or soon runs out.
      await this.#write(async (writeScope) =>
        hold.release(writeScope, await hold.require(writeScope), fault),
      ).catch(() => {});
    }
  }

  #watchHold(lease: KeepAlive): void {
    const see = (row: StoredConsumer | undefined): void => {
      try {
        this.#hold.check(row);
        lease.confirm();
      } catch (error) {
        if (hasCode(error, "lease_lost", "not_found")) lease.abort(error);
      }
    };
    const own = { ...this.#access.scope, name: this.#hold.name };
    watchHold(this.#runtime.connection, own, see, lease.signal);
  }

  async #deliver({ events, through }: FeedPage, signal: AbortSignal): Promise<void> {
    const { onFailure } = this.#settings;
    const { retry = onFailure === undefined ? untilItWorks : defaultRetry } = this.#settings;
    const { time } = this.#runtime;
    let rest = events;
    let attempt = 1;
    do {
      const { handled, failure } = await this.#handleSome(rest, through, attempt, signal);
      rest = rest.slice(handled);
      if (handled > 0) attempt = 1;
      const [stuck] = rest;
      if (!failure || !stuck || signal.aborted) continue;
      this.#errors.next(failure.error, `event ${stuck.seq}`);
      if (this.#runtime.outages.caused(failure.error)) {
        await sleep(pollMs, signal);
      } else if (hasAttemptsLeft(retry, attempt) && !isFinal(failure.error)) {
        const delay = time.timer(retryDelayMs(retry, attempt++, stuck.seq));
        const noting = this.#work((writeScope) =>
          this.#hold.noteFault(writeScope, faultAt(stuck.seq, failure.error)),
        );
        await submitWithRetry(this.#writer, noting, {
          signal,
          report: (error) => this.#errors.next(error),
        });
        await delay(signal);
      } else if (onFailure === "skip") {
        rest = rest.slice(1);
        attempt = 1;
        await this.#handleSome([], rest.length > 0 ? stuck.seq : through, attempt, signal);
      } else {
        throw new GaveUp(failure.error, stuck.seq);
      }
    } while (rest.length > 0 && !signal.aborted);
  }

  /** Handles events until one fails or the run's time is over, and saves the checkpoint they reach. */
  async #handleSome(
    events: readonly LoggedEvent[],
    through: number,
    attempt: number,
    signal: AbortSignal,
  ): Promise<Handled> {
    const save = async (writeScope: WriteScope, handled: number, stored: number): Promise<void> =>
      this.#hold.save(
        writeScope,
        handled === events.length ? through : (events[handled - 1]?.seq ?? stored),
      );
    const run =
      this.#settings.transactional && events.length > 0
        ? await this.#handleInside(events, attempt, signal, save)
        : await this.#handleOutside(events, attempt, signal, save);
    this.#moved.abort(null);
    this.#moved = childOf();
    return run;
  }

  /** The handler's writes and the checkpoint commit together, so after a failure both are done again. */
  #handleInside(
    events: readonly LoggedEvent[],
    attempt: number,
    signal: AbortSignal,
    save: Save,
  ): Promise<Handled> {
    const handleAll = async (writeScope: WriteScope): Promise<Handled> => {
      const stored = await this.#hold.require(writeScope);
      const handle = (event: LoggedEvent, attempt: number): unknown =>
        this.#traced(event, attempt, () => {
          const { timeoutMs, inEventScope } = this.#settings;
          const own = writeScope.with({ trace: this.#runtime.tracing?.current() });
          return own.attempt(() =>
            withTx(own, this.#access, timeoutMs, (tx) =>
              this.#handler(event, inEventScope ? within(tx, event) : tx),
            ),
          );
        });
      const run = await asHandler(this.#awaitedBy, () => runEach(events, attempt, signal, handle));
      await save(writeScope, run.handled, stored);
      return run;
    };
    return this.#writer.submit({ ...this.#work(handleAll), runsUserCode: true, batching: "alone" });
  }

  /** The checkpoint waits for a failing store, so that what was handled is not handled again. */
  async #handleOutside(
    events: readonly LoggedEvent[],
    attempt: number,
    signal: AbortSignal,
    save: Save,
  ): Promise<Handled> {
    const handle = (event: LoggedEvent, attempt: number): unknown =>
      this.#traced(event, attempt, () => this.#handler(event, { signal, attempt }));
    const run =
      events.length === 0
        ? { handled: 0 }
        : await asHandler([this.#runtime, ...this.#awaitedBy], () =>
            runEach(events, attempt, signal, handle),
          );
    const saving = this.#work(async (writeScope) =>
      save(writeScope, run.handled, await this.#hold.require(writeScope)),
    );
    await submitWithRetry(this.#writer, saving, {
      signal,
      report: (error) => this.#errors.next(error),
    });
    return run;
  }

  #traced(event: LoggedEvent, attempt: number, handle: () => unknown): unknown {
    const { tracing, time } = this.#runtime;
    if (!tracing) return handle();
    const { realm, namespace, seq, meta, at } = event;
    const waitedMs = attempt === 1 ? time.roughMs - Date.parse(at) : undefined;
    return tracing.process(
      { realm, namespace, destination: this.#settings.name, id: String(seq), meta, waitedMs },
      handle,
    );
  }

  #write<T>(run: (writeScope: WriteScope) => Promise<T>): Promise<T> {
    return this.#writer.submit(this.#work(run));
  }

  #work<T>(run: (writeScope: WriteScope) => Promise<T>): Work<T> {
    return { name: "consume", access: this.#access, options: {}, run };
  }

  #look(): Promise<StoredConsumer | undefined> {
    return this.#runtime.connection.read((snapshot) =>
      snapshot.consumer(this.#access.scope, this.#hold.name),
    );
  }

  #stopped(): FoldworkError {
    return new FoldworkError("closed", `consumer ${quote(this.#settings.name)} was stopped`);
  }
}

/** The `waitFor` of a consumer or a group. Without a `seq` it waits for the head. */
export async function waitingFor(
  runtime: Runtime,
  seq: unknown,
  until: (target: number) => Promise<void>,
): Promise<void> {
  admit(runtime);
  const target =
    validateNow(field.seq.optional(), seq, "waitFor") ??
    (await untilReachable(() => runtime.connection.head(), runtime.closing));
  return runtime.tail.hurrying(() => until(target));
}

async function runEach(
  events: readonly LoggedEvent[],
  firstAttempt: number,
  signal: AbortSignal,
  handle: (event: LoggedEvent, attempt: number) => unknown,
): Promise<Handled> {
  const deadline = performance.now() + runMs;
  let handled = 0;
  for (const event of events) {
    if (signal.aborted || (handled > 0 && performance.now() > deadline)) break;
    try {
      await handle(event, handled === 0 ? firstAttempt : 1);
    } catch (error) {
      return { handled, failure: { error } };
    }
    handled++;
  }
  return { handled };
}
