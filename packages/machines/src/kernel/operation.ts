// An operation is declared once. Its method, subcommand, route and reference entry derive from
// that.

import type { RowFault, RowName, Rows } from "@foldwork/projections";
import type { z } from "zod";
import type { CommandContext } from "./command-context.ts";
import type { Traits } from "./traits.ts";

/**
 * The minimum right that a caller needs. Workers and reviewers may both `comment`. `hold` is `work`
 * on an item that the caller holds.
 */
export type OperationRight = "read" | "comment" | "work" | "hold" | "review" | "admin";

/** Where an operation's subcommand differs from the one derived from its name and input. */
export interface CliHints {
  /**
   * The subcommand's words. Operations with the same words share one, and its arguments choose
   * among them.
   */
  readonly words?: string;
  /** The fields that are arguments rather than flags; `args` by default. */
  readonly positionals?: readonly string[];
  /** Other names for fields. `a.b` gives a part of a field its own flag. */
  readonly names?: Readonly<Record<string, string>>;
  /** The value of a field whose flag is absent. If that is a list, `--all` selects every choice. */
  readonly defaults?: Readonly<Record<string, string | readonly string[]>>;
  /** Examples for the help, each without the subcommand's words. */
  readonly examples?: readonly string[];
}

/** What every kind of operation declares. */
export interface Declaration<Valid = unknown, Result = unknown, Arg extends string = string>
  extends Traits {
  /** `module.method`. The name is stored with each `requestId`, so it never changes. */
  readonly name: string;
  readonly kind: "command" | "query";
  readonly right: OperationRight;
  readonly summary: string;
  /**
   * The fields that the method takes as separate arguments. The other fields follow in an object.
   */
  readonly args?: readonly Arg[];
  /**
   * The method takes the input as one argument and the options as the next, so the input cannot set
   * the actor.
   */
  readonly hasInputArgument?: boolean;
  /** Describe each field, since the description is its help. */
  readonly input: z.ZodType<Valid>;
  readonly output: z.ZodType<Result>;
  readonly cli?: CliHints;
  /** The rows that the input names. On PostgreSQL they are prefetched as the transaction begins. */
  reads?(input: NoInfer<Valid>): readonly RowName[];
  /** For a query: an HTTP path in addition to `/operations/NAME`. `:id` is the first argument. */
  readonly route?: string;
}

/** An operation that runs under the write lock, and may emit events. */
export interface CommandOperation<Valid = unknown, Result = unknown, Arg extends string = string>
  extends Declaration<Valid, Result, Arg> {
  readonly kind: "command";
  /** Validates the input with a user's schema, after `input` and before any lock is taken. */
  check?(input: Valid): Valid;
  /** Whether the command will emit so much that it needs a commit to itself, with no undo log. */
  isBulk?(input: Valid): boolean;
  /** For a claim that waits: whether running it now would take or record anything. */
  hasWork?(rows: Rows, input: NoInfer<Valid>, faults: RowFault[]): Promise<boolean>;
  /**
   * For a claim: an empty result is not recorded under the `requestId`, so a repeat claims again.
   */
  readonly retriesWhenEmpty?: boolean;
  /**
   * The command that runs in this one's place for a caller whose binding may not close the item.
   */
  readonly ifMayNotClose?: Pick<CommandOperation, "run">;
  run(ctx: CommandContext, input: Valid): Promise<Result>;
}

/** An operation that reads one consistent state of the store. */
export interface QueryOperation<Valid = unknown, Result = unknown, Arg extends string = string>
  extends Declaration<Valid, Result, Arg> {
  readonly kind: "query";
  run(rows: Rows, input: Valid): Promise<Result>;
}

export type Operation = CommandOperation | QueryOperation;

/** Declares a command. */
export function operation<Valid, Result, Arg extends string = never>(
  declared: CommandOperation<Valid, Result, Arg>,
): CommandOperation<Valid, Result, Arg> {
  return declared;
}

/** Sets `hasInputArgument` on a command that a helper has declared. */
export function withInputArgument<Declared extends Declaration>(declared: Declared): Declared {
  return { ...declared, hasInputArgument: true };
}

/** Declares a query, which needs only the right to read. */
export function query<Valid, Result, Arg extends string = never>(
  declared: Omit<QueryOperation<Valid, Result, Arg>, "kind" | "right">,
): QueryOperation<Valid, Result, Arg> {
  return { ...declared, kind: "query", right: "read" };
}
