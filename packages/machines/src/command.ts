import {
  type Awaitable,
  checkId,
  checkSchema,
  FoldworkError,
  type NewEvent,
  quote,
  refuseUnknownKeys,
  type Schema,
} from "@foldwork/events";
import type { View } from "./api.ts";
import type { Jobs } from "./modules/jobs/api.ts";

/** The result of appending events. */
export interface Appended {
  /** The `seq` of the last event appended. */
  readonly seq: number;
}

/** The context of a custom command. The command must not await anything else. */
export interface Context {
  /** Reads rows, including the effects of the events emitted so far. */
  readonly view: View;
  /** Appends one event or several, and folds them at once. */
  emit(events: NewEvent | readonly NewEvent[]): Promise<Appended>;
  /** Enqueues jobs, which commit together with the events. */
  readonly jobs: Pick<Jobs, "enqueue" | "enqueueMany">;
  /** The transaction's time. */
  readonly now: string;
}

/** A decision that reads rows and emits events, all under the write lock. */
export interface Command<Input = unknown, Valid = Input, Result = unknown> {
  readonly name: string;
  readonly input: Schema<Input, Valid>;
  /** The role that an HTTP caller needs, if the command is exposed; `admin` by default. */
  readonly right?: "work" | "review" | "admin";
  /** Throw to refuse: nothing is appended, and the error reaches the caller unchanged. */
  run(context: Context, input: Valid): Awaitable<Result>;
}

/** Declares a command, to run with `engine.execute` or `tx.execute`. */
export function defineCommand<Input, Valid, Result>(
  command: Command<Input, Valid, Result>,
): Command<Input, Valid, Result> {
  const what = `command ${quote(checkId(command.name, "a command's name"))}`;
  refuseUnknownKeys(command, ["name", "input", "right", "run"], what);
  checkSchema(command.input, `the input of ${what}`);
  if (typeof command.run !== "function") {
    throw new FoldworkError("invalid_input", `${what} needs a run function`);
  }
  return Object.freeze({ ...command });
}
