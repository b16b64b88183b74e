// Handles the calls of one outside caller, such as an HTTP client. Each call is authorized, stamped
// with the caller's name, and invoked.

import type { Awaitable } from "@foldwork/events";
import { FoldworkError, field, validateNow } from "@foldwork/events";
import type { CommandOptions } from "@foldwork/machines";
import { atEntry } from "@foldwork/machines";
import type { Access } from "@foldwork/projections";
import { z } from "zod";
import type { Change, WatchedRead } from "../feeds/topics.ts";
import { changesOf, outcomeOf, parseTopic, readWatched } from "../feeds/topics.ts";
import { readCurrent } from "../read/reads.ts";
import { admit } from "../runtime.ts";
import { builtInWork } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { submitTraced } from "../write/host.ts";
import type { AnyOperation } from "../write/invoke.ts";
import { engineTarget, invoke } from "../write/invoke.ts";
import { readOptions } from "../write/options.ts";
import { appendWork, commandWork } from "../write/users-work.ts";
import type { Work } from "../write/work.ts";
import { digestOf, perform, requireExpectedSeq } from "../write/work.ts";
import type { Authorized } from "./authorize.ts";
import { authorize, authorizeAppend, authorizeCommand, exposedCommand } from "./authorize.ts";
import { requireFewEntries } from "./bounds.ts";
import type { Exposed } from "./exposure.ts";
import type { Caller } from "./rights.ts";
import { ownRequestId, requireRight, requireWithinProjections } from "./rights.ts";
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
    const prepare = this.#usersWork({ name, input: given }, () => this.#stamped(options));
    if (prepare) return target.submit(prepare);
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

  /** Runs the queries of a watch on one snapshot. */
  async watched(given: unknown): Promise<WatchedRead> {
    const { runtime, access } = this.#host;
    admit(runtime);
    const calls = validateNow(callsSchema, given, "queries");
    requireFewEntries(
      calls.map(({ input }) => input),
      "a watch",
    );
    const parts: Part[] = [];
    for (const call of calls) {
      const part = await this.#partOf(call);
      if ("command" in part) throw new FoldworkError("forbidden", `${call.name} is not a query`);
      parts.push({ query: (rows) => outcomeOf(part.query(rows)) });
    }
    return readWatched(runtime, (source) => runParts(parts, source, access));
  }

  /** Authorizes topics that `watched` has named, and returns the function that follows them. */
  changes(topics: readonly string[]): (signal: AbortSignal) => AsyncGenerator<Change, void> {
    const { runtime, access } = this.#host;
    admit(runtime);
    for (const topic of topics)
      requireWithinProjections(this.#caller, topic, parseTopic(topic).name);
    return (signal) => changesOf(runtime, access, topics, signal);
  }

  /** Authorizes a query on the past, and returns the input to run it with. */
  async inputForPast(name: string, given: unknown): Promise<unknown> {
    requireWithinProjections(this.#caller, "at");
    const { operation, input } = await this.#authorize(name, given);
    if ("onEngine" in operation || operation.kind === "command")
      throw new FoldworkError("invalid_input", `at: ${name} cannot read the past`);
    return input;
  }

  /** Authorizes a call of an exposed command or of `append`. Returns `undefined` for any other call. */
  #usersWork(
    call: { name: string; input?: unknown },
    optionsOf: () => CommandOptions | undefined,
  ): ((access: Access) => Awaitable<Work<unknown>>) | undefined {
    if (call.name === "append") {
      const { events, expectedSeq } = authorizeAppend(this.#caller, this.#exposed, call.input);
      return (access) => appendWork(access, events, { ...optionsOf(), expectedSeq });
    }
    const command = authorizeCommand(this.#caller, this.#exposed, call);
    return command && ((access) => commandWork(access, command, call.input, optionsOf()));
  }

  #authorize(name: string, input: unknown): Promise<Authorized> {
    return authorize(this.#host, this.#caller, this.#exposed, { name, input });
  }

  /** Authorizes and validates one call of a transaction, before the lock is taken. */
  async #partOf(call: z.output<typeof callsSchema>[number]): Promise<Part> {
    const { access } = this.#host;
    const prepare = this.#usersWork(call, () => undefined);
    if (prepare) return { command: await prepare(access) };
    const { operation, input } = await this.#authorize(call.name, call.input);
    if ("onEngine" in operation || input.waitMs)
      throw new FoldworkError(
        "invalid_input",
        `${call.name} cannot be part of a transaction or a watch${input.waitMs ? " with waitMs" : ""}`,
      );
    return operation.kind === "command"
      ? { command: builtInWork(access, operation, input, undefined) }
      : { query: (rows) => invoke({ query: async (read) => read(rows) }, operation, input) };
  }

  /** Returns those of the caller's options that this operation takes. */
  #optionsFor(operation: AnyOperation, options: CommandOptions = {}): CommandOptions | undefined {
    const outsideLog = "onEngine" in operation && operation.outsideLog;
    if (operation.kind === "command" && !outsideLog) return this.#stamped(options);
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
