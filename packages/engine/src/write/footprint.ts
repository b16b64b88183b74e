import type { Scope } from "@foldwork/events";
import { isReservedRealm } from "@foldwork/events";

/** Where a command has read and written. That decides who may see the result that its `requestId` records. */
export class Footprint {
  /** Whether it went beyond its caller's namespace. */
  isWide = false;
  /** The realms that it named or wrote to. */
  readonly realms = new Set<string>();
  readonly #home: Scope;

  constructor(home: Scope) {
    this.#home = home;
  }

  add({ realm, namespace }: Scope): void {
    if (isReservedRealm(realm)) return;
    this.realms.add(realm);
    this.isWide ||= realm !== this.#home.realm || namespace !== this.#home.namespace;
  }
}
