// Realms and namespaces: moving a handle to another, and listing those that there are.

import {
  defaultScope,
  FoldworkError,
  field,
  isReservedRealm,
  nextTurn,
  quote,
  type Scope,
  validateNow,
} from "@foldwork/events";
import { type Access, comparePositions, encodeKey } from "@foldwork/projections";
import { z } from "zod";
import { readForgotten } from "../log/forgotten.ts";
import { searchWindow } from "../log/read.ts";
import type { Connection } from "../store/port.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to refuse
const scopeName = field.id.regex(/^[^\x00-\x1f]*$/, "must not hold control characters").optional();
const scopeInput = z.strictObject({ realm: scopeName, namespace: scopeName });

export const rootAccess: Access = { scope: defaultScope, root: true };

export function narrow({ scope, root }: Access, given: unknown): Access {
  const { realm = scope.realm, namespace = scope.namespace } = validateNow(
    scopeInput,
    given,
    "scope",
  );
  if (isReservedRealm(realm))
    throw new FoldworkError(
      "forbidden",
      `realm ${quote(realm)} is Foldwork's own; read its events on the root engine, with allRealms`,
    );
  if (root || realm === scope.realm) return { scope: { realm, namespace }, root: false };
  throw new FoldworkError(
    "forbidden",
    `this handle belongs to realm ${quote(scope.realm)}; scope the root engine instead`,
  );
}

/** No write pays for an index of scopes. The first call reads the whole log, and later ones what is new. */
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
