// `foldwork import-events`, which reads the source of `importEvents` from JSON Lines.

import { basename } from "node:path";
import type { EventsImport } from "@foldwork/engine";
import { FoldworkError, type ImportedEvent } from "@foldwork/engine";
import { linesOf } from "@foldwork/engine/tool";
import type { Command } from "commander";
import { subcommand } from "../arguments.ts";
import { bytesOf } from "../input.ts";
import type { Session } from "../session.ts";
import { withEngine } from "../session.ts";
import { counted } from "../text.ts";

/** An event's data has at most 1 MiB, and JSON may write a character as six. */
const maxLineChars = 8 * 2 ** 20;
/** More than one batch of an import has, so an error is about one of this many last lines. */
const remembered = 2048;

export function addImportEvents(program: Command): void {
  subcommand(
    program,
    "import-events <file>",
    "append the events of another store from JSON Lines; run it again to go on",
    "import-events legacy.jsonl --config foldwork.config.ts",
    "import-events - --id legacy --config foldwork.config.ts < legacy.jsonl",
  )
    .option("--id <id>", "what the import is known by; the file's name by default")
    .action((file: string, { id }: { id?: string }, command: Command) => {
      if (file === "-" && id === undefined)
        command.error("give an import from standard input an --id");
      return withEngine(
        command,
        (session) => importFile(session, file, id ?? basename(file)),
        "create",
      );
    });
}

async function importFile(
  { root, backend, out }: Session,
  file: string,
  id: string,
): Promise<void> {
  const lineOf = new Map<unknown, number>();
  async function* events(): AsyncGenerator<ImportedEvent, void> {
    const { realm, namespace } = "local" in backend ? backend.local : root;
    let count = 0;
    for await (const { text, number } of linesOf(bytesOf(file), maxLineChars)) {
      lineOf.set(++count, number).delete(count - remembered);
      yield { realm, namespace, ...parseLine(text, number) };
    }
  }
  let done = 0;
  const onProgress = ({ imported, skipped }: EventsImport): void => {
    done = imported + skipped;
  };
  const report = await root.importEvents(events(), { id, onProgress }).catch((error: unknown) => {
    if (!(error instanceof FoldworkError)) throw error;
    const line = lineOf.get(error.details.event);
    const rest =
      done > 0 ? `. The first ${counted(done, "event")} are imported; run it again to go on` : "";
    const message = error.message.replace(/^event \d+ of the source/, `line ${line}`) + rest;
    throw new FoldworkError(error.code, message, { ...error.details, line });
  });
  await out.value(
    report,
    `Imported ${counted(report.imported, "event")}; ${report.skipped} already there.`,
  );
}

/** The engine checks the fields. */
function parseLine(text: string, number: number): ImportedEvent {
  const refuse = (problem: string): FoldworkError =>
    new FoldworkError(
      "invalid_input",
      `line ${number}: ${problem}; each line must hold one event, as a JSON object`,
    );
  if (!text.startsWith("{")) throw refuse("it does not begin with {");
  try {
    return JSON.parse(text);
  } catch {
    throw refuse("it is not JSON");
  }
}
