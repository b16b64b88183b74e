import type { Command } from "commander";
import { InvalidArgumentError } from "commander";
import { each, subcommand, wholeNumber } from "../arguments.ts";
import type { ServeFlags } from "../server.ts";
import { withEngine } from "../session.ts";

export function addServeCommand(program: Command): void {
  const description = "serve the operations, the feed, MCP and the console over HTTP";
  const examples = ["serve", "serve --port 8080 --host 0.0.0.0 --allow-host work.example.com"];
  subcommand(program, "serve", description, ...examples)
    .option("--port <port>", "0 takes a free one", port, 7410)
    .option("--host <address>", "the address to listen on", host, "127.0.0.1")
    .option("--allow-host <name>", "a name by which clients reach it; may be repeated", each)
    .option("--cors <origin>", "a site whose pages may read it; may be repeated", origins)
    .option(
      "--expose-job <name>",
      "a job that callers may enqueue, claim, signal and link; may be repeated",
      each,
    )
    .option(
      "--expose-outbox <backend>",
      "a backend whose tasks callers may enqueue and claim; may be repeated",
      each,
    )
    .option("--expose-run <name>", "runs that callers may execute; may be repeated", each)
    .option("--expose-attention", "let callers act through their own bindings")
    .option(
      "--expose-handler <name>",
      "a schedule handler that callers may claim for; may be repeated",
      each,
    )
    .option(
      "--expose-projection <name>",
      "a projection that callers may read; may be repeated",
      each,
    )
    .option("--read-only", "write nothing: drive no schedules, and let every token only read")
    .option("--new-link", "print a new token, in place of the one that earlier links have")
    .option("--max-connections <n>", "more are turned away", atLeastOne, 1000)
    .addHelpText(
      "after",
      "\nThe token in $FOLDWORK_TOKEN may read everything; without it, one is printed.\nTo write, a caller needs one from `foldwork token add`.",
    )
    .action(({ readOnly }: ServeFlags, command: Command) =>
      withEngine(
        command,
        async (session) => {
          const { serve } = await import("../server.ts");
          await serve(session, command.optsWithGlobals<ServeFlags>());
        },
        "refuse",
        readOnly ? { migration: "never" } : undefined,
      ),
    );
}

/**
 * Parses `--host`. An empty value, such as an unset variable produces, is refused because Node
 * would listen on every address.
 */
function host(text: string): string {
  if (text.trim() !== "") return text;
  throw new InvalidArgumentError("It must be an address, such as 127.0.0.1.");
}

function origins(text: string, before?: readonly string[]): string[] {
  if (/^https?:\/\/[^/*\s]+\/?$/.test(text) && URL.canParse(text)) {
    return each(new URL(text).origin, before);
  }
  throw new InvalidArgumentError("It must be an origin, such as https://example.com.");
}

function atLeastOne(text: string): number {
  const number = wholeNumber(text);
  if (number > 0) return number;
  throw new InvalidArgumentError("It must be at least 1.");
}

function port(text: string): number {
  const number = wholeNumber(text);
  if (number <= 65_535) return number;
  throw new InvalidArgumentError("It must be at most 65535.");
}
