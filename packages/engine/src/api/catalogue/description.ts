// The catalogue of operations as plain data, from which the CLI and the HTTP handler are derived.
import type { Json } from "@foldwork/events";
import type { CallTraits, Declaration } from "@foldwork/machines";

/**
 * How a value is written as text. A `textOr…` value is read as text, unless it looks like a whole
 * number or a list respectively.
 */
export type Form =
  | "switch"
  | "whole"
  | "duration"
  | "time"
  | "choice"
  | "text"
  | "textOrWhole"
  | "textOrList"
  | "json";

export interface FieldDescription {
  readonly name: string;
  readonly description?: string;
  readonly form: Form;
  readonly choices?: readonly string[];
  /** Whether the field is a list of values in that `form`. */
  readonly many: boolean;
  readonly required: boolean;
  readonly default?: Json;
  /** The nested fields, if the field is an object. */
  readonly parts?: readonly FieldDescription[];
}

export interface OperationDescription
  extends Pick<
    Declaration,
    | "name"
    | "kind"
    | "right"
    | "summary"
    | "cli"
    | "route"
    | "hasInputArgument"
    | "creatorMay"
    | "removesEdge"
    | keyof CallTraits
  > {
  readonly args: readonly string[];
  readonly fields: readonly FieldDescription[];
  /** True for a command that takes the `CommandOptions`, or a query that can read the past. */
  readonly onLog: boolean;
  /**
   * The operation's result: its schema's title, if any, its shape, and whether it may be absent.
   */
  readonly gives: {
    readonly title?: string;
    readonly as: "one" | "list" | "page";
    readonly optional: boolean;
  };
}
