// The commands that bring data into a store or take it out.

import type { Engine, Progress } from "@foldwork/engine";
import type { Command } from "commander";
import { oneOf, reading, subcommand } from "../arguments.ts";
import type { PlanOptions } from "../import/plan.ts";
import { bytesOf } from "../input.ts";
import { type Output, warn, withProgress } from "../output.ts";
import { type Session, withEngine } from "../session.ts";
import { counted, noEventsIn } from "../text.ts";
import { addImportEvents } from "./import-events.ts";

type Moment = Parameters<Engine["at"]>[0];

/** The maximum number of warnings that an import prints. `--json` includes all of them. */
const maxWarnings = 20;

export function addImport(program: Command): void {
  subcommand(
    program,
    "import <file>",
    "add items from JSON Lines, a JSON array, Beads or gh issue list",
    "import plan.jsonl",
    "import .beads/issues.jsonl --dry-run",
    "import .beads/issues.jsonl --update",
    "import - < plan.json",
  )
    .option("--update", "bring the items that are there up to the file")
    .option(
      "--resolve <side>",
      "update, and give each conflict to theirs, the file's side, or to ours",
      oneOf("theirs", "ours"),
    )
    .option("--overwrite", "update, and undo every change here that the file lacks")
    .option("--dry-run", "report without writing")
    .option("--actor <who>", "who did it; stamped on its events")
    .action(importFile);
}

export function addTransferCommands(program: Command): void {
  reading(
    copying(
      program,
      "export",
      "write the log and the consumers' checkpoints to standard output",
      "export > work.jsonl",
      "export --at -1h > before-the-mistake.jsonl",
      "export --format beads > .beads/issues.jsonl",
    ),
  )
    .option("--format <format>", "log, or beads for one namespace's items", oneOf("log", "beads"))
    .action(({ format, at }: { format?: string; at?: Moment }, command: Command) => {
      if (format !== "beads")
        return withEngine(command, ({ root, out }) =>
          writeLines(out, (onProgress) => namingOmissions(root.export({ at, onProgress }))),
        );
      if (at) command.error("--at is for the log, not for --format beads");
      return withEngine(command, exportBeads);
    });

  subcommand(
    program,
    "export-realm <realm>",
    "write one realm's events to standard output, for its owner",
    "export-realm acme > acme.jsonl",
  ).action((realm: string, _: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      const scoped = root.scope({ realm });
      if ((await scoped.head({ allNamespaces: true })) === 0) warn(noEventsIn(realm));
      await writeLines(out, (onProgress) => scoped.export({ onProgress }));
    }),
  );

  addImportEvents(program);

  copying(
    program,
    "restore <file>",
    "fill an empty store from an export",
    "restore work.jsonl --db copy.db",
    "export | foldwork restore - --db copy.db",
  )
    .option("--shared", "add the store to an application's own SQLite file")
    .action((file: string, _: unknown, command: Command) =>
      withEngine(
        command,
        async ({ root, out }) => {
          const report = await withProgress("restore", (onProgress) =>
            root.restore(bytesOf(file), { onProgress }),
          );
          const { head, consumers, hash } = report;
          await out.value(
            report,
            `Restored ${counted(head, "event")} and ${counted(consumers, "consumer")}, ending in hash ${hash}.`,
          );
        },
        "create",
      ),
    );

  copying(
    program,
    "backup <path>",
    "copy a live SQLite store to a new file",
    "backup monday.db",
  ).action((path: string, _: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      await root.backup(path);
      await out.value({ path }, `Backed up to ${path}.`);
    }),
  );
}

/**
 * Defines a subcommand that copies the whole store, and so refuses `--realm` and `--namespace`. A
 * copy that seemed limited to one scope would silently disclose all the others.
 */
function copying(...definition: Parameters<typeof subcommand>): Command {
  return subcommand(...definition).hook("preAction", (command) => {
    const { realm, namespace } = command.optsWithGlobals<{ realm?: string; namespace?: string }>();
    if ((realm === undefined && namespace === undefined) || command.opts().format === "beads")
      return;
    command.error(`${command.name()} copies the whole store; leave out --realm and --namespace`);
  });
}

async function importFile(
  file: string,
  flags: Omit<PlanOptions, "onProgress">,
  command: Command,
): Promise<void> {
  const { readRecords } = await import("../import/records.ts");
  const { runPlan, planOf } = await import("../import/plan.ts");
  const plan = planOf(await readRecords(bytesOf(file)));
  const work = async (session: Session): Promise<void> => {
    const { out } = session;
    const report = await withProgress("import", (onProgress) =>
      runPlan(session, plan, { ...flags, onProgress }),
    );
    const { items, edges, existing, skipped, warnings, updated, conflicts = [] } = report;
    if (!out.json) {
      for (const warning of warnings.slice(0, maxWarnings)) warn(warning);
      if (warnings.length > maxWarnings)
        warn(`${warnings.length - maxWarnings} more; --json lists them all`);
    }
    for (const { id, fields, values } of updated ?? []) {
      const lines = values.map(({ field, here, file }) => `  ${field}: ${here} -> ${file}`);
      await out.say(`${id}: ${fields.join(", ")}`, ...lines);
    }
    for (const { id, outcome, reason, fields, values } of conflicts) {
      const lines = values.map(
        ({ field, here, file }) => `  ${field}: ${here} here, ${file} in the file`,
      );
      await out.say(`${id}: ${outcome} ${fields.join(", ")}, since ${reason}`, ...lines);
    }
    const changed = updated
      ? ` (${updated.length} updated, ${counted(conflicts.length, "conflict")})`
      : "";
    const added = `${counted(items, "item")} and ${counted(edges, "edge")}`;
    await out.value(
      report,
      `${flags.dryRun ? "Would import" : "Imported"} ${added}; ${existing} already there${changed}, ${skipped} skipped.`,
    );
    const open = conflicts.filter(({ outcome }) => outcome === "left");
    if (open.length === 0) return;
    const ways = new Set(open.map(({ reason }) => remedyFor(reason)));
    warn(
      `${counted(open.length, "conflict")} left unresolved. To take the file's side, ${[...ways].join(", and ")}. To keep this side, import with --resolve ours`,
    );
    process.exitCode = 1;
  };
  await withEngine(command, work, flags.dryRun ? "pretend" : "create");
}

function remedyFor(reason: string): string {
  if (reason.includes("confirmation"))
    return "confirm the item here with foldwork confirm and import again";
  if (/claimed|lease/.test(reason)) return "release the item here and import again";
  if (/job|policy/.test(reason)) return "make its change here by hand";
  return "import with --resolve theirs";
}

/** Yields an export's lines unchanged, and warns of the tables that its header lists as omitted. */
async function* namingOmissions(lines: AsyncGenerator<string, void>): AsyncGenerator<string, void> {
  const { value: header = "" } = await lines.next();
  const { omittedTables }: { omittedTables?: string[] } = JSON.parse(header);
  if (omittedTables)
    warn(
      `the export leaves out these tables of the database, so back them up another way: ${omittedTables.join(", ")}`,
    );
  yield header;
  yield* lines;
}

async function exportBeads({ engine, out }: Session): Promise<void> {
  const { beadsLines, textOfLine } = await import("../import/export.ts");
  const note = (id: string, message: string): void => warn(`${JSON.stringify(id)}: ${message}`);
  for await (const line of beadsLines(engine, note)) await out.write(`${textOfLine(line)}\n`);
}

function writeLines(
  out: Output,
  lines: (onProgress?: (progress: Progress) => void) => AsyncIterable<string>,
): Promise<void> {
  return withProgress("export", async (onProgress) => {
    // Buffer the lines, since a write for each would cost more than producing the line.
    let text = "";
    for await (const line of lines(onProgress)) {
      text += line;
      if (text.length < 65_536) continue;
      await out.write(text);
      text = "";
    }
    await out.write(text);
  });
}
