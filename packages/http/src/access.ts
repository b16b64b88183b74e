// What a caller may see, and the part of that which a request asks for.
import { type Engine, FoldworkError, type Scope, type ScopedEngine } from "@foldwork/engine";
import { z } from "zod";
import type { Parameters } from "./parameters.ts";

/** What a caller may see: one namespace, `default` unless it is named, or more. */
export interface Grant extends Partial<Scope> {
  /** Every namespace of the realm. */
  readonly allNamespaces?: boolean;
  /** The whole store, with the details of its faults. */
  readonly allRealms?: boolean;
}

const grantSchema = z.strictObject({
  realm: z.string().default("default"),
  namespace: z.string().default("default"),
  allNamespaces: z.boolean().default(false),
  allRealms: z.boolean().default(false),
});

export class Caller {
  readonly #grant: z.output<typeof grantSchema>;

  /** A grant that is not understood is the server's fault, and opens nothing. */
  constructor(grant: Grant) {
    const { data, error } = grantSchema.safeParse(grant);
    if (error) throw new TypeError(`authorize must return a grant: ${z.prettifyError(error)}`);
    this.#grant = data;
  }

  get seesAll(): boolean {
    return this.#grant.allRealms;
  }

  sees({ realm, namespace }: Scope): boolean {
    const grant = this.#grant;
    if (grant.allRealms) return true;
    return realm === grant.realm && (grant.allNamespaces || namespace === grant.namespace);
  }

  /** Takes `realm` and `namespace` out of the parameters, and refuses what reaches beyond the grant. */
  enter(engine: Engine, parameters: Parameters): ScopedEngine {
    const grant = this.#grant;
    const realm = parameters.text("realm") ?? grant.realm;
    const namespace = parameters.text("namespace") ?? grant.namespace;
    const { allNamespaces, allRealms } = parameters.rest;
    if (!this.sees({ realm, namespace })) throw beyond("that realm and namespace");
    if (allRealms && !grant.allRealms) throw beyond("every realm");
    if (allNamespaces && !grant.allRealms && !grant.allNamespaces) throw beyond("every namespace");
    return allRealms ? engine : engine.scope({ realm, namespace });
  }
}

function beyond(what: string): FoldworkError {
  return new FoldworkError("forbidden", `this caller may not see ${what}`);
}
