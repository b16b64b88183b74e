import type { Scope } from "@foldwork/events";
import { isReservedRealm, nextTurn } from "@foldwork/events";
import { comparePositions, encodeKey } from "@foldwork/projections";
import type { Connection } from "../store/port.ts";
import { readForgotten } from "./forgotten.ts";
import { searchWindow } from "./read.ts";

/**
 * Lists the scopes that have events. There is no index of scopes, since it would slow every write:
 * the first call scans the whole log, and later calls scan only the new events.
 */
export class SeenScopes {
  readonly #connection: Connection;
  readonly #seen = new Map<string, Scope>();
  #through = 0;
  #sealed = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.lineage.onLoss.add(() => this.#clear());
  }

  async all(): Promise<Scope[]> {
    const { seq } = await readForgotten(this.#connection);
    if (seq !== this.#sealed) this.#clear();
    this.#sealed = seq;
    for (const head = await this.#connection.head(); this.#through < head; await nextTurn()) {
      const through = Math.min(head, this.#through + searchWindow);
      for (const scope of await this.#connection.scopes(this.#through, through))
        if (!isReservedRealm(scope.realm))
          this.#seen.set(encodeKey([scope.realm, scope.namespace]), scope);
      this.#through = Math.max(this.#through, through);
    }
    return [...this.#seen]
      .sort(([a], [b]) => comparePositions(a, b))
      .map(([, scope]) => ({ ...scope }));
  }

  #clear(): void {
    this.#seen.clear();
    this.#through = 0;
  }
}
