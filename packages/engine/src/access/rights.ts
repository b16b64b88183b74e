import type { Role } from "@foldwork/events";
import {
  checkId,
  EdgeLinked,
  FoldworkError,
  hasProperty,
  isJsonObject,
  itemStream,
  propertyOf,
  quote,
  sameJson,
  tokenScope,
} from "@foldwork/events";
import type {
  CommandContext,
  CommandOperation,
  Declaration,
  OperationRight,
} from "@foldwork/machines";
import { bindingOf, first } from "@foldwork/machines";
import { items, type Rows, tokens } from "@foldwork/projections";
import { hasRight } from "./roles.ts";

// The checks of `authorize` that depend on the caller's name and role.

/** An outside caller, such as an HTTP client. A caller without a name may only read. */
export interface Caller {
  readonly name?: string;
  readonly role?: Role;
  /**
   * When the caller's access token was created. Set only if the caller uses one of the store's
   * tokens.
   */
  readonly issuedAt?: string;
  /** If set, the caller may read these projections as they are now, and do nothing else. */
  readonly projections?: readonly string[];
}

/** Throws if the caller is limited to projections, and `what` is not one of them or one of their queries. */
export function requireWithinProjections(
  { projections }: Caller,
  what: string,
  projection?: string,
): void {
  if (!projections || (projection !== undefined && projections.includes(projection))) return;
  throw new FoldworkError(
    "forbidden",
    `this caller may only read the projections ${projections.map((name) => quote(name)).join(", ")}, and may not use ${quote(what)}`,
  );
}

type Input = Record<string, unknown>;

/**
 * The options that only an admin may use, because they affect work that the caller does not hold.
 */
const adminOnlyOptions = ["force", "cascade"];

export function requireRight(
  caller: Caller,
  operation: { name: string; right: OperationRight },
  input: Input,
): void {
  const { name, role = "read" } = caller;
  requireWithinProjections(
    caller,
    operation.name,
    /^projections\.(.+)\.\w+$/.exec(operation.name)?.[1],
  );
  const refuse = (what: string): never => {
    throw new FoldworkError(
      "forbidden",
      `${name === undefined ? "this caller" : quote(name)} has the role ${role}, which may not use ${what}`,
      { role },
    );
  };
  if (!hasRight(role, operation.right)) refuse(operation.name);
  const option = adminOnlyOptions.find((one) => input[one]);
  if (option && role !== "admin") refuse(`${operation.name} with ${option}`);
}

/**
 * Returns the input with the caller's name as its owner or author, or as the prefix of the request
 * id that it looks up.
 */
export function withCaller(caller: Caller, operation: Declaration, input: Input): Input {
  const { name } = caller;
  if (operation.subject === "request") return { ...input, id: ownRequestId(caller, input.id) };
  if (operation.kind === "query") return input;
  const fields = propertyOf(operation.input, "shape");
  if (hasProperty(fields, "owner")) return { ...input, owner: name };
  if (hasProperty(fields, "author")) return { ...input, author: name };
  const { evidence } = input;
  const isAuthored = hasProperty(propertyOf(propertyOf(fields, "evidence"), "shape"), "author");
  return isAuthored && isJsonObject(evidence)
    ? { ...input, evidence: { ...evidence, author: name } }
    : input;
}

/**
 * Prefixes a request id with the caller's name. A repeat returns the first call's result, so
 * callers must not share ids.
 */
export function ownRequestId({ name = "" }: Caller, id: unknown): string {
  return `@${name.length}:${name}:${checkId(id, "a request id", 128)}`;
}

/**
 * Throws unless the caller holds the work that the command changes, or has another right to it. Any
 * reader can see a lease's token, so a token counts only if the caller is also the owner named in
 * its claim.
 */
export async function requireHolder(
  { rows, events }: CommandContext,
  { name, role }: Caller,
  { right, binding, creatorMay, removesEdge }: Declaration,
  input: Input,
): Promise<void> {
  const { id, token } = input;
  if (Number.isSafeInteger(token) && Number(token) > 0) {
    const through = Math.min(Number(token), rows.source.head);
    const claim = await first(events({ after: Number(token) - 1, through }));
    const owner = claim?.type.endsWith(".claimed") ? propertyOf(claim.data, "owner") : name;
    if (owner !== name)
      throw new FoldworkError(
        "forbidden",
        `the lease with token ${token} is not that of ${quote(name)}`,
        { token },
      );
  }
  if (role === "admin" || name === undefined) return;
  if (removesEdge) return requireOwnEdge(rows, name, input);
  if (right !== "hold") return;
  const item = await rows.get(items, String(id));
  if (!item || item.lease?.owner === name) return;
  // A binding's own rights are checked as the command runs.
  if (binding !== "ignored" && (await bindingOf(rows, name, id))) return;
  if (creatorMay && !item.lease && (await isCreatedBy(rows, name, item.id))) return;
  // The token of a lease that has ended can still free the slot that it kept, and do nothing else.
  if (token !== undefined && item.slot?.token === token) return;
  // A holder that has lost its lease gets `lease_lost`, as it would from the library.
  const code = token === undefined ? "forbidden" : "lease_lost";
  throw new FoldworkError(code, `${quote(name)} does not hold item ${quote(id)}; claim it first`, {
    id,
  });
}

async function isCreatedBy(rows: Rows, name: string, id: string): Promise<boolean> {
  return (await first(rows.source.stream(rows.scope, itemStream(id), 0)))?.actor === name;
}

/**
 * Throws unless the caller created the edge, or holds, is bound to or created the edge's item. That
 * item is the blocked one for a `blocks` edge, and `from` for any other.
 */
async function requireOwnEdge(rows: Rows, name: string, { kind, from, to }: Input): Promise<void> {
  const id = String(kind === "blocks" ? to : from);
  const item = await rows.get(items, id);
  if (!item || item.lease?.owner === name || (await bindingOf(rows, name, id))) return;
  let isOwn = await isCreatedBy(rows, name, id);
  for await (const event of isOwn ? [] : rows.source.stream(rows.scope, itemStream(id), 0))
    if (EdgeLinked.is(event) && sameJson(event.data, { kind, from, to }))
      isOwn = event.actor === name;
  if (!isOwn) {
    const message = `${quote(name)} did not make that edge, and neither holds nor made item ${quote(id)}`;
    throw new FoldworkError("forbidden", message, { id });
  }
}

/**
 * Wraps a command that takes or renews a lease, so that the lease expires no later than the
 * caller's access token.
 */
export function capLeaseAtTokenExpiry(
  operation: CommandOperation,
  { name = "", issuedAt }: Caller,
): CommandOperation {
  if (issuedAt === undefined || !propertyOf(propertyOf(operation.input, "shape"), "leaseMs"))
    return operation;
  return {
    ...operation,
    async run(ctx, input) {
      const { token } = (await ctx.rows.within(tokenScope).get(tokens, name)) ?? {};
      const leftMs = token?.expiresAt
        ? Date.parse(token.expiresAt) - Date.parse(ctx.now)
        : undefined;
      // The access token was valid when the request arrived, but for a waiting claim that may be
      // long ago.
      if (token?.createdAt !== issuedAt || (leftMs ?? 1) <= 0)
        throw new FoldworkError(
          "forbidden",
          `the token ${quote(name)} was revoked, or has expired`,
        );
      if (leftMs === undefined || !isJsonObject(input)) return operation.run(ctx, input);
      return operation.run(ctx, {
        ...input,
        leaseMs: Math.min(leftMs, Number(input.leaseMs ?? leftMs)),
      });
    },
  };
}
