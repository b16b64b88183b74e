import type { Observable } from "rxjs";
import type { ErrorSource, Report } from "./reporting.ts";
import { ErrorChannel } from "./reporting.ts";
import { childOf } from "./signals.ts";

/**
 * The base of workers and consumers, which run in the background, report errors and can be stopped.
 */
export abstract class Service {
  readonly errors: Observable<unknown>;
  /** Aborts when the service has ended, or at the latest when the parent signal does. */
  protected readonly life: AbortController;
  protected readonly channel: ErrorChannel;

  constructor(report: Report, source: ErrorSource, parent?: AbortSignal) {
    this.life = childOf(parent);
    this.channel = new ErrorChannel(report, source);
    this.errors = this.channel.errors;
  }

  abstract stop(): Promise<void>;

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** Called once, when nothing of the service is running any more. */
  protected end(reason: unknown = null): void {
    this.life.abort(reason);
    this.channel.complete();
  }
}
