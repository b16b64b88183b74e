// Shares what the server has among realms, so that none can use up another's part.

/** Something that is refused when there is no more of it, such as connections. */
export class Allowance {
  readonly #most: number;
  readonly #byRealm = new Map<string, number>();
  #total = 0;

  constructor(most: number) {
    this.#most = most;
  }

  /**
   * Takes an amount, and gives what puts it back; or nothing if there is no room. Once `most` is in
   * use, as much again is kept for the realms that have little.
   */
  take(realm: string, amount = 1): (() => void) | undefined {
    const own = this.#byRealm.get(realm) ?? 0;
    const hasLittle = own === 0 || own + amount <= this.#most / 10;
    if (this.#total + amount > (hasLittle ? 2 : 1) * this.#most) return undefined;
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

/** Something that is waited for when there is no more of it. The realms that wait take turns. */
export class FairSemaphore {
  #free: number;
  /** In the order of their turns. */
  readonly #waiting = new Map<string, { readonly amount: number; admit(): void }[]>();

  constructor(most: number) {
    this.#free = most;
  }

  /** Waits for an amount, which is no more than `most`, and gives what puts it back. That may be called twice. */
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
