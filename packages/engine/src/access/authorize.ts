// Checks the rights of an outside caller: an HTTP client, or an agent over MCP. A call on the
// engine itself is trusted, and is not checked.
//
// `authorize` first checks what needs no lock: that the operation is offered, that the caller's
// role has its `right`, that the input is within bounds, and that the work it uses is exposed. It
// returns the operation wrapped in the checks that read rows: the lease's holder, the exposure of
// what the command changes, the token's expiry and the caller's bindings. Those checks run under
// the write lock, in the command's own transaction. The operation's traits select each check.

import { FoldworkError, isJsonObject, propertiesOf, quote, refuseStamp } from "@foldwork/events";
import type { Command, CommandContext } from "@foldwork/machines";
import { withinBindings } from "@foldwork/machines";
import { readRows } from "../read/reads.ts";
import type { Host } from "../write/host.ts";
import type { AnyOperation } from "../write/invoke.ts";
import { noSuchOperation } from "../write/invoke.ts";
import { requireCheckable, requireFewEntries } from "./bounds.ts";
import type { Exposed } from "./exposure.ts";
import { Exposure } from "./exposure.ts";
import { operationNamed } from "./registry.ts";
import type { Caller } from "./rights.ts";
import { capLeaseAtTokenExpiry, requireHolder, requireRight, withCaller } from "./rights.ts";

/** An authorized call, ready for `invoke`. */
export interface Authorized {
  readonly operation: AnyOperation;
  readonly input: Record<string, unknown>;
}

export async function authorize(
  { runtime, access }: Host,
  caller: Caller,
  exposed: Exposed,
  { name, input: given = {} }: { name: string; input?: unknown },
): Promise<Authorized> {
  const isVisible = (projection: string): boolean =>
    caller.role === "admin" || (exposed.projections?.includes(projection) ?? false);
  const found = operationNamed(runtime, name, isVisible);
  if (found.localOnly) throw noSuchOperation(name);
  if (!isJsonObject(given))
    throw new FoldworkError("invalid_input", `${name}: expected an object, not ${quote(given)}`);
  requireRight(caller, found, given);
  refuseStamp(given, name);
  requireFewEntries([given], name);

  const exposure = new Exposure(exposed, caller);
  const input = await exposure.admit(found, withCaller(caller, found, given));
  if ("onEngine" in found) {
    if (found.exposure === "reportedItem")
      await readRows(runtime, access, (rows) => exposure.admitReport(rows, input));
    return { operation: found, input };
  }

  const bound = caller.name === undefined ? found : withinBindings(found, caller.name);
  if (bound.kind === "query") return { operation: bound, input };
  const command = capLeaseAtTokenExpiry(bound, caller);
  const run = async (ctx: CommandContext, valid: unknown): Promise<unknown> => {
    const fields = propertiesOf(valid);
    await requireHolder(ctx, caller, command, fields);
    return exposure.guard(ctx, command, fields, () => command.run(ctx, valid));
  };
  return { operation: { ...command, run, retriesWhenEmpty: command.claims }, input };
}

/**
 * Authorizes a call of one of the user's exposed commands. Returns `undefined` if no exposed
 * command has this name.
 */
export function authorizeCommand(
  caller: Caller,
  exposed: Exposed,
  { name, input }: { name: string; input?: unknown },
): Command | undefined {
  const command = exposedCommand(exposed, name);
  if (!command) return undefined;
  requireRight(caller, { name, right: command.right ?? "admin" }, {});
  requireCheckable(input, `the input of command ${quote(command.name)}`);
  return command;
}

export function exposedCommand({ commands }: Exposed, name: string): Command | undefined {
  return commands?.find((one) => `commands.${one.name}` === name);
}
