// Turns each kind of call into work for the writer, checking its input before any lock is taken.

import {
  type Awaitable,
  andThen,
  FoldworkError,
  field,
  limits,
  type NewEvent,
  propertiesOf,
  propertyOf,
  quote,
  type Scope,
  splitArguments,
  validate,
  validateNow,
} from "@foldwork/events";
import {
  type Appended,
  type Call,
  type Command,
  type CommandContext,
  type CommandOperation,
  type Context,
  createView,
  type View,
} from "@foldwork/machines";
import {
  type Access,
  type Query,
  type RowFault,
  type RowName,
  Rows,
  stepsOf,
} from "@foldwork/projections";
import { z } from "zod";
import type { Guard } from "../async/guard.ts";
import { eventOf, type Prepared, prepareAll, usersEvents } from "../log/codec.ts";
import { forgottenIn } from "../log/forgotten.ts";
import { findLast } from "../log/read.ts";
import { wasRedacted } from "../log/stubs.ts";
import type { ProjectionRegistry } from "../projections/registry.ts";
import { streamReader } from "../read/streams.ts";
import { builtInOptions, readOptions } from "./options.ts";
import { digestOf, requireUnmoved, type Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";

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
    bulk: command.isBulk?.(valid),
    reads: () => command.reads?.(valid) ?? [],
    run(writeScope) {
      writeScope.engine.issued.requireKept(propertyOf(valid, "token"));
      return command.run(commandContextOf(writeScope, access), valid);
    },
  };
}

export function commandWork<Input, Valid, Result>(
  access: Access,
  command: Command<Input, Valid, Result>,
  input: Input,
  given: unknown,
): Awaitable<Work<Result>> {
  if (typeof command?.run !== "function") {
    throw new FoldworkError("invalid_input", "expected a command made by defineCommand");
  }
  const { name } = command;
  const what = `command ${quote(name)}`;
  const options = readOptions(given, what);
  const digest = digestOf(options, () => input);
  const guarding = { what, handle: "its context", timeoutMs: options.timeoutMs };
  return andThen(validate(command.input, input, `the input of ${what}`), (valid) => ({
    name,
    access,
    options,
    digest,
    runsUserCode: true,
    run: (outer: WriteScope) =>
      outer.guarded(guarding, (writeScope, guard) =>
        command.run(contextOf(writeScope, guard, access), valid),
      ),
  }));
}

const appendInput = z.strictObject({ expectedSeq: field.seq.optional() });

export function appendWork(
  access: Access,
  given: NewEvent | readonly NewEvent[],
  rest: unknown,
): Awaitable<Work<Appended>> {
  const name = "append";
  const events = usersEvents(given);
  const { input, options: common } = splitArguments([rest], name);
  const options = readOptions(common, name, builtInOptions);
  const { expectedSeq } = validateNow(appendInput, input, name);
  const digest = digestOf(options, () => [
    expectedSeq ?? null,
    events.map((one) => [one.definition.type, one.data]),
  ]);
  return andThen(prepareAll(events), (prepared) => {
    const stream = expectedSeq === undefined ? undefined : onlyStream(prepared);
    const run = async (writeScope: WriteScope): Promise<Appended> => {
      if (stream !== undefined) {
        const last = await findLast(writeScope.batch, { ...access.scope, stream }, writeScope.head);
        requireUnmoved(`stream ${quote(stream)}`, expectedSeq, last?.seq ?? 0);
      }
      await writeScope.emit(access.scope, prepared);
      return { seq: writeScope.head };
    };
    const reads = (known: ProjectionRegistry): RowName[] =>
      reachedBy(known, access.scope, prepared);
    return { name, access, options, digest, reads, run };
  });
}

/** A guess, since the events have no `seq` or time yet. A key that fails does so again in the fold. */
function reachedBy(
  { all }: ProjectionRegistry,
  scope: Scope,
  events: readonly Prepared[],
): RowName[] {
  const inline = all.filter(({ background }) => !background);
  const names: RowName[] = [];
  try {
    for (const one of events.slice(0, limits.defaultPage)) {
      const event = eventOf({ ...one, ...scope, seq: 0, at: "", actor: null }, one.data, undefined);
      for (const definition of inline)
        for (const { key } of stepsOf(definition, event)) names.push([definition, key]);
    }
  } catch {}
  return names;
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
    wasRedacted: (stream) => wasRedacted(writeScope.batch.transaction, { ...access.scope, stream }),

    attempt: (work) => writeScope.attempt(work),
    rows: new Rows(writeScope, access),
    now: writeScope.now,

    emit: async (events) => {
      if (events.length > 0)
        await andThen(prepareAll(events), (ready) => writeScope.emit(access.scope, ready));
    },
    within: ({ realm, namespace }: Scope) =>
      commandContextOf(writeScope, { scope: { realm, namespace }, root: access.root }, faults),
  };
}

/** The call of a view. It checks a query's input, then reads from one state. */
export function asking(query: Query): Call {
  return async (operation, input) => {
    const { name } = operation;
    if (operation.kind !== "query") throw new FoldworkError("forbidden", `${name} is not a query`);
    const valid = validateNow(operation.input, input, name);
    return query((rows) => operation.run(rows, valid), operation.reads?.(valid));
  };
}

export function viewOf(query: Query): View {
  return createView(asking(query), streamReader(query));
}

export function queryIn(writeScope: WriteScope, guard: Guard, access: Access): Query {
  return (read) => guard.inTurn(() => read(new Rows(writeScope, access)));
}

/** Starts the checks at once, so that later changes to the input do not count, and keeps its turn. */
export function inTurnOnceReady<Ready, Result>(
  guard: Guard,
  check: () => Awaitable<Ready>,
  use: (ready: Ready) => Promise<Result>,
): Promise<Result> {
  const checked = (async () => check())();
  checked.catch(() => {});
  return guard.inTurn(async () => use(await checked));
}

function contextOf(writeScope: WriteScope, guard: Guard, access: Access): Context {
  const append = async (events: Prepared[]): Promise<Appended> => {
    await writeScope.attempt(() => writeScope.emit(access.scope, events));
    return { seq: writeScope.head };
  };
  return {
    view: viewOf(queryIn(writeScope, guard, access)),
    now: writeScope.now,
    emit: (events) => inTurnOnceReady(guard, () => prepareAll(usersEvents(events)), append),
  };
}

function onlyStream(events: readonly Prepared[]): string {
  const [stream, ...others] = new Set(events.map((event) => event.stream));
  if (stream !== undefined && others.length === 0) return stream;
  throw new FoldworkError(
    "invalid_input",
    "expectedSeq needs at least one event, and all in one stream",
  );
}
