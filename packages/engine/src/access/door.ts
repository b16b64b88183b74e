// How a caller from outside reaches the operations: by name, under its own name, and within its role.

import type { Awaitable } from "@foldwork/events";
import { FoldworkError, field, isJsonObject, quote, validateNow } from "@foldwork/events";
import type {
  Command,
  CommandOperation,
  CommandOptions,
  Declaration,
  JobType,
  Operation,
} from "@foldwork/machines";
import { atEntry, checkInput, kindOfJob, withRetry } from "@foldwork/machines";
import { Rows } from "@foldwork/projections";
import { z } from "zod";
import type { OnEngine } from "../catalogue/operations.ts";
import { hostOperations } from "../catalogue/operations.ts";
import { operationNamed } from "../runtime/named.ts";
import { readCurrent } from "../runtime/reads.ts";
import { admit } from "../runtime/runtime.ts";
import type { Recorder } from "../telemetry/recorder.ts";
import { isEmpty, untilClaimed } from "../workers/waiting.ts";
import { asking, builtInWork, commandWork } from "../write/commands.ts";
import type { Frame } from "../write/frame.ts";
import type { Host } from "../write/host.ts";
import { callingOn, submitTraced } from "../write/host.ts";
import { readOptions } from "../write/options.ts";
import type { Work } from "../write/work.ts";
import { digestOf, perform } from "../write/work.ts";
import type { Caller } from "./rights.ts";
import { ownRequestId, requireHolder, requireRight, signed } from "./rights.ts";

/** What of the user's own is offered to callers. An admin may also use any job and projection. */
export interface Exposed {
  /** Each is `commands.NAME`, for the role in its `right`. */
  readonly commands?: readonly Command[];
  /** The jobs that may be enqueued and claimed. The input of one that is given by its definition is checked. */
  readonly jobs?: readonly (string | JobType)[];
  /** The names of the projections that may be read. */
  readonly projections?: readonly string[];
}

export interface Door {
  call(name: string, input: unknown, options?: CommandOptions): Promise<unknown>;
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

  const commandNamed = (name: string): Command | undefined =>
    exposed.commands?.find((one) => `commands.${one.name}` === name);

  function find(name: string): Operation | OnEngine {
    const projection = /^projections\.(.+)\.\w+$/.exec(name)?.[1];
    const isHidden =
      projection !== undefined && !isAdmin && !exposed.projections?.includes(projection);
    if (isHidden || name.startsWith("tokens."))
      throw new FoldworkError("not_found", `there is no operation ${quote(name)} here`);
    return hostOperations.find((one) => one.name === name) ?? operationNamed(runtime, name);
  }

  function admitted(operation: Declaration, given: unknown = {}): Input {
    if (!isJsonObject(given))
      throw new FoldworkError(
        "invalid_input",
        `${operation.name}: expected an object, not ${quote(given)}`,
      );
    requireRight(caller, operation, given);
    if (operation.name === "requests.get") return { ...given, id: ownRequestId(caller, given.id) };
    return signed(caller, operation, given);
  }

  async function checkJobs(name: string, input: Input): Promise<Input> {
    if (!/^jobs\.(enqueue|enqueueMany|claim)$/.test(name)) return input;
    const known = (kind: unknown): string | JobType | undefined => {
      const job = exposed.jobs?.find((one) => kindOfJob(one) === kind);
      if (job || isAdmin || typeof kind !== "string") return job;
      throw new FoldworkError("forbidden", `the job ${quote(kind)} is not exposed to callers`);
    };
    if (name === "jobs.claim") {
      for (const kind of [input.jobs].flat()) known(kind);
      return input;
    }
    const job = known(input.job);
    if (typeof job !== "object") return input;
    const checked = async (one: Input): Promise<Input> => {
      await checkInput(job, one?.input);
      return withRetry(job, one);
    };
    return Array.isArray(input.jobs)
      ? { ...input, jobs: await Promise.all(input.jobs.map(checked)) }
      : checked(input);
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
    const work = builtInWork(access, operation, await checkJobs(operation.name, input), options);
    const run = async (frame: Frame): Promise<unknown> => {
      await requireHolder(frame, new Rows(frame, access), caller, operation.right, input);
      return work.run(frame);
    };
    return { ...work, run, isUnrecorded: /\.claim\w*$/.test(operation.name) ? isEmpty : undefined };
  }

  function ownWork(
    command: Command,
    input: unknown,
    options: CommandOptions | undefined,
  ): Awaitable<Work<unknown>> {
    requireRight(caller, { name: `commands.${command.name}`, right: command.right ?? "admin" }, {});
    return commandWork(access, command, input, options);
  }

  async function call(name: string, given: unknown, options?: CommandOptions): Promise<unknown> {
    admit(runtime);
    const command = commandNamed(name);
    if (command) return submitTraced(host, await ownWork(command, given, stamped(options)));
    const operation = find(name);
    const input = admitted(operation, given);
    if (isOnHost(operation)) {
      const { kind, outsideLog, inBatches } = operation;
      const own =
        kind === "query"
          ? { signal: options?.signal }
          : stamped(inBatches ? { ...options, requestId: undefined } : options);
      return callingOn(host)(operation, input, outsideLog ? undefined : own);
    }
    if (operation.kind === "query")
      return asking((read) => readCurrent(runtime, (source) => read(new Rows(source, access))))(
        operation,
        input,
      );
    const work = await workOf(operation, input, stamped(options));
    return operation.hasWork && input.waitMs
      ? untilClaimed(host, operation, input, work)
      : submitTraced(host, work);
  }

  async function part({
    name,
    input: given,
  }: z.output<typeof callsSchema>[number]): Promise<Work<unknown>> {
    const command = commandNamed(name);
    if (command) return ownWork(command, given, undefined);
    const operation = find(name);
    const input = admitted(operation, given);
    if (isOnHost(operation) || input.waitMs)
      throw new FoldworkError(
        "invalid_input",
        `${name} cannot be part of a transaction${input.waitMs ? " with waitMs" : ""}`,
      );
    if (operation.kind === "command") return workOf(operation, input, undefined);
    const run = (frame: Frame): Promise<unknown> =>
      asking((read) => read(new Rows(frame, access)))(operation, input);
    return { name, access, options: {}, run };
  }

  async function transaction(given: unknown, options?: CommandOptions): Promise<unknown[]> {
    admit(runtime);
    const name = "transaction";
    // Even one of queries alone takes the write lock, and may record a request id.
    requireRight(caller, { name, right: "comment" }, {});
    const calls = validateNow(callsSchema, given, "operations");
    const parts: Work<unknown>[] = [];
    for (const [index, one] of calls.entries()) parts.push(await part(one).catch(atEntry(index)));
    const run = async (frame: Frame): Promise<unknown[]> => {
      const results: unknown[] = [];
      for (const [index, work] of parts.entries())
        results.push((await perform(frame, work).catch(atEntry(index))) ?? null);
      return results;
    };
    const own = readOptions(stamped(options), name);
    const foreign = parts.some((work) => work.foreign);
    return submitTraced(host, {
      name,
      access,
      options: own,
      digest: digestOf(own, () => calls),
      foreign,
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

function isOnHost(operation: Operation | OnEngine): operation is OnEngine {
  return hostOperations.some((one) => one === operation);
}
