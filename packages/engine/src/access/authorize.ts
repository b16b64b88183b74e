// Checks the rights of an outside caller: an HTTP client, or an agent over MCP. A call on the
// engine itself is trusted, and is not checked.
//
// `authorize` first checks what needs no lock: that the operation is offered, that the caller's
// role has its `right`, that the input is within bounds, and that the work it uses is exposed. It
// returns the operation wrapped in the checks that read rows: the lease's holder, the exposure of
// what the command changes, the token's expiry and the caller's bindings. Those checks run under
// the write lock, in the command's own transaction. The operation's traits select each check.

import type { EventDefinition, NewEvent } from "@foldwork/events";
import {
  FoldworkError,
  field,
  isJsonObject,
  propertiesOf,
  quote,
  refuseStamp,
  validateNow,
} from "@foldwork/events";
import type { Command, CommandContext } from "@foldwork/machines";
import { withinBindings } from "@foldwork/machines";
import { z } from "zod";
import { readRows } from "../read/reads.ts";
import type { Host } from "../write/host.ts";
import type { AnyOperation } from "../write/invoke.ts";
import { requireCheckable, requireFewEntries } from "./bounds.ts";
import type { Exposed } from "./exposure.ts";
import { Exposure, isExposed } from "./exposure.ts";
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
    caller.projections?.includes(projection) ??
    (caller.role === "admin" || isExposed(exposed, projection));
  const found = operationNamed(runtime, name, isVisible);
  if (found.localOnly)
    throw new FoldworkError(
      "not_found",
      `${quote(name)} needs the store itself, and is not offered by a server`,
    );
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

const appendSchema = z.strictObject({
  events: field.listOf(
    z.strictObject({ type: z.string(), version: z.int().optional(), data: z.unknown() }),
    1000,
  ),
  expectedSeq: field.seq.optional(),
});

/** Authorizes an append, and finds the exposed definition of each event. */
export function authorizeAppend(
  caller: Caller,
  { events: exposed = [] }: Exposed,
  input: unknown,
): { events: NewEvent[]; expectedSeq?: number } {
  requireRight(caller, { name: "append", right: "work" }, {});
  requireCheckable(input, "an append");
  const { events, expectedSeq } = validateNow(appendSchema, input, "append");
  const definitionOf = ({ type, version }: (typeof events)[number]): EventDefinition => {
    const definition = exposed.find(
      (one) => one.type === type && one.version === (version ?? one.version),
    );
    if (definition) return definition;
    const which = exposed.some((one) => one.type === type) ? `version ${version} of ` : "";
    throw new FoldworkError(
      "forbidden",
      `${which}the event ${quote(type)} is not exposed to callers; see expose.events`,
    );
  };
  return {
    events: events.map((one) => ({ definition: definitionOf(one), data: one.data })),
    expectedSeq,
  };
}

export function exposedCommand({ commands }: Exposed, name: string): Command | undefined {
  return commands?.find((one) => `commands.${one.name}` === name);
}
