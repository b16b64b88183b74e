import { Command } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { addAgentCommands } from "./commands/agents.ts";
import { addAssign } from "./commands/assign.ts";
import { addForgetCommands } from "./commands/forget.ts";
import { addGraph } from "./commands/graph.ts";
import { addInit } from "./commands/init.ts";
import { addLogCommands } from "./commands/log.ts";
import { addRehearse } from "./commands/rehearse.ts";
import { addRunShow } from "./commands/run-show.ts";
import { addPreview, addSchedule } from "./commands/schedules.ts";
import { addServeCommand } from "./commands/serve.ts";
import { addStoreCommands } from "./commands/store.ts";
import { addTick } from "./commands/tick.ts";
import { addTokenAdd, tokens } from "./commands/tokens.ts";
import { addImport, addTransferCommands } from "./commands/transfer.ts";
import { addOperations } from "./derive/commands.ts";
import { restoreNulls } from "./flag-values.ts";
import { addHelp } from "./help.ts";
import { attention } from "./printers/attention.ts";
import { items } from "./printers/items.ts";
import { mailboxes } from "./printers/mailboxes.ts";
import { operating } from "./printers/operating.ts";
import { outbox } from "./printers/outbox.ts";
import { runs } from "./printers/runs.ts";
import { schedules } from "./printers/schedules.ts";
import { store } from "./printers/store.ts";
import { tracker } from "./printers/tracker.ts";
import { plain, withoutUrls } from "./text.ts";

const groups = {
  job: "enqueue jobs, and see, signal and repair their steps",
  limit: "see and change the limits on jobs and groups",
  attention: "see and change who attends to which item",
  "attention act": "do only what a binding allows",
  mailbox: "see, send and fix wake-ups",
  schedule: "run things on a schedule",
  outbox: "see and fix deliveries to other systems",
  run: "see, steer and repair workflow runs",
  record: "read and write your families of records; needs --config",
  projection: "query your projections; needs --config",
  consumer: "see, move and forget durable consumers",
  telemetry: "write and read progress reports",
  token: "create and revoke credentials for callers over HTTP",
  worker: "list a worker of your own as alive",
  retention: "see and set how long finished work is kept",
  request: "see what a request id recorded",
};

const byHand = {
  import: addImport,
  graph: addGraph,
  "schedule add": addSchedule,
  "schedule preview": addPreview,
  "schedule tick": addTick,
  "run show": addRunShow,
  "token add": addTokenAdd,
};

const presentations = [
  items,
  tracker,
  attention,
  mailboxes,
  schedules,
  outbox,
  runs,
  store,
  operating,
  tokens,
];

export function createProgram(): Command {
  const program = new Command("foldwork")
    .description("Coordinate work among agents and workers, on one append-only log.")
    .version(manifest.version)
    .option(
      "--db <store>",
      "a file, a postgres:// URL or a server's URL (default: $FOLDWORK_DB, then the repository's foldwork.db)",
    )
    .option("--realm <name>", "the realm (default: default)")
    .option("--namespace <name>", "the namespace (default: default)")
    .option(
      "--config <file>",
      "a JavaScript or TypeScript module whose default export is openEngine's options",
    )
    .option("--json", "print the library's values, one JSON object a line")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      outputError: (text, write) => {
        const message = text.replace(/^error: /, "").replace(/\n(?=\(Did you mean)/, " ");
        write(`foldwork: usage: ${plain(withoutUrls(message.trim()))}\n`);
      },
    })

    .hook("preAction", (_, command) => restoreNulls(command))
    .exitOverride();

  addOperations(program, {
    groups,
    byHand,
    printers: Object.assign({}, ...presentations.map(({ printers }) => printers)),
    specials: Object.assign({}, ...presentations.map(({ specials }) => specials)),
  });
  addInit(program);
  addAssign(program);
  addAgentCommands(program.commandsGroup("Programs and agents:"));
  addLogCommands(program.commandsGroup("The store:"));
  addStoreCommands(program);
  addRehearse(program);
  addForgetCommands(program);
  addTransferCommands(program);
  addServeCommand(program);
  addHelp(program);
  return program;
}
