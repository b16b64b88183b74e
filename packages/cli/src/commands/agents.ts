// The commands for programs and agents. Each loads its own code only when it runs.

import type { Command } from "commander";
import { durationMs, each, oneOf, subcommand, wholeNumber } from "../arguments.ts";
import type { McpFlags } from "../mcp/stdio.ts";
import { withEngine } from "../session.ts";
import type { WorkFlags } from "../work/work.ts";

export function addAgentCommands(program: Command): void {
  const owner = [
    "--owner <owner>",
    "whose leases they are, such as agent:a; over HTTP, the token's name",
  ] as const;
  const examples = [
    "work --owner agent:a -- ./do-item.sh",
    "work --owner agent:a --label build --concurrency 4 --until-idle -- python3 build.py",
  ];
  subcommand(program, "work <command...>", "run a program for each ready item", ...examples)
    .requiredOption(...owner)
    .option("--label <label>", "only those with all these labels; may be repeated", each)
    .option("--under <id>", "only descendants of this item")
    .option("--skill <skill>", "what the program can do; may be repeated", each)
    .option("--fair", "let groups and scopes take turns")
    .option("--all-namespaces", "every namespace of the realm")
    .option("--all-realms", "the whole store")
    .option("--concurrency <n>", "how many run at once", wholeNumber, 1)
    .option(
      "--lease <duration>",
      "how long a dead worker keeps its items (default: 1m)",
      durationMs,
    )
    .option("--timeout <duration>", "how long one may run", durationMs)
    .option(
      "--grace <duration>",
      "how long they may go on after a signal (default: 5s)",
      durationMs,
    )
    .option("--until-idle", "stop when nothing is ready or running")
    .addHelpText(
      "after",
      "\nThe program gets { item, inputs } as JSON on standard input. Exit 0 finishes the\nitem, with standard output as its result. Any other exit fails the attempt.",
    )
    .action((words: string[], flags: WorkFlags, command: Command) =>
      withEngine(command, async (session) =>
        (await import("../work/work.ts")).work(session, words, flags),
      ),
    );

  subcommand(
    program,
    "mcp",
    "serve MCP to an agent on standard input and output",
    "mcp --owner agent:a",
  )
    .requiredOption(...owner)
    .option(
      "--role <role>",
      "offer only the tools of read, work or review",
      oneOf("read", "work", "review"),
    )
    .option(
      "--lease <duration>",
      "how long its items stay claimed after it dies",
      durationMs,
      60_000,
    )
    .action((flags: McpFlags, command: Command) =>
      withEngine(command, async (session) =>
        (await import("../mcp/stdio.ts")).serveAgent(session, flags),
      ),
    );

  subcommand(
    program,
    "prime",
    "print a short primer for an agent that uses this command",
    "prime --owner agent:a",
  )
    .requiredOption(...owner)
    .action(({ owner }: { owner: string }, command: Command) =>
      withEngine(command, async (session) =>
        (await import("../prime.ts")).prime(session, command, owner),
      ),
    );
}
