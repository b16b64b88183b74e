// Calls the operation behind a derived subcommand, and prints its result.

import type { Page, View } from "@foldwork/engine";
import { callerOf, type OperationDescription, propertyOf } from "@foldwork/engine/catalogue";
import type { Command } from "commander";
import { everyRow } from "../arguments.ts";
import type { Columns, Output } from "../output.ts";
import { existing, type Session, type WhenMissing, withEngine } from "../session.ts";
import { cell } from "../text.ts";
import { completeIds } from "./endings.ts";

/** Custom behavior for one operation's subcommand. */
export interface CommandOverride<Result = never> {
  /** Adds extra flags to the subcommand. */
  extend?(command: Command): void;
  /** Changes or checks the input, just before the call. */
  prepare?(call: Invocation): Promise<void> | void;
  print?(result: Result, call: Invocation): Promise<unknown>;
  /** What to say when a list or a claim finds nothing. */
  readonly none?: string;
  readonly whenMissing?: WhenMissing;
}

/** How to print one type of result, whichever operation returns it. */
export interface Printer<Row = never> {
  readonly noun: string;
  /** The table columns for a list of rows. */
  readonly columns?: Columns<Row>;
  /** Prints the result of a query for a single row. */
  show?(row: Row, call: Invocation): Promise<unknown>;
  /** Returns a one-line summary, such as for the command that changed the row. */
  line?(row: Row): string;
}

export interface Presentation {
  /** The printers, by the title of the result's schema. */
  readonly printers: Readonly<Record<string, Printer>>;
  /** Custom behavior, by the operation's name. */
  readonly specials: Readonly<Record<string, CommandOverride>>;
}

export interface Invocation {
  readonly command: Command;
  readonly input: Record<string, unknown>;
  /** The current state, or the past state that `--at` names. */
  readonly view: View;
  readonly out: Output;
  readonly backend: Session["backend"];
}

export function run(
  command: Command,
  operation: OperationDescription,
  { "{name}": own, ...input }: Record<string, unknown>,
  { printers, specials }: Presentation,
): Promise<void> {
  const { kind, gives, onLog } = operation;
  const special: CommandOverride<unknown> = specials[operation.name] ?? {};
  // The title of the operation's output schema guarantees that its rows have the printer's type.
  const printer = printers[gives.title ?? ""] as Printer<unknown> | undefined;
  const { at, limit, actor, requestId } = command.opts();
  const options = kind === "command" && onLog ? { actor, requestId } : undefined;

  async function work({ engine, backend, out }: Session): Promise<unknown> {
    const call: Invocation = {
      command,
      input,
      out,
      backend,
      view: at ? await engine.at(at) : engine,
    };
    const ask = (page?: object): Promise<unknown> =>
      callerOf(call.view)(
        operation.name.replace("{name}", () => String(own)),
        { ...input, ...page },
        options,
      );
    await completeIds(call.view, operation.name, input, { writes: operation.kind !== "query" });
    await special.prepare?.(call);
    const none = special.none ?? `No ${printer ? plural(printer.noun) : "rows"}.`;
    if (gives.as === "page") {
      const paged = operation.fields.some(({ name }) => name === "limit");
      // The catalogue guarantees that this operation returns a page.
      const list = (page: object): Promise<Page<object>> =>
        ask(paged ? page : {}) as Promise<Page<object>>;
      return out.table(everyRow(list, limit), columnsOf(printer, input), none);
    }
    const result = await ask();
    if (result === undefined && kind === "query") {
      return existing(result, printer?.noun ?? "row", String(input[operation.args.at(-1) ?? ""]));
    }
    if (
      operation.claims &&
      (result === undefined || (Array.isArray(result) && result.length === 0))
    ) {
      process.exitCode = 3;
      return out.say(special.none ?? "Nothing is ready.");
    }
    if (special.print) return special.print(result, call);
    if (kind === "query" && printer?.show) return printer.show(result, call);
    for (const one of gives.as === "list" && Array.isArray(result) ? result : [result])
      await printOne(out, one, printer);
  }

  return withEngine(command, work, special.whenMissing);
}

function printOne(
  out: Output,
  value: unknown,
  printer: Printer<unknown> | undefined,
): Promise<void> {
  if (printer?.line) return out.value(value, printer.line(value));
  if (typeof value === "object" && value !== null && !Array.isArray(value))
    return out.fields(value, { ...value });
  return out.value(value ?? null, value === undefined ? "Done." : cell(value ?? "none"));
}

/** Without a printer, a list shows each row's JSON. */
function columnsOf(
  printer: Printer<unknown> | undefined,
  { allNamespaces, allRealms }: Record<string, unknown>,
): Columns<object> {
  return {
    realm: (row) => (allRealms ? propertyOf(row, "realm") : null),
    namespace: (row) => (allRealms || allNamespaces ? propertyOf(row, "namespace") : null),
    ...(printer?.columns ?? { row: (row) => row }),
  };
}

function plural(noun: string): string {
  return noun.endsWith("x") ? `${noun}es` : `${noun}s`;
}

/** Creates a `Special` that prints an operation's result as one line. */
export function printLine<Result>(line: (result: Result) => string): CommandOverride<Result> {
  return { print: (result, { out }) => out.value(result, line(result)) };
}
