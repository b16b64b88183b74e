// Creates a subcommand for each operation in the catalogue.
import { type OperationDescription, operations } from "@foldwork/engine/catalogue";
import type { Command } from "commander";
import { limiting, reading, subcommand, writing } from "../arguments.ts";
import { optionOf, parserOf, put, type Slot, slotsOf, wordsOf } from "./flags.ts";
import { type Presentation, run } from "./run.ts";

type Variant = { readonly operation: OperationDescription } & ReturnType<typeof slotsOf>;

interface Layout extends Presentation {
  /**
   * The description of each group of subcommands, by the group's words, such as "attention act".
   */
  readonly groups: Readonly<Record<string, string>>;
  /**
   * Hand-written subcommands that do more than one call, by the words of the operation that each
   * replaces.
   */
  readonly byHand: Readonly<Record<string, (parent: Command) => void>>;
}

export function addOperations(program: Command, layout: Layout): void {
  const byWords = new Map<string, OperationDescription[]>();
  // List `add` first, since a newcomer looks for it first.
  for (const operation of operations.toSorted(
    (a, b) => Number(b.name === "items.create") - Number(a.name === "items.create"),
  )) {
    const words = wordsOf(operation).join(" ");
    byWords.set(words, [...(byWords.get(words) ?? []), operation]);
  }
  for (const [words, sharing] of byWords) {
    const nouns = words.split(" ");
    const verb = nouns.pop() ?? "";
    program.commandsGroup(nouns.length > 0 ? "Other modules:" : headingOf(sharing));
    let parent = program;
    for (const [depth, noun] of nouns.entries()) {
      const description = layout.groups[nouns.slice(0, depth + 1).join(" ")] ?? "";
      parent =
        parent.commands.find((one) => one.name() === noun) ??
        parent.command(noun).description(description);
    }
    const byHand = layout.byHand[words];
    if (byHand) byHand(parent);
    else derive(parent, verb, words, sharing, layout);
  }
}

function headingOf([first]: readonly OperationDescription[]): string {
  if (first?.name.startsWith("edges.") || first?.cli?.words === "graph") return "The graph:";
  return first?.kind === "query" ? "Reading items:" : "Changing items:";
}

function derive(
  parent: Command,
  verb: string,
  words: string,
  sharing: readonly OperationDescription[],
  presentation: Presentation,
): Command {
  const variants = sharing.map((operation) => ({ operation, ...slotsOf(operation) }));
  const [{ summary: sentence = "" } = {}, other] = sharing;
  const summary = `${sentence[0]?.toLowerCase()}${sentence.slice(1)}${other ? "; the next one, if none is named" : ""}`;
  const examples = variants.flatMap(
    (variant) => variant.operation.cli?.examples ?? exampleOf(variant),
  );
  const command = subcommand(
    parent,
    verb,
    summary,
    ...examples.map((rest) => `${words} ${rest}`.trim()),
  );
  addSlots(command, variants);
  for (const { name } of sharing) presentation.specials[name]?.extend?.(command);
  return command.action(() => {
    const { operation, input } = readCommand(command, variants);
    return run(command, operation, input, presentation);
  });
}

/**
 * Adds the arguments and flags of the operations that share a subcommand. The first variant has
 * every argument. If there is a second variant, the arguments are optional.
 */
function addSlots(command: Command, variants: readonly Variant[]): void {
  for (const slot of variants[0]?.positionals ?? []) {
    const required = slot.required && variants.length === 1;
    command.argument(
      required ? `<${slot.word}>` : `[${slot.word}]`,
      [slot.description, slot.form === "json" && "as JSON"].filter(Boolean).join(", "),
      parserOf(slot),
    );
  }
  for (const slot of flagsOf(variants)) {
    const option = optionOf(slot).makeOptionMandatory(slot.required);
    command.addOption(typeof slot.usual === "string" ? option.default(slot.usual) : option);
    if (slot.usual && slot.many) command.option("--all", `whatever its ${slot.word}`);
  }
  const { kind, onLog, gives } = variants[0]?.operation ?? {};
  if (onLog) (kind === "command" ? writing : reading)(command);
  if (gives?.as === "page") limiting(command);
}

function flagsOf(variants: readonly Variant[]): Slot[] {
  return [
    ...new Map(variants.flatMap(({ flags }) => flags).map((slot) => [slot.word, slot])).values(),
  ];
}

function readCommand(
  command: Command,
  variants: readonly Variant[],
): { operation: OperationDescription; input: Record<string, unknown> } {
  const variant =
    variants.at(command.args.length > 0 ? 0 : -1) ?? command.error("no such operation");
  const input: Record<string, unknown> = {};
  for (const [place, slot] of variant.positionals.entries())
    put(input, slot, command.processedArgs[place]);
  for (const slot of flagsOf(variants)) {
    const key = optionOf(slot).attributeName();
    const value = command.getOptionValue(key);
    if (value === undefined || command.getOptionValueSource(key) === "default") {
      put(input, slot, slot.many && command.opts().all && slot.usual ? slot.choices : slot.usual);
    } else if (variant.flags.some(({ word }) => word === slot.word)) {
      put(input, slot, value);
    } else {
      const [first, flag] = [variants[0]?.positionals[0]?.word, `--${slot.word}`];
      command.error(
        command.args.length > 0
          ? `give the ${first} or ${flag}, not both`
          : `${flag} needs the ${first}`,
      );
    }
  }
  return { operation: variant.operation, input };
}

/**
 * Builds a default example from the arguments and required flags, with placeholders in capitals.
 */
function exampleOf({ positionals, flags }: Variant): string {
  const upper = (word: string): string => word.toUpperCase().replaceAll("-", "_");
  const needed = flags
    .filter(({ required }) => required)
    .map((slot) => optionOf(slot).flags.replace(/<(.*)>/, (_, word) => upper(word)));
  return [...positionals.map(({ word }) => upper(word)), ...needed].join(" ");
}
