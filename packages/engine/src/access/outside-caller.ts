// Handles the calls of one outside caller, such as an HTTP client. Each call is authorized, stamped
// with the caller's name, and invoked.

import { FoldworkError, field, validateNow } from "@foldwork/events";
import type { CommandOptions } from "@foldwork/machines";
import { atEntry } from "@foldwork/machines";
import { z } from "zod";
import { readCurrent } from "../read/reads.ts";
import { admit } from "../runtime.ts";
import { builtInWork } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { submitTraced } from "../write/host.ts";
import type { AnyOperation } from "../write/invoke.ts";
import { engineTarget, invoke } from "../write/invoke.ts";
import { readOptions } from "../write/options.ts";
import { commandWork } from "../write/users-work.ts";
import { digestOf, perform, requireExpectedSeq } from "../write/work.ts";
import type { Authorized } from "./authorize.ts";
import { authorize, authorizeCommand, exposedCommand } from "./authorize.ts";
import { requireFewEntries } from "./bounds.ts";
import type { Exposed } from "./exposure.ts";
import type { Caller } from "./rights.ts";
import { ownRequestId, requireRight } from "./rights.ts";
import type { Part } from "./transaction.ts";
import { runParts } from "./transaction.ts";

const callsSchema = field.listOf(
  z.strictObject({ name: z.string(), input: z.unknown().optional() }),
  1000,
);

export class OutsideCaller {
  readonly #host: Host;
  readonly #caller: Caller;
  readonly #exposed: Exposed;

  constructor(host: Host, caller: Caller, exposed: Exposed = {}) {
    this.#host = host;
    this.#caller = caller;
    this.#exposed = exposed;
  }

  /**
   * Runs one operation or exposed command. `maxWaitMs` limits a wait, which the caller can resume
   * under the same request id.
   */
  async call(
    name: string,
    given: unknown,
    options?: CommandOptions,
    maxWaitMs?: number,
  ): Promise<unknown> {
    admit(this.#host.runtime);
    const target = { maxWaitMs, ...engineTarget(this.#host) };
    const command = authorizeCommand(this.#caller, this.#exposed, { name, input: given });
    if (command)
      return target.submit((access) => commandWork(access, command, given, this.#stamped(options)));
    const { operation, input } = await this.#authorize(name, given);
    return invoke(target, operation, input, this.#optionsFor(operation, options));
  }

  /** Runs several operations atomically. */
  async transaction(given: unknown, options?: CommandOptions): Promise<unknown[]> {
    const { runtime, access } = this.#host;
    admit(runtime);
    const name = "transaction";
    requireRight(this.#caller, { name, right: "comment" }, {});
    const calls = validateNow(callsSchema, given, "operations");
    requireFewEntries(
      calls.filter((one) => !exposedCommand(this.#exposed, one.name)).map(({ input }) => input),
      "a transaction",
    );
    const parts: Part[] = [];
    for (const [index, one] of calls.entries())
      parts.push(await this.#partOf(one).catch(atEntry(index)));
    const own = readOptions(this.#stamped(options), name);
    const commands = parts.flatMap((one) => ("command" in one ? one.command : []));
    if (commands.length === 0)
      return readCurrent(runtime, async (source) => {
        requireExpectedSeq("the log", own.expectedHead, source.head);
        return runParts(parts, source, access);
      });
    return submitTraced(this.#host, {
      name,
      access,
      options: own,
      digest: digestOf(own, () => calls),
      runsUserCode: commands.some((work) => work.runsUserCode),
      run: (writeScope) => runParts(parts, writeScope, access, (work) => perform(writeScope, work)),
    });
  }

  /** Authorizes a query on the past, and returns the input to run it with. */
  async inputForPast(name: string, given: unknown): Promise<unknown> {
    const { operation, input } = await this.#authorize(name, given);
    if ("onEngine" in operation || operation.kind === "command")
      throw new FoldworkError("invalid_input", `at: ${name} cannot read the past`);
    return input;
  }

  #authorize(name: string, input: unknown): Promise<Authorized> {
    return authorize(this.#host, this.#caller, this.#exposed, { name, input });
  }

  /** Authorizes and validates one call of a transaction, before the lock is taken. */
  async #partOf(call: z.output<typeof callsSchema>[number]): Promise<Part> {
    const { access } = this.#host;
    const command = authorizeCommand(this.#caller, this.#exposed, call);
    if (command) return { command: await commandWork(access, command, call.input, undefined) };
    const { operation, input } = await this.#authorize(call.name, call.input);
    if ("onEngine" in operation || input.waitMs)
      throw new FoldworkError(
        "invalid_input",
        `${call.name} cannot be part of a transaction${input.waitMs ? " with waitMs" : ""}`,
      );
    return operation.kind === "command"
      ? { command: builtInWork(access, operation, input, undefined) }
      : { query: (rows) => invoke({ query: async (read) => read(rows) }, operation, input) };
  }

  /** Returns those of the caller's options that this operation takes. */
  #optionsFor(operation: AnyOperation, options: CommandOptions = {}): CommandOptions | undefined {
    const { outsideLog, inBatches } = "onEngine" in operation ? operation : notOnEngine;
    if (operation.kind === "command" && !outsideLog)
      return this.#stamped(inBatches ? { ...options, requestId: undefined } : options);
    // A request id is ignored rather than rejected, since repeating such an operation has the same
    // effect.
    const unused = (["meta", "expectedHead"] as const).find((key) => options[key] !== undefined);
    if (unused)
      throw new FoldworkError(
        "invalid_input",
        `${operation.name} appends no event, so it takes no ${unused}`,
      );
    return outsideLog ? undefined : { signal: options.signal };
  }

  /**
   * Returns the options with the caller as the actor, and with the request id prefixed by the
   * caller's name.
   */
  #stamped({ requestId, ...options }: CommandOptions = {}): CommandOptions {
    const own = requestId === undefined ? undefined : ownRequestId(this.#caller, requestId);
    return Object.assign(options, { actor: this.#caller.name, requestId: own });
  }
}

const notOnEngine = { outsideLog: false, inBatches: false };
