// Turns a built-in command into work for the writer. Its input is validated before any lock is
// taken.

import { andThen, propertiesOf, propertyOf, type Scope, validateNow } from "@foldwork/events";
import type { CommandContext, CommandOperation } from "@foldwork/machines";
import { type Access, type RowFault, Rows } from "@foldwork/projections";
import { decodeForFold, prepareAll } from "../log/codec.ts";
import { forgottenIn } from "../log/forgotten.ts";
import { readEach } from "../log/read.ts";
import { wasRedacted } from "../log/stubs.ts";
import type { Options } from "./options.ts";
import { builtInOptions, readOptions } from "./options.ts";
import { digestOf, type Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";

/** Whether a claim's result is empty, meaning that it found no work. */
export const isEmpty = (result: unknown): boolean =>
  result === undefined || (Array.isArray(result) && result.length === 0);

/** Creates work that the engine submits for itself, and that needs only a `CommandContext`. */
export function internalWork<T>(
  name: string,
  access: Access,
  command: (ctx: CommandContext) => Promise<T>,
  options: Options = {},
): Work<T> {
  return {
    name,
    access,
    options,
    run: (writeScope) => command(commandContextOf(writeScope, access)),
  };
}

export function builtInWork(
  access: Access,
  command: CommandOperation,
  input: unknown,
  given: object | undefined,
): Work<unknown> {
  const { name } = command;
  const options = readOptions(given, name, builtInOptions);
  const parsed = validateNow(command.input, input, name);
  const valid = command.check?.(parsed) ?? parsed;
  const digest = digestOf(options, () => ({ ...propertiesOf(input), onProgress: undefined }));
  return {
    name,
    access,
    options,
    digest,
    batching: command.isBulk?.(valid) ? "bulk" : undefined,
    isUnrecorded: command.retriesWhenEmpty ? isEmpty : undefined,
    reads: () => command.reads?.(valid) ?? [],
    run(writeScope) {
      const token = propertyOf(valid, "token");
      writeScope.runtime.issued.requireNotLost(token);
      // A lease's token is the `seq` of its claim.
      const cause = typeof token === "number" && token <= writeScope.head ? token : undefined;
      return command.run(commandContextOf(writeScope.with({ cause }), access), valid);
    },
  };
}

export function commandContextOf(
  writeScope: WriteScope,
  access: Access,
  faults: RowFault[] = [],
): CommandContext {
  const { compactedAt, erasedThrough } = forgottenIn(writeScope.batch.transaction.state);
  return {
    faults,
    salt: Math.max(compactedAt, erasedThrough) || undefined,
    async logBeganAt() {
      const range = { after: 0, through: writeScope.head, limit: 1 };
      for await (const { at } of readEach(writeScope.batch, range)) return at;
      return writeScope.now;
    },
    wasRedacted: (stream) => wasRedacted(writeScope.batch.transaction, { ...access.scope, stream }),

    attempt: (work) => writeScope.attempt(work),
    rows: new Rows(writeScope, access),
    now: writeScope.now,

    emit: async (events) => {
      if (events.length > 0)
        await andThen(prepareAll(events), (ready) => writeScope.emit(access.scope, ready));
    },
    async *events(range) {
      for await (const stored of readEach(writeScope.batch, { ...range, ...access.scope }))
        yield decodeForFold(stored);
    },
    causedBy: (cause) => commandContextOf(writeScope.with({ cause }), access, faults),
    within: ({ realm, namespace }: Scope) =>
      commandContextOf(writeScope, { scope: { realm, namespace }, root: access.root }, faults),
  };
}
