// Makes a flag's value reach its command as it was typed, where Commander alone would change it.
import type { Command } from "commander";
import { adviceFor } from "./help.ts";

/** Stands for a parsed `null` until the command runs, since Commander turns `null` into "". */
export const parsedNull = Symbol("null");

export function restoreNulls(command: Command): void {
  for (const [name, value] of Object.entries(command.opts())) {
    if (value === parsedNull) command.setOptionValue(name, null);
  }
}

/**
 * Joins each value that starts with a dash to its flag with `=`. Commander looks for global flags
 * among all the words, before it knows which words are the values of a subcommand's flags.
 */
export function joinValues(program: Command, words: readonly string[]): string[] {
  const joined: string[] = [];
  const rest = [...words];
  let command = program;
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "--") return [...joined, word, ...rest];
    const flag = [...command.options, ...program.options].find(({ long }) => long === word);
    const value = flag?.required ? rest.shift() : undefined;
    if (value !== undefined) {
      joined.push(...(value.startsWith("-") ? [`${word}=${value}`] : [word, value]));
      continue;
    }
    const advice = adviceFor(command, word);
    if (advice) program.error(advice);
    // Commander would read this as -V followed by more short flags, and print the version.
    if (/^-V./s.test(word)) {
      program.error(`unknown option '${word}'; put -- before an argument that starts with a dash`);
    }
    command = command.commands.find((one) => one.name() === word) ?? command;
    joined.push(word);
  }
  return joined;
}

export function makeOwnerOptional(command: Command): void {
  for (const option of command.options)
    if (option.long === "--owner") option.makeOptionMandatory(false);
  for (const below of command.commands) makeOwnerOptional(below);
}
