import type { Scope } from "@foldwork/events";
import { isReservedRealm } from "@foldwork/events";
import type { Reach } from "@foldwork/projections";
import type { Sources } from "./sources.ts";

/** Where a command has read and written. That decides who may see the result that its `requestId` records. */
export class Footprint {
  /** Whether it went beyond its caller's namespace. */
  isWide = false;
  /** The realms that it named or wrote to. */
  readonly realms = new Set<string>();
  /** Whether it read across realms, so that what it made of that may be of any. */
  spansStore = false;
  /** Kept for the user's code, whose result may have any shape. */
  readonly sources: Sources | undefined;
  readonly #home: Scope;

  constructor(home: Scope, sources?: Sources) {
    this.sources = sources;
    this.#home = home;
  }

  read(reach: Reach): void {
    this.isWide ||= reach !== "namespace";
    this.spansStore ||= reach === "store";
    if (reach === "realm") this.realms.add(this.#home.realm);
  }

  /** A transaction begins with a handle on its caller's scope, so only a write counts there. */
  add({ realm, namespace }: Scope, how: "handle" | "write"): void {
    const isHome = realm === this.#home.realm && namespace === this.#home.namespace;
    if (isReservedRealm(realm) || (isHome && how === "handle")) return;
    this.realms.add(realm);
    this.isWide ||= !isHome;
  }
}
