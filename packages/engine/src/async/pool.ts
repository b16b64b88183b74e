import { FoldworkError } from "@foldwork/events";
import { type Deferred, defer } from "./defer.ts";

/**
 * A pool of resources that are created on demand, up to a maximum, and lent in order of request. A
 * pool of one is a lock.
 */
export class Pool<Thing extends object> {
  readonly #create: () => Thing;
  readonly #most: number;
  readonly #whenClosed: string;
  readonly #all: Thing[] = [];
  readonly #idle: Thing[] = [];
  readonly #waiting: ((thing: Thing) => void)[] = [];
  #served = 0;
  #drained: Deferred<void> | undefined;

  constructor(most: number, create: () => Thing, whenClosed = "the engine is closed") {
    this.#whenClosed = whenClosed;
    this.#most = most;
    this.#create = create;
  }

  async use<T>(work: (thing: Thing) => T | Promise<T>): Promise<T> {
    if (this.#drained) throw new FoldworkError("closed", this.#whenClosed);
    const thing =
      this.#take() ?? (await new Promise<Thing>((resolve) => this.#waiting.push(resolve)));
    try {
      return await work(thing);
    } finally {
      this.#give(thing);
    }
  }

  /** Rejects new work, waits for the accepted work, and returns every resource that was created. */
  async drain(): Promise<Thing[]> {
    this.#drained ??= defer();
    if (this.#idle.length < this.#all.length) await this.#drained.promise;
    return this.#all;
  }

  #take(): Thing | undefined {
    if (this.#idle.length > 0 || this.#all.length === this.#most) return this.#idle.pop();
    const thing = this.#create();
    this.#all.push(thing);
    return thing;
  }

  #give(thing: Thing): void {
    // An index rather than `shift`, which is linear in a long queue.
    const next = this.#waiting[this.#served];
    if (next) {
      if (++this.#served * 2 > this.#waiting.length)
        this.#served -= this.#waiting.splice(0, this.#served).length;
      next(thing);
    } else if (this.#idle.push(thing) === this.#all.length) {
      this.#drained?.resolve();
    }
  }
}
