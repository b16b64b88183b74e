// An operation is declared once. Methods, subcommands, routes and the reference derive from that.

import { hasProperty } from "@foldwork/events";
import type { RowFault, RowName, Rows } from "@foldwork/projections";
import type { z } from "zod";
import type { CommandContext } from "./command-context.ts";

/**
 * The least that a caller must be allowed to do. Workers and reviewers may both `comment`. `hold`
 * is `work` on an item that the caller holds.
 */
export type OperationRight = "read" | "comment" | "work" | "hold" | "review" | "admin";

/** Where an operation's subcommand differs from what its name and input give. */
export interface CliHints {
  /** Operations that share their words share a subcommand, and its arguments choose among them. */
  readonly words?: string;
  /** The fields that are arguments rather than flags; `args` by default. */
  readonly positionals?: readonly string[];
  /** Other names for fields. `a.b` gives a part of a field its own flag. */
  readonly names?: Readonly<Record<string, string>>;
  /** What a field is when its flag is not given. If that is a list, `--all` gives every choice. */
  readonly defaults?: Readonly<Record<string, string | readonly string[]>>;
  /** Each is what follows the words. */
  readonly examples?: readonly string[];
}

export interface Declaration<Valid = unknown, Result = unknown, Arg extends string = string> {
  /** `module.method`. It is stored with each `requestId`, so it never changes. */
  readonly name: string;
  readonly kind: "command" | "query";
  readonly right: OperationRight;
  readonly summary: string;
  /** The fields that its method takes as arguments of their own. The others follow in an object. */
  readonly args?: readonly Arg[];
  /** Its method takes the input as one argument and the options as the next. The input may then not say who acts. */
  readonly hasInputArgument?: boolean;
  /** Describe each field, since that is its help. */
  readonly input: z.ZodType<Valid>;
  readonly output: z.ZodType<Result>;
  readonly cli?: CliHints;
  /** The rows that its input names. A remote store sends them as the transaction begins. */
  reads?(input: NoInfer<Valid>): readonly RowName[];
  /** For a query: a path beside `/operations/NAME`, in which `:id` is its first argument. */
  readonly route?: string;
}

/** It runs under the write lock, and may emit events. */
export interface CommandOperation<Valid = unknown, Result = unknown, Arg extends string = string>
  extends Declaration<Valid, Result, Arg> {
  readonly kind: "command";
  /** A check by a schema of the user's. It follows `input`, before any lock is taken. */
  check?(input: Valid): Valid;
  /** Whether it will emit so much that it should have a commit to itself, and keep no way back. */
  isBulk?(input: Valid): boolean;
  /** For a claim that takes `waitMs`: whether running it would take or record anything now. */
  hasWork?(rows: Rows, input: NoInfer<Valid>, faults: RowFault[]): Promise<boolean>;
  run(ctx: CommandContext, input: Valid): Promise<Result>;
}

/** It reads one state of the store. */
export interface QueryOperation<Valid = unknown, Result = unknown, Arg extends string = string>
  extends Declaration<Valid, Result, Arg> {
  readonly kind: "query";
  run(rows: Rows, input: Valid): Promise<Result>;
}

export type Operation = CommandOperation | QueryOperation;

export function operation<Valid, Result, Arg extends string = never>(
  declared: CommandOperation<Valid, Result, Arg>,
): CommandOperation<Valid, Result, Arg> {
  return declared;
}

/** Sets `hasInputArgument` on a command that a helper has declared. */
export function withInputArgument<Declared extends Declaration>(declared: Declared): Declared {
  return { ...declared, hasInputArgument: true };
}

/** An operation of the kind `query`, which needs only the right to read. */
export function query<Valid, Result, Arg extends string = never>(
  declared: Omit<QueryOperation<Valid, Result, Arg>, "kind" | "right">,
): QueryOperation<Valid, Result, Arg> {
  return { ...declared, kind: "query", right: "read" };
}

type Operations<Exports> = {
  [Name in keyof Exports as Exports[Name] extends { summary: string }
    ? Name
    : never]: Exports[Name];
};

/** The operations among a module's exports, each under the name of its method. */
export function operationsIn<Exports extends object>(exports: Exports): Operations<Exports> {
  const entries = Object.entries(exports).filter(([, value]) => hasProperty(value, "summary"));
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))) as Operations<Exports>;
}
