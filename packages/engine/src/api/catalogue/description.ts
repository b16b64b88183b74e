// The catalogue as plain data, from which the command and the HTTP handler derive their parts.
import type { Json } from "@foldwork/events";
import type { CallTraits, Declaration } from "@foldwork/machines";

/** How a value is written as text. `textOr…` is text, unless it looks like the other thing. */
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
  /** It is a list of values of that form. */
  readonly many: boolean;
  readonly required: boolean;
  readonly default?: Json;
  /** An object's own fields. */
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
  /** A command that takes the `CommandOptions`, or a query that can read the past. */
  readonly onLog: boolean;
  /** What it gives: the title of the schema, if that has one, and whether it may give nothing. */
  readonly gives: {
    readonly title?: string;
    readonly as: "one" | "list" | "page";
    readonly optional: boolean;
  };
}
