// How a caller from outside reaches the operations: by name, under its own name, and within its role.

import type { Awaitable } from "@foldwork/events";
import {
  FoldworkError,
  field,
  isJsonObject,
  quote,
  refuseStamp,
  validateNow,
  waitsUpToTimeout,
} from "@foldwork/events";
import type {
  Command,
  CommandOperation,
  CommandOptions,
  Declaration,
  Operation,
} from "@foldwork/machines";
import { atEntry, withinBindings } from "@foldwork/machines";
import { Rows } from "@foldwork/projections";
import { z } from "zod";
import { operationNamed } from "../read/named.ts";
import { readCurrent } from "../read/reads.ts";
import { admit } from "../runtime.ts";
import type { Recorder } from "../workers/report-recorder.ts";
import { asking, builtInWork, commandWork } from "../write/commands.ts";
import type { Host } from "../write/host.ts";
import { callingOn, submitTraced } from "../write/host.ts";
import { readOptions } from "../write/options.ts";
import { isEmpty, untilClaimed } from "../write/waiting-claim.ts";
import type { Work } from "../write/work.ts";
import { digestOf, perform, requireUnmoved } from "../write/work.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { requireCheckable, requireFewEntries } from "./bounds.ts";
import type { Exposed } from "./exposure.ts";
import { Exposure } from "./exposure.ts";
import type { OnEngine } from "./operations.ts";
import { hostOperations } from "./operations.ts";
import type { Caller } from "./rights.ts";
import {
  ownRequestId,
  requireHolder,
  requireRight,
  withCaller,
  withinTokensLife,
} from "./rights.ts";
import type { Part } from "./transaction.ts";
import { runParts } from "./transaction.ts";

export interface Door {
  /** `maxWaitMs` cuts a wait short, which the caller can then take up again under the same request id. */
  call(
    name: string,
    input: unknown,
    options?: CommandOptions,
    maxWaitMs?: number,
  ): Promise<unknown>;
  /** Several operations, all or none. */
  transaction(calls: unknown, options?: CommandOptions): Promise<unknown[]>;
  /** The input of a query on the past, once the caller has been found to have the right to it. */
  admitPast(name: string, input: unknown): unknown;
}

type Input = Record<string, unknown>;

const callsSchema = field.listOf(
  z.strictObject({ name: z.string(), input: z.unknown().optional() }),
  1000,
);

export function openDoor(
  host: Host & { readonly recorder: Recorder },
  caller: Caller,
  exposed: Exposed = {},
): Door {
  const { runtime, access } = host;
  const isAdmin = caller.role === "admin";
  const exposure = new Exposure(exposed, caller);

  const commandNamed = (name: string): Command | undefined =>
    exposed.commands?.find((one) => `commands.${one.name}` === name);

  function find(name: string): Operation | OnEngine {
    const projection = /^projections\.(.+)\.\w+$/.exec(name)?.[1];
    const isHidden =
      projection !== undefined && !isAdmin && !exposed.projections?.includes(projection);
    if (isHidden || name.startsWith("tokens."))
      throw new FoldworkError("not_found", `there is no operation ${quote(name)} here`);
    const onHost = hostOperations.find((one) => one.name === name);
    if (onHost) return onHost;
    const operation = operationNamed(runtime, name);
    return caller.name === undefined ? operation : withinBindings(operation, caller.name);
  }

  function admitted(operation: Declaration, given: unknown = {}): Input {
    if (!isJsonObject(given))
      throw new FoldworkError(
        "invalid_input",
        `${operation.name}: expected an object, not ${quote(given)}`,
      );
    requireRight(caller, operation, given);
    refuseStamp(given, operation.name);
    requireFewEntries([given], operation.name);

    if (operation.name === "requests.get") return { ...given, id: ownRequestId(caller, given.id) };
    return withCaller(caller, operation, given);
  }

  const stamped = ({ requestId, ...options }: CommandOptions = {}): CommandOptions => ({
    ...options,
    actor: caller.name,
    requestId: requestId === undefined ? undefined : ownRequestId(caller, requestId),
  });

  /** A command of the log as work for the writer, with the checks that need the lock. */
  async function workOf(
    operation: CommandOperation,
    input: Input,
    options: CommandOptions | undefined,
  ): Promise<Work<unknown>> {
    const exposedInput = await exposure.admit(operation.name, input);
    const work = builtInWork(access, withinTokensLife(operation, caller), exposedInput, options);
    const run = async (writeScope: WriteScope): Promise<unknown> => {
      const rows = new Rows(writeScope, access);
      await requireHolder(writeScope, rows, caller, operation, input);
      return exposure.guard(writeScope, rows, operation, input, () => work.run(writeScope));
    };
    return { ...work, run, isUnrecorded: /\.claim\w*$/.test(operation.name) ? isEmpty : undefined };
  }

  function ownWork(
    command: Command,
    input: unknown,
    options: CommandOptions | undefined,
  ): Awaitable<Work<unknown>> {
    requireRight(caller, { name: `commands.${command.name}`, right: command.right ?? "admin" }, {});
    requireCheckable(input, `the input of command ${quote(command.name)}`);
    return commandWork(access, command, input, options);
  }

  async function call(
    name: string,
    given: unknown,
    options?: CommandOptions,
    maxWaitMs?: number,
  ): Promise<unknown> {
    admit(runtime);
    const command = commandNamed(name);
    if (command) return submitTraced(host, await ownWork(command, given, stamped(options)));
    const operation = find(name);
    const input = admitted(operation, given);
    const cutShort = (field: string): Input =>
      maxWaitMs === undefined || Number(input[field]) <= maxWaitMs
        ? input
        : { ...input, [field]: maxWaitMs };
    if (operation.kind === "query" || "outsideLog" in operation) refuseUnused(name, options);
    if (isOnHost(operation)) {
      const { kind, outsideLog, inBatches } = operation;
      if (name === "telemetry.report")
        await readCurrent(runtime, (source) =>
          exposure.admitReport(new Rows(source, access), input),
        );
      const own =
        kind === "query"
          ? { signal: options?.signal }
          : stamped(inBatches ? { ...options, requestId: undefined } : options);
      return callingOn(host)(
        operation,
        waitsUpToTimeout(name) ? cutShort("timeoutMs") : input,
        outsideLog ? undefined : own,
      );
    }
    if (operation.kind === "query")
      return asking((read) => readCurrent(runtime, (source) => read(new Rows(source, access))))(
        operation,
        input,
      );
    const work = await workOf(operation, input, stamped(options));
    return operation.hasWork && input.waitMs
      ? untilClaimed(host, operation, cutShort("waitMs"), work)
      : submitTraced(host, work);
  }

  async function part({ name, input: given }: z.output<typeof callsSchema>[number]): Promise<Part> {
    const command = commandNamed(name);
    if (command) return { command: await ownWork(command, given, undefined) };
    const operation = find(name);
    const input = admitted(operation, given);
    if (isOnHost(operation) || input.waitMs)
      throw new FoldworkError(
        "invalid_input",
        `${name} cannot be part of a transaction${input.waitMs ? " with waitMs" : ""}`,
      );
    if (operation.kind === "command") return { command: await workOf(operation, input, undefined) };
    return { query: (rows) => asking((read) => read(rows))(operation, input) };
  }

  async function transaction(given: unknown, options?: CommandOptions): Promise<unknown[]> {
    admit(runtime);
    const name = "transaction";

    requireRight(caller, { name, right: "comment" }, {});
    const calls = validateNow(callsSchema, given, "operations");
    requireFewEntries(
      calls.filter((one) => !commandNamed(one.name)).map(({ input }) => input),
      "a transaction",
    );
    const parts: Part[] = [];
    for (const [index, one] of calls.entries()) parts.push(await part(one).catch(atEntry(index)));
    const own = readOptions(stamped(options), name);
    const commands = parts.flatMap((one) => ("command" in one ? one.command : []));
    if (commands.length === 0)
      return readCurrent(runtime, async (source) => {
        requireUnmoved("the log", own.expectedHead, source.head);
        return runParts(parts, source, access);
      });
    const run = (writeScope: WriteScope): Promise<unknown[]> =>
      runParts(parts, writeScope, access, (work) => perform(writeScope, work));
    const runsUserCode = commands.some((work) => work.runsUserCode);
    return submitTraced(host, {
      name,
      access,
      options: own,
      digest: digestOf(own, () => calls),
      runsUserCode,
      run,
    });
  }

  function admitPast(name: string, input: unknown): unknown {
    const operation = find(name);
    if (isOnHost(operation) || operation.kind === "command")
      throw new FoldworkError("invalid_input", `at: ${name} cannot read the past`);
    return admitted(operation, input);
  }

  return { call, transaction, admitPast };
}

/** An operation that appends no event has no use for these. A request id is harmless, as a repeat does the same. */
function refuseUnused(name: string, options: CommandOptions | undefined): void {
  const unused = (["meta", "expectedHead"] as const).find((key) => options?.[key] !== undefined);
  if (unused)
    throw new FoldworkError("invalid_input", `${name} appends no event, so it takes no ${unused}`);
}

function isOnHost(operation: Operation | OnEngine): operation is OnEngine {
  return hostOperations.some((one) => one === operation);
}
