import type { Scope } from "@foldwork/events";
import { isReservedRealm } from "@foldwork/events";
import type { Reach } from "@foldwork/projections";
import type { Sources } from "./sources.ts";

/**
 * The scopes that a command has read and written. They decide who may see the result that is
 * recorded under its `requestId`.
 */
export class Footprint {
  /** Whether the command went beyond its caller's namespace. */
  isWide = false;
  /** The realms that the command named or wrote to. */
  readonly realms = new Set<string>();
  /** Whether the command read across realms, so that its result may hold data from any realm. */
  spansStore = false;
  /**
   * The entities that the command read or wrote. Tracked only for user code, whose result may have
   * any shape.
   */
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

  /**
   * Records a use of a scope. Every transaction starts with a handle on its caller's scope, so in
   * that scope only a write counts.
   */
  add({ realm, namespace }: Scope, how: "handle" | "write"): void {
    const isHome = realm === this.#home.realm && namespace === this.#home.namespace;
    if (isReservedRealm(realm) || (isHome && how === "handle")) return;
    this.realms.add(realm);
    this.isWide ||= !isHome;
  }
}
