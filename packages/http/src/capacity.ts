// Shares the server's capacity among realms, so that no realm can starve another.

/**
 * A limit on a resource, such as connections. A request beyond the limit is refused, not queued.
 */
export class FairLimit {
  readonly #capacity: number;
  readonly #byRealm = new Map<string, number>();
  #total = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /**
   * Takes an amount and returns a function that releases it, or `undefined` if there is no room.
   * Once the limit is reached, a reserve of the same size is open to realms that are using little.
   */
  take(realm: string, amount = 1): (() => void) | undefined {
    const own = this.#byRealm.get(realm) ?? 0;
    const hasLittle = own === 0 || own + amount <= this.#capacity / 10;
    if (this.#total + amount > (hasLittle ? 2 : 1) * this.#capacity) return undefined;
    this.#add(realm, amount);
    return () => this.#add(realm, -amount);
  }

  #add(realm: string, amount: number): void {
    const own = (this.#byRealm.get(realm) ?? 0) + amount;
    if (own > 0) this.#byRealm.set(realm, own);
    else this.#byRealm.delete(realm);
    this.#total += amount;
  }
}

/** A semaphore that serves the waiting realms round-robin. */
export class FairSemaphore {
  #free: number;
  /** Each realm's queue of waiters, in the order in which the realms will be served. */
  readonly #waiting = new Map<string, { readonly amount: number; admit(): void }[]>();

  constructor(capacity: number) {
    this.#free = capacity;
  }

  /**
   * Waits for an amount, which must not exceed the capacity. Returns a function that releases it,
   * and that is safe to call twice.
   */
  async take(realm: string, amount: number): Promise<() => void> {
    await new Promise<void>((admit) => {
      this.#waiting.set(realm, [...(this.#waiting.get(realm) ?? []), { amount, admit }]);
      this.#admit();
    });
    let held = amount;
    return () => {
      this.#free += held;
      held = 0;
      this.#admit();
    };
  }

  #admit(): void {
    for (const [realm, [next, ...rest]] of this.#waiting) {
      if (!next || next.amount > this.#free) return;
      this.#free -= next.amount;
      this.#waiting.delete(realm);
      if (rest.length > 0) this.#waiting.set(realm, rest);
      next.admit();
    }
  }
}
