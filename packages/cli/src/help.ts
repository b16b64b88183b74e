// The top-level help lists only the everyday commands and the groups. `help --all` lists the rest.

import { type Command, Help } from "commander";

/** The everyday commands, in the order in which they are typically used. */
const daily =
  "init add ready claim show comment finish close update assign link list search explain".split(
    " ",
  );

const overview = `
Examples:
  foldwork add "Design" --id design
  foldwork add "Build" --blocked-by design
  foldwork claim --owner agent:a --lease 10m
  foldwork finish design --owner agent:a

Exit codes: 0 done, 1 refused or different, 2 bad usage, 3 nothing ready to claim.`;

/** Advice for common mistakes, keyed by the command so far and the next word. */
const commonMistakes: Readonly<Record<string, string>> = {
  "foldwork create": "there is no create; use foldwork add TITLE",
  "foldwork done":
    "there is no done; use foldwork finish ID for an item that you hold, or else foldwork close ID",
  "update --status":
    "update takes no --status; use foldwork claim, release, block, unblock, close or reopen",
  "release --reason":
    "release takes no --reason; leave a note with foldwork comment ID TEXT, or use foldwork fail or block",
};

export function adviceFor(command: Command, word: string): string | undefined {
  const isTop = !command.parent?.parent;
  return isTop ? commonMistakes[`${command.name()} ${word.split("=")[0]}`] : undefined;
}

const subcommandTerm = (command: Command): string =>
  new Help().subcommandTerm(command).replace(" [options]", "");

/** Sets up the help. Call this last, after every command has been added. */
export function addHelp(program: Command): void {
  let all = false;
  const placeOf = (command: Command): number => daily.indexOf(command.name()) + 1 || 99;
  function visibleCommands(parent: Command): Command[] {
    const commands = new Help().visibleCommands(parent).sort((a, b) => placeOf(a) - placeOf(b));
    return all ? commands : commands.filter((one) => daily.includes(one.name()));
  }
  for (const command of program.commands)
    if (daily.includes(command.name())) command.helpGroup("Daily work:");
  const groups = program.commands
    .filter(({ commands }) => commands.length > 0)
    .map((one) => one.name());
  const more = [
    "\nPrograms and agents: work, mcp, prime, serve. Backlogs in files: import, export.",
    new Help().boxWrap(`Groups, each with its own --help: ${groups.join(", ")}.`, 80),
    "Every command: foldwork help --all",
  ];
  program
    .configureHelp({ ...program.configureHelp(), visibleCommands, subcommandTerm })
    .addHelpText("after", () => (all ? overview : [...more, overview].join("\n")))
    .helpCommand(false)
    .command("help [command...]")
    .description("show the help of a command")
    .option("--all", "list every command")
    .addHelpText("after", "\nExample:\n  foldwork help --all")
    .action((words: string[], flags: { all?: boolean }) => {
      all = flags.all ?? false;
      const below = (parent: Command, word: string): Command =>
        parent.commands.find((one) => one.name() === word) ??
        program.error(`unknown command '${word}'`);
      words.reduce(below, program).help();
    });
}
