// Access tokens for callers over HTTP. Tokens belong to the whole store, so they are kept in a
// reserved realm.

import { hash, randomBytes } from "node:crypto";
import type { Role, Scope } from "@foldwork/events";
import {
  defaultScope,
  FoldworkError,
  field,
  quote,
  roles,
  TokenAdded,
  TokenRevoked,
  tokenScope,
} from "@foldwork/events";
import type { CommandContext, Named } from "@foldwork/machines";
import { first, nameOf, pageOf, releaseLeasesOf } from "@foldwork/machines";
import type { Access, Page, PageOptions, Token } from "@foldwork/projections";
import {
  never,
  Pager,
  Rows,
  text,
  titled,
  tokenSchema,
  tokenShape,
  tokens,
} from "@foldwork/projections";
import { z } from "zod";
import { firstOf } from "../async/signals.ts";
import { Waiters } from "../feeds/waiters.ts";
import { findLast, only } from "../log/read.ts";
import { readCurrent } from "../read/reads.ts";
import { narrow, rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import { admit } from "../runtime.ts";
import { internalWork } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { engineOperation } from "../write/host.ts";
import type { Options } from "../write/options.ts";

const revocations = [TokenRevoked];

/** The options of `tokens.add`. */
export interface NewToken {
  readonly role: Role;
  /**
   * Restricts the token to one realm. If only `namespace` is given, the realm is the default one.
   */
  readonly realm?: string;
  readonly namespace?: string;
  /** Restricts a `read` token to these projections. It then reads neither the log nor anything else. */
  readonly projections?: readonly Named[];
  readonly expiresAt?: Date | string;
}

/** The access that a token grants. Return it from `authorize`. */
export interface TokenGrant extends Partial<Scope> {
  readonly name: string;
  readonly role: Role;
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
  readonly projections?: readonly string[];
  /**
   * When the token was created. This field ensures that no lease the caller takes outlasts the
   * token.
   */
  readonly issuedAt: string;
  /** Resolves when the token is revoked or expires, or the signal aborts. */
  ended(signal: AbortSignal): Promise<void>;
}

/** The store's access tokens. Only the root engine manages them, and never over HTTP. */
export interface Tokens {
  /** Creates a token. Its secret, `token`, is returned only this once. */
  add(
    name: string,
    options: NewToken & { readonly actor?: string },
  ): Promise<Token & { readonly token: string }>;
  /** Lists the tokens in order of name, including expired ones. */
  list(page?: PageOptions): Promise<Page<Token>>;
  /** Removes a token, ends its open streams and waits, and releases the work that it holds. */
  revoke(name: string, options?: { readonly actor?: string }): Promise<Token>;
  /** Returns the grant for a secret, or `undefined` if its token is unknown, revoked or expired. */
  verify(secret: string): Promise<TokenGrant | undefined>;
}

const access: Access = { scope: tokenScope, root: true };
const hashOf = (secret: string): string => hash("sha256", secret, "hex");
const name = z
  .string()
  .regex(/^[\w.@:/-]{1,100}$/, "must be at most 100 letters, digits and the signs _ . @ : / -");
const scopeName = field.id.nullable().default(null);

const reading = <T>(runtime: Runtime, read: (rows: Rows) => Promise<T>): Promise<T> =>
  readCurrent(runtime, (source) => read(new Rows(source, access)));

function writing<T>(
  { writer }: Host,
  options: Options,
  run: (ctx: CommandContext) => Promise<T>,
): Promise<T> {
  return writer.submit(internalWork("tokens", access, run, options));
}

export const tokenOperations = {
  add: engineOperation({
    name: "tokens.add",
    kind: "command",
    right: "admin",
    localOnly: true,
    summary: "Create a token for callers over HTTP, and return its secret once",
    args: ["name"],
    input: z.strictObject({
      name,
      role: z.enum(roles).describe("what it may do"),
      realm: scopeName.describe("the one realm that it opens"),
      namespace: scopeName.describe("the one namespace that it opens"),
      projections: field
        .listOf(
          z.preprocess((one: Named) => nameOf(one), field.id),
          100,
        )
        .optional()
        .describe("the only projections that it reads"),
      expiresAt: field.time.nullable().default(null).describe("when it ends"),
    }),
    output: titled("IssuedToken", { ...tokenShape, token: text }),
    async run(host, input, options) {
      if (options.requestId)
        throw new FoldworkError(
          "invalid_input",
          "tokens.add takes no requestId, which would put the secret in the log",
        );
      if (input.projections && input.role !== "read")
        throw new FoldworkError(
          "invalid_input",
          "tokens.add: projections: such a token only reads, so its role must be read",
        );
      const secret = `fw_${randomBytes(32).toString("base64url")}`;
      const realm = input.realm ?? (input.namespace === null ? null : "default");
      if (realm !== null) narrow(rootAccess, { realm });
      return writing(host, options, async ({ rows, emit, now }) => {
        if ((input.expiresAt ?? never) <= rows.now)
          throw new FoldworkError("invalid_input", "tokens.add: expiresAt: must be in the future");
        if (await rows.get(tokens, input.name))
          throw new FoldworkError(
            "conflict",
            `token ${quote(input.name)} already exists; revoke it first`,
          );
        await emit([TokenAdded.of({ ...input, realm, hash: hashOf(secret) })]);
        return { ...input, realm, createdAt: now, token: secret };
      });
    },
  }),
  list: engineOperation({
    name: "tokens.list",
    kind: "query",
    right: "admin",
    localOnly: true,
    summary: "List the tokens",
    input: z.strictObject(field.page),
    output: pageOf(tokenSchema),
    run({ runtime }, page) {
      const pager = new Pager("tokens", page);
      return reading(runtime, (rows) =>
        pager.take(rows.scan(tokens, pager.scan), ({ row }) => row.token),
      );
    },
  }),
  revoke: engineOperation({
    name: "tokens.revoke",
    kind: "command",
    right: "admin",
    localOnly: true,
    summary: "Remove a token, and end its open streams and its leases",
    args: ["name"],
    input: z.strictObject({ name }),
    output: tokenSchema,
    cli: { examples: ["agent:a"] },
    run: (host, { name }, options) =>
      writing(host, options, async (ctx) => {
        const row = await ctx.rows.get(tokens, name);
        if (!row)
          throw new FoldworkError("not_found", `there is no token ${quote(name)}`, { id: name });
        await ctx.emit([TokenRevoked.of({ name })]);
        await endLeases(ctx, row.token);
        return row.token;
      }),
  }),
};

async function endLeases(
  ctx: CommandContext,
  { name, realm, namespace }: Pick<Token, "name" | "realm" | "namespace">,
): Promise<void> {
  const home = {
    realm: realm ?? defaultScope.realm,
    namespace: namespace ?? defaultScope.namespace,
  };
  const reach = realm === null ? "store" : namespace === null ? "realm" : "namespace";
  await releaseLeasesOf(ctx.within(home), name, reach);
}

/**
 * Releases the leases of the tokens that are revoked at the end of a restored log. An export up to
 * a `seq` ends with the later revocations of its tokens, which may still hold leases at that `seq`.
 */
export async function endLeasesOfRevoked(host: Host, head: number): Promise<void> {
  const { connection } = host.runtime;
  for (let seq = head; seq > 0; seq--) {
    const [last] = await connection.events(only(seq));
    if (last?.type !== TokenRevoked.type) return;
    const filter = { ...tokenScope, stream: last.stream };
    const added = await findLast(connection, filter, seq, ({ type }) => type === TokenAdded.type);
    if (added) await writing(host, {}, (ctx) => endLeases(ctx, JSON.parse(added.data)));
  }
}

export async function verifyToken(
  runtime: Runtime,
  secret: string,
): Promise<TokenGrant | undefined> {
  admit(runtime);
  const find = (): Promise<Token | undefined> =>
    reading(runtime, async (rows) => {
      const hit = await first(
        rows.scan(tokens, { index: "hash", equals: [hashOf(String(secret))], expected: 1 }),
      );
      return hit && (hit.row.token.expiresAt ?? never) > rows.now ? hit.row.token : undefined;
    });
  const token = await find();
  if (!token) return undefined;

  const { name, role, realm, namespace, projections, expiresAt, createdAt: issuedAt } = token;
  const isGone = async (): Promise<true | undefined> => ((await find()) ? undefined : true);
  const ended = (signal: AbortSignal): Promise<void> =>
    firstOf(
      signal,
      // If the store cannot confirm the token, treat the token as revoked.
      (race) =>
        Waiters.on(runtime, revocations)
          .wait(access.scope, `token/${name}`, isGone, { signal: race })
          .catch(() => {}),
      ...(expiresAt === null
        ? []
        : [(race: AbortSignal) => runtime.time.until(Date.parse(expiresAt), race)]),
    );
  const grant = { name, role, issuedAt, ended, ...(projections && { projections }) };
  if (realm === null) return { ...grant, allRealms: true };
  return namespace === null
    ? { ...grant, realm, allNamespaces: true }
    : { ...grant, realm, namespace };
}
