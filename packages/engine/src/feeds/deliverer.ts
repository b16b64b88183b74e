// Delivers pages of events to a consumer's handler, retries an event that fails, and saves the
// checkpoint.

import type { RetryPolicy } from "@foldwork/events";
import {
  defaultRetry,
  isFinal,
  isFoldworkError,
  type LoggedEvent,
  messageOf,
} from "@foldwork/events";
import { hasAttemptsLeft, retryDelayMs } from "@foldwork/machines";
import type { Fault } from "../async/fault.ts";
import { asHandler, withOrigin } from "../async/handlers.ts";
import { reconnectMs } from "../async/outages.ts";
import type { ErrorChannel } from "../async/reporting.ts";
import { sleep } from "../async/time.ts";
import type { FeedPage } from "../read/feed-pages.ts";
import type { Host } from "../write/host.ts";
import { submitWithRetry } from "../write/submit-with-retry.ts";
import { within, withTx } from "../write/transaction.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { ConsumerHandler, ConsumerSettings } from "./consume.ts";
import type { ConsumerLease } from "./consumer-lease.ts";
import { consumerWork } from "./consumer-service.ts";

/**
 * The checkpoint is saved after the first event that ends past this interval, which bounds the work
 * that is repeated after a crash.
 */
const checkpointIntervalMs = 50;

/**
 * The policy used without `retry` or `onFailure`. It lets a consumer survive any outage of a
 * service that its handler calls.
 */
const retryForever: RetryPolicy = {
  ...defaultRetry,
  maxAttempts: Number.POSITIVE_INFINITY,
  maxMs: 30_000,
};

export function faultAt(seq: number | undefined, error: unknown): Fault {
  return {
    code: isFoldworkError(error) ? error.code : "handler_failed",
    message: messageOf(error),
    seq,
  };
}

/** How many events of a batch were handled, and the handler's error if one ended the batch. */
interface Handled {
  readonly handled: number;
  readonly failure?: { readonly error: unknown };
}

/** Moves the checkpoint from `stored` past the first `handled` events of a batch. */
type Save = (writeScope: WriteScope, handled: number, stored: number) => Promise<void>;

/**
 * Thrown to stop the consumer permanently. It wraps the handler's error, so that the error is not
 * mistaken for a store failure or a lost lease.
 */
export class FatalDeliveryError {
  readonly error: unknown;
  readonly seq: number;

  constructor(error: unknown, seq: number) {
    this.error = error;
    this.seq = seq;
  }
}

/** The parts of a consumer that its `Deliverer` needs. */
interface DeliveryOptions {
  readonly settings: ConsumerSettings;
  readonly handler: ConsumerHandler;
  readonly lease: ConsumerLease;
  readonly errors: ErrorChannel;
  /** The services whose `stop` waits for the handler. */
  readonly awaitedBy: readonly object[];
  /** Called each time the checkpoint has been saved. */
  onProgress(): void;
}

export class Deliverer {
  readonly #host: Host;
  readonly #consumer: DeliveryOptions;

  constructor(host: Host, consumer: DeliveryOptions) {
    this.#host = host;
    this.#consumer = consumer;
  }

  async deliver({ events, through }: FeedPage, signal: AbortSignal): Promise<void> {
    const { onFailure } = this.#consumer.settings;
    const { retry = onFailure === undefined ? retryForever : defaultRetry } =
      this.#consumer.settings;
    const { time } = this.#host.runtime;
    let rest = events;
    let attempt = 1;
    do {
      const { handled, failure } = await this.#handleSome(rest, through, attempt, signal);
      rest = rest.slice(handled);
      if (handled > 0) attempt = 1;
      const [stuck] = rest;
      if (!failure || !stuck || signal.aborted) continue;
      this.#consumer.errors.next(failure.error, `event ${stuck.seq}`);
      if (this.#host.runtime.outages.caused(failure.error)) {
        await sleep(reconnectMs, signal);
      } else if (hasAttemptsLeft(retry, attempt) && !isFinal(failure.error)) {
        const delay = time.timer(retryDelayMs(retry, attempt++, stuck.seq));
        const noting = consumerWork(this.#host, (writeScope) =>
          this.#consumer.lease.noteFault(writeScope, faultAt(stuck.seq, failure.error)),
        );
        await submitWithRetry(this.#host.writer, noting, {
          until: { signal },
          report: (error) => this.#consumer.errors.next(error),
        });
        await delay(signal);
      } else if (onFailure === "skip") {
        rest = rest.slice(1);
        attempt = 1;
        await this.#handleSome([], rest.length > 0 ? stuck.seq : through, attempt, signal);
      } else {
        throw new FatalDeliveryError(failure.error, stuck.seq);
      }
    } while (rest.length > 0 && !signal.aborted);
  }

  /** Handles events until one fails or the save interval has passed, then saves the checkpoint. */
  async #handleSome(
    events: readonly LoggedEvent[],
    through: number,
    attempt: number,
    signal: AbortSignal,
  ): Promise<Handled> {
    const save = async (writeScope: WriteScope, handled: number, stored: number): Promise<void> =>
      this.#consumer.lease.save(
        writeScope,
        handled === events.length ? through : (events[handled - 1]?.seq ?? stored),
      );
    const run =
      this.#consumer.settings.transactional && events.length > 0
        ? await this.#handleTransactional(events, attempt, signal, save)
        : await this.#handlePlain(events, attempt, signal, save);
    this.#consumer.onProgress();
    return run;
  }

  /**
   * Runs a transactional handler. Its writes and the checkpoint commit together, so a failed commit
   * repeats both.
   */
  #handleTransactional(
    events: readonly LoggedEvent[],
    attempt: number,
    signal: AbortSignal,
    save: Save,
  ): Promise<Handled> {
    const handleAll = async (writeScope: WriteScope): Promise<Handled> => {
      const stored = await this.#consumer.lease.require(writeScope);
      const handle = (event: LoggedEvent, attempt: number): unknown =>
        this.#traced(event, attempt, () => {
          const { timeoutMs, inEventScope = true } = this.#consumer.settings;
          const own = writeScope.with({
            trace: this.#host.runtime.tracing?.current(),
            cause: event.seq,
          });
          return own.attempt(() =>
            withTx(own, this.#host.access, timeoutMs, (tx) =>
              this.#consumer.handler(event, inEventScope ? within(tx, event) : tx),
            ),
          );
        });
      const run = await asHandler(this.#consumer.awaitedBy, () =>
        runEach(events, attempt, signal, handle),
      );
      await save(writeScope, run.handled, stored);
      return run;
    };
    return this.#host.writer.submit({
      ...consumerWork(this.#host, handleAll),
      runsUserCode: true,
      batching: "alone",
    });
  }

  /**
   * Runs a non-transactional handler, then saves the checkpoint. The save is retried while the
   * store fails, so that handled events are not delivered again.
   */
  async #handlePlain(
    events: readonly LoggedEvent[],
    attempt: number,
    signal: AbortSignal,
    save: Save,
  ): Promise<Handled> {
    const handle = (event: LoggedEvent, attempt: number): unknown =>
      withOrigin({ storeId: this.#host.runtime.connection.id, cause: event.seq }, () =>
        this.#traced(event, attempt, () => this.#consumer.handler(event, { signal, attempt })),
      );
    const run =
      events.length === 0
        ? { handled: 0 }
        : await asHandler([this.#host.runtime, ...this.#consumer.awaitedBy], () =>
            runEach(events, attempt, signal, handle),
          );
    const saving = consumerWork(this.#host, async (writeScope) =>
      save(writeScope, run.handled, await this.#consumer.lease.require(writeScope)),
    );
    await submitWithRetry(this.#host.writer, saving, {
      until: { signal },
      report: (error) => this.#consumer.errors.next(error),
    });
    return run;
  }

  #traced(event: LoggedEvent, attempt: number, handle: () => unknown): unknown {
    const { tracing, time } = this.#host.runtime;
    if (!tracing) return handle();
    const { realm, namespace, seq, meta, at } = event;
    const waitedMs = attempt === 1 ? time.estimatedStoreMs - Date.parse(at) : undefined;
    return tracing.process(
      {
        realm,
        namespace,
        destination: this.#consumer.settings.name,
        id: String(seq),
        meta,
        waitedMs,
      },
      handle,
    );
  }
}

async function runEach(
  events: readonly LoggedEvent[],
  firstAttempt: number,
  signal: AbortSignal,
  handle: (event: LoggedEvent, attempt: number) => unknown,
): Promise<Handled> {
  const deadline = performance.now() + checkpointIntervalMs;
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
