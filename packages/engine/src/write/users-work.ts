// Turns a user's command or append into work for the writer. The input is validated before any lock
// is taken.

import {
  type Awaitable,
  andThen,
  FoldworkError,
  field,
  limits,
  type NewEvent,
  quote,
  type Scope,
  splitArguments,
  validate,
  validateNow,
} from "@foldwork/events";
import type { Appended, Command, Context } from "@foldwork/machines";
import { bindModules } from "@foldwork/machines";
import {
  type Access,
  isCopy,
  type Query,
  type RowName,
  Rows,
  stepsOf,
} from "@foldwork/projections";
import { z } from "zod";
import type { Guard } from "../async/guard.ts";
import { eventOf, type Prepared, prepareAll, usersEvents } from "../log/codec.ts";
import { findLast } from "../log/read.ts";
import type { ProjectionRegistry } from "../projections/registry.ts";
import type { Submit } from "./invoke.ts";
import { sourceOn, viewOf } from "./invoke.ts";
import { builtInOptions, readOptions } from "./options.ts";
import { digestOf, perform, requireExpectedSeq, type Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";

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
        requireExpectedSeq(`stream ${quote(stream)}`, expectedSeq, last?.seq ?? 0);
      }
      await writeScope.emit(access.scope, prepared);
      return { seq: writeScope.head };
    };
    const reads = (known: ProjectionRegistry): RowName[] =>
      predictedRows(known, access.scope, prepared);
    return { name, access, options, digest, reads, run };
  });
}

/**
 * Predicts the rows that these events will change, for prefetching. This is only a guess, since the
 * events have no `seq` or time yet. Errors are ignored, because a key function that throws will
 * throw again in the fold.
 */
function predictedRows(
  { all }: ProjectionRegistry,
  scope: Scope,
  events: readonly Prepared[],
): RowName[] {
  const inline = all.filter(({ background }) => !background);
  const names: RowName[] = [];
  try {
    for (const one of events.slice(0, limits.defaultPage)) {
      const event = eventOf(
        { ...one, ...scope, seq: 0, at: "", actor: null, occurredAt: null, cause: null },
        one.data,
        undefined,
      );
      for (const definition of inline)
        for (const { key, id } of stepsOf(definition, event))
          if (id && !isCopy(id)) names.push([definition, key]);
    }
  } catch {}
  return names;
}

/** The target on which user code runs operations, within its own transaction. */
export function targetIn(
  writeScope: WriteScope,
  guard: Guard,
  access: Access,
): { query: Query; submit: Submit } {
  return {
    query: (read) => guard.inTurn(() => read(new Rows(writeScope, access))),
    submit: (prepare) =>
      inTurnOnceReady(
        guard,
        () => prepare(access),
        (work) => perform(writeScope, work),
      ),
  };
}

/**
 * Runs `check` at once, so that later changes to the input have no effect. Queues `use` on the
 * guard at once too, so that calls keep their order even if `check` is asynchronous.
 */
function inTurnOnceReady<Ready, Result>(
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
  const target = targetIn(writeScope, guard, access);
  return {
    view: viewOf(target.query),
    get jobs() {
      const { enqueue, enqueueMany } = bindModules(sourceOn(target)).jobs;
      return { enqueue, enqueueMany };
    },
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
