// Grants, which say what a caller may see, and the check of a request's scope against its grant.
import type { LoggedEvent, Role } from "@foldwork/engine";
import { type Engine, FoldworkError, type Scope, type ScopedEngine } from "@foldwork/engine";
import { propertiesOf } from "@foldwork/engine/catalogue";
import { z } from "zod";
import type { Parameters } from "./parameters.ts";

/**
 * What a caller may see and do. By default a grant covers one namespace, `default` unless named.
 */
export interface Grant extends Partial<Scope> {
  /** Every namespace of the realm. */
  readonly allNamespaces?: boolean;
  /** The whole store, with the details of its faults. */
  readonly allRealms?: boolean;
  /**
   * The owner, author and actor of the caller's commands. Requires a `role`. A caller with neither
   * may only read.
   */
  readonly name?: string;
  /** What the caller may do. Requires a `name`. */
  readonly role?: Role;
  /**
   * Limits the caller to the events of these streams, where `*` matches anything. The caller can
   * then use only the feed.
   */
  readonly streams?: readonly string[];
  /** Limits the caller to events of these types, in the same way as `streams`. */
  readonly types?: readonly string[];
  /**
   * Limits the caller to reading these projections, whether or not they are exposed. It then reads
   * neither the log nor anything else.
   */
  readonly projections?: readonly (string | { readonly name: string })[];
  /**
   * When the token was issued, as `tokens.verify` returns it. If set, no lease that the caller
   * takes outlasts the token.
   */
  readonly issuedAt?: string;
  /**
   * Resolves when the grant is no longer valid, which ends the caller's streams and waits. The
   * signal aborts when the notification is no longer needed.
   */
  ended?(signal: AbortSignal): Promise<unknown>;
}

/** A definition, or its name. */
export const named = z.union([
  z.string(),
  z.object({ name: z.string() }).transform(({ name }) => name),
]);

/** The kinds of route that a limited grant may use. */
export type RouteKind = "feed" | "queries";

const grantSchema = z
  .strictObject({
    realm: z.string().default("default"),
    namespace: z.string().default("default"),
    allNamespaces: z.boolean().default(false),
    allRealms: z.boolean().default(false),
    name: z
      .string()
      .refine((name) => name !== "" && Buffer.byteLength(name) <= 100, "must have 1 to 100 bytes")
      .optional(),
    role: z.enum(["read", "work", "review", "admin"]).optional(),
    issuedAt: z.string().optional(),
    streams: z.array(z.string()).optional(),
    types: z.array(z.string()).optional(),
    projections: z.array(named).optional(),
    ended: z.custom<Grant["ended"]>((ended) => typeof ended === "function").optional(),
  })
  .refine(
    ({ name, role }) => (name === undefined) === (role === undefined),
    "a name and a role go together",
  );

export class Caller {
  readonly #grant: z.output<typeof grantSchema>;

  /** Throws on a malformed grant, which is a server error and grants no access. */
  constructor(grant: Grant) {
    const { data, error } = grantSchema.safeParse(grant);
    if (error) throw new TypeError(`authorize must return a grant: ${z.prettifyError(error)}`);
    this.#grant = data;
  }

  get identity(): Pick<z.output<typeof grantSchema>, "name" | "role" | "issuedAt" | "projections"> {
    const { name, role, issuedAt, projections } = this.#grant;
    return { name, role, issuedAt, projections };
  }

  /**
   * The key under which the caller's use of the server is counted: its realm, or "" for callers who
   * see the whole store.
   */
  get tenant(): string {
    return this.seesAll ? "" : this.#grant.realm;
  }

  /** Throws if the grant is limited to other kinds of route. */
  requireRoute(kind: RouteKind | undefined): void {
    const { streams, types, projections } = this.#grant;
    const only = { feed: (streams ?? types) !== undefined, queries: projections !== undefined };
    if (!(only.feed || only.queries) || (kind && only[kind])) return;
    const what = [only.feed && "/events", only.queries && "its projections"].filter(Boolean);
    throw new FoldworkError("forbidden", `this caller may only read ${what.join(" and ")}`);
  }

  /** Whether an event in the caller's scope also matches the grant's streams and types. */
  follows({ stream, type }: LoggedEvent): boolean {
    const isAmong = (patterns: readonly string[] | undefined, text: string): boolean =>
      patterns?.some((one) => fits(one, text)) ?? true;
    return isAmong(this.#grant.streams, stream) && isAmong(this.#grant.types, type);
  }

  /** Ends a stream or a wait when the grant ends. */
  watch(life: AbortController): void {
    const end = (): void => life.abort(grantEnded);
    this.#grant.ended?.(life.signal).then(end, end);
  }

  /** All that a caller sees who does not see the whole store. */
  get reach(): Scope & { allNamespaces: boolean } {
    const { realm, namespace, allNamespaces } = this.#grant;
    return { realm, namespace, allNamespaces };
  }

  /** The widest scope that the caller may see. */
  get extent(): "store" | "realm" | "namespace" {
    return this.seesAll ? "store" : this.#grant.allNamespaces ? "realm" : "namespace";
  }

  get seesAll(): boolean {
    return this.#grant.allRealms;
  }

  sees({ realm, namespace }: Scope): boolean {
    const grant = this.#grant;
    if (grant.allRealms) return true;
    return realm === grant.realm && (grant.allNamespaces || namespace === grant.namespace);
  }

  /**
   * Takes `realm` and `namespace` out of the parameters, and returns the engine for that scope.
   * Throws `forbidden` if the request reaches beyond the grant.
   */
  enter(engine: Engine, parameters: Parameters): ScopedEngine {
    const grant = this.#grant;
    const realm = parameters.text("realm") ?? grant.realm;
    const namespace = parameters.text("namespace") ?? grant.namespace;
    if (!this.sees({ realm, namespace })) throw beyond("that realm and namespace");
    const isWhole = this.seesAll && realm === engine.realm && namespace === engine.namespace;
    return this.reaching(
      engine,
      isWhole ? engine : engine.scope({ realm, namespace }),
      parameters.rest,
    );
  }

  /**
   * Returns the engine to run an input on: the root for `allRealms`, and otherwise `scoped`. Throws
   * `forbidden` if the input's `allRealms` or `allNamespaces` exceeds the grant.
   */
  reaching(root: Engine, scoped: ScopedEngine, input: unknown): ScopedEngine {
    const grant = this.#grant;
    const { allNamespaces, allRealms } = propertiesOf(input);
    if (allRealms && !grant.allRealms) throw beyond("every realm");
    if (allNamespaces && !grant.allRealms && !grant.allNamespaces) throw beyond("every namespace");
    return allRealms ? root : scoped;
  }
}

export const grantEnded = Symbol("the grant has ended");

export function fits(pattern: string, text: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return text === first;
  let at = text.startsWith(first) ? first.length : -1;
  for (const part of rest)
    at = at < 0 || text.indexOf(part, at) < 0 ? -1 : text.indexOf(part, at) + part.length;
  return at >= 0 && text.length - last.length >= at && text.endsWith(last);
}

function beyond(what: string): FoldworkError {
  return new FoldworkError("forbidden", `this caller may not see ${what}`);
}
