// Shared flags, and parsers for flag values. Validation that the library does is not repeated.

import type { Json, Page } from "@foldwork/engine";
import { type Command, InvalidArgumentError } from "commander";
import ms, { type StringValue } from "ms";
import { parsedNull } from "./flag-values.ts";
import { warn } from "./output.ts";

export function subcommand(
  parent: Command,
  usage: string,
  description: string,
  ...examples: readonly string[]
): Command {
  const lines = examples.map((example) => `  foldwork ${example}`).join("\n");
  return parent
    .command(usage)
    .description(description)
    .addHelpText("after", `\n${examples.length > 1 ? "Examples" : "Example"}:\n${lines}`);
}

/** Adds the flags of a command that appends to the log. */
export function writing(command: Command): Command {
  return command
    .option("--actor <who>", "who did it; stamped on its events")
    .option("--request-id <id>", "makes a repeat return the first result and change nothing");
}

/** Adds `--at` to a command that can read the past. */
export function reading(command: Command): Command {
  return command.option("--at <seq|time>", "as of this seq or time", (text) =>
    /^\d+$/.test(text) ? { seq: wholeNumber(text) } : { time: time(text) },
  );
}

export function limiting(command: Command): Command {
  return command.option("--limit <n>", "stop after this many", wholeNumber);
}

export function listing(command: Command): Command {
  return limiting(reading(command));
}

/** Every row of a list, or the first `limit`. */
export async function* everyRow<Row>(
  list: (page: { limit: number; after?: string }) => Promise<Page<Row>>,
  limit: number = Number.POSITIVE_INFINITY,
): AsyncGenerator<Row, void> {
  for (let left = limit, after: string | undefined; left > 0; ) {
    const { rows, next, faults = [] } = await list({ limit: Math.min(left, 1000), after });
    for (const { message } of faults) warn(message);
    yield* rows.slice(0, left);
    left = next === undefined ? 0 : left - rows.length;
    after = next;
  }
}

/** Collects the rows of `everyRow` into an array. */
export async function allRows<Row>(
  list: (page: { limit: number; after?: string }) => Promise<Page<Row>>,
  limit?: number,
): Promise<Row[]> {
  const rows: Row[] = [];
  for await (const row of everyRow(list, limit)) rows.push(row);
  return rows;
}

export function wholeNumber(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number.");
}

/**
 * Parses a duration with a unit. A bare number is refused, since `--lease 30` seldom means
 * milliseconds.
 */
export function durationMs(text: string): number {
  const span = text.trim();
  const value = /[a-z]$/i.test(span) ? Math.round(ms(span as StringValue)) : Number.NaN;
  if (value >= 0) return value;
  throw new InvalidArgumentError("It must be a duration with a unit, such as 500ms, 30s or 7d.");
}

/** Parses a time. An ISO time is returned unchanged; `+2h` and `-2h` are relative to now. */
export function time(text: string): string {
  const [, sign, span] = /^([+-])(.*)$/.exec(text) ?? [];
  if (span === undefined) {
    if (/^\d{4}-/.test(text)) return text;
    throw new InvalidArgumentError(
      "It must be an ISO time, or count from now, such as +2h or -90d.",
    );
  }
  const date = new Date(Date.now() + (sign === "+" ? 1 : -1) * durationMs(span));
  if (Number.isNaN(date.getTime())) throw new InvalidArgumentError("It is too far away.");
  return date.toISOString();
}

export function json(text: string): Json | typeof parsedNull {
  try {
    return JSON.parse(text) ?? parsedNull;
  } catch {
    throw new InvalidArgumentError(`It must be JSON, such as '{"team":"core"}'.`);
  }
}

/** Collects the values of a flag that may be repeated. */
export function each(value: string, before: readonly string[] = []): string[] {
  return [...before, value];
}

export function oneOf<const Word extends string>(
  ...words: readonly Word[]
): (text: string) => Word {
  return (text) => {
    const word = words.find((candidate) => candidate === text.toLowerCase());
    if (word) return word;
    throw new InvalidArgumentError(`It must be one of: ${words.join(", ")}.`);
  };
}
