import { FoldworkError, field, quote, validateNow } from "@foldwork/events";
import { untilStopped } from "../async/handlers.ts";
import { untilReachable } from "../async/outages.ts";
import { Service } from "../async/service.ts";
import { admit } from "../runtime.ts";
import type { Host } from "../write/host.ts";
import type { Work } from "../write/work.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { Consumer } from "./consume.ts";

/** The base class of single and partitioned consumers: starting, stopping and `waitFor`. */
export abstract class ConsumerService extends Service implements Consumer {
  abstract readonly done: Promise<void>;
  protected readonly host: Host;
  readonly #name: string;

  constructor(host: Host, name: string) {
    super(host.runtime.report, { kind: "consumer", name }, host.runtime.closing);
    this.host = host;
    this.#name = name;
  }

  /** Resolves when the checkpoint has reached `target`. */
  protected abstract until(target: number): Promise<void>;

  async stop(): Promise<void> {
    this.life.abort(this.stopped());
    await untilStopped(
      this,
      this.done.catch(() => {}),
    );
  }

  /** Without a `seq`, this waits for the head. */
  async waitFor(seq?: number): Promise<void> {
    const { runtime } = this.host;
    admit(runtime);
    const target =
      validateNow(field.seq.optional(), seq, "waitFor") ??
      (await untilReachable(() => runtime.connection.head(), runtime.closing));
    return runtime.tail.withImmediateProgress(() => this.until(target));
  }

  /** Calls `run`, and registers this service with the engine until it ends. Returns `done`. */
  protected start(run: () => Promise<void>): Promise<void> {
    const { services } = this.host.runtime;
    services.add(this);
    const done = run().finally(() => {
      services.delete(this);
      this.end(this.stopped());
    });
    // The error also appears on `errors` and in `status`, so a `done` that nobody awaits must not
    // crash the process with an unhandled rejection.
    done.catch(() => {});
    return done;
  }

  protected write<T>(run: (writeScope: WriteScope) => Promise<T>): Promise<T> {
    return this.host.writer.submit(consumerWork(this.host, run));
  }

  protected stopped(): FoldworkError {
    return new FoldworkError("closed", `consumer ${quote(this.#name)} was stopped`);
  }
}

export function consumerWork<T>(
  { access }: Host,
  run: (writeScope: WriteScope) => Promise<T>,
): Work<T> {
  return { name: "consume", access, options: {}, run };
}
