import { FoldworkError } from "@foldwork/events";
import { type Deferred, defer } from "./defer.ts";

/**
 * A pool of resources that are created on demand, up to a maximum, and lent in order of request. A
 * pool of one is a lock.
 */
export class Pool<Resource extends object> {
  readonly #create: () => Resource;
  readonly #maxSize: number;
  readonly #closedMessage: string;
  readonly #all: Resource[] = [];
  readonly #idle: Resource[] = [];
  readonly #waiting: ((resource: Resource) => void)[] = [];
  #served = 0;
  #drained: Deferred<void> | undefined;

  constructor(maxSize: number, create: () => Resource, closedMessage = "the engine is closed") {
    this.#closedMessage = closedMessage;
    this.#maxSize = maxSize;
    this.#create = create;
  }

  async use<T>(work: (resource: Resource) => T | Promise<T>): Promise<T> {
    if (this.#drained) throw new FoldworkError("closed", this.#closedMessage);
    const resource =
      this.#take() ?? (await new Promise<Resource>((resolve) => this.#waiting.push(resolve)));
    try {
      return await work(resource);
    } finally {
      this.#release(resource);
    }
  }

  /** Rejects new work, waits for the accepted work, and returns every resource that was created. */
  async drain(): Promise<Resource[]> {
    this.#drained ??= defer();
    if (this.#idle.length < this.#all.length) await this.#drained.promise;
    return this.#all;
  }

  #take(): Resource | undefined {
    if (this.#idle.length > 0 || this.#all.length === this.#maxSize) return this.#idle.pop();
    const resource = this.#create();
    this.#all.push(resource);
    return resource;
  }

  #release(resource: Resource): void {
    // An index rather than `shift`, which is linear in a long queue.
    const next = this.#waiting[this.#served];
    if (next) {
      if (++this.#served * 2 > this.#waiting.length)
        this.#served -= this.#waiting.splice(0, this.#served).length;
      next(resource);
    } else if (this.#idle.push(resource) === this.#all.length) {
      this.#drained?.resolve();
    }
  }
}
