// `foldwork init`: a store for a repository, and the settings that connect an agent to it.

import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import { subcommand } from "../arguments.ts";
import { repositoryOf } from "../finding.ts";
import { addressOf, isOnPostgres, sameStore, serverUrl, withEngine } from "../session.ts";

export function addInit(program: Command): void {
  const description = "create the repository's store, and print the MCP settings";
  subcommand(program, "init", description, "init").action((_: object, command: Command) => {
    const address = addressOf(command);
    if (serverUrl.test(address))
      command.error("init makes a store, so --db cannot be a server's URL");
    const path = isOnPostgres(command) ? undefined : resolve(address);
    const wasThere = path !== undefined && existsSync(path);
    return withEngine(
      command,
      async ({ out }) => {
        const ignored = path && ignore(path);
        const { realm, namespace, config } =
          command.optsWithGlobals<Record<string, string | undefined>>();
        const flags = Object.entries({
          db: path ?? "URL",
          realm,
          namespace,
          config: config && resolve(config),
        });
        const args = [
          ...["mcp", "--owner", "agent:a", "--role", "work"],
          ...flags.flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, value])),
        ];
        const settings = { mcpServers: { foldwork: { command: process.argv[1], args } } };
        await out.value(
          { store: path ?? null, ...settings },
          wasThere
            ? `The store ${path} is there already.`
            : `Made the store${path ? ` ${path}` : ""}.`,
          ...(ignored ? [`Added it to ${ignored}.`] : []),
          "Put this in your agent's MCP settings, with an owner of its own for each agent:",
          ...JSON.stringify(settings, null, 2).split("\n"),
          ...[sameStore(command).note ?? []].flat(),
        );
      },
      "init",
    );
  });
}

/**
 * Adds the store and its companion files to `.gitignore`. Returns the path of `.gitignore` if it
 * was changed.
 */
function ignore(store: string): string | undefined {
  if (repositoryOf(dirname(store)) === undefined) return undefined;
  const list = join(dirname(store), ".gitignore");
  const pattern = `/${basename(store).replace(/[\\*?[]/g, "\\$&")}*`;
  const text = existsSync(list) ? readFileSync(list, "utf8") : "";
  if (text.split(/\r?\n/).some((line) => [pattern, pattern.slice(1)].includes(line.trim())))
    return undefined;
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  appendFileSync(list, `${/(^|\n)$/.test(text) ? "" : newline}${pattern}${newline}`);
  return list;
}
