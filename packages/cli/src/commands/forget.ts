// The commands that destroy data. Each shows what it would remove, and asks for confirmation.

import { createInterface } from "node:readline/promises";
import type { CompactReport, Engine, Progress, RedactReport } from "@foldwork/engine";
import type { Command } from "commander";
import { each, subcommand, time, wholeNumber } from "../arguments.ts";
import { interruption } from "../interruption.ts";
import { warn, withProgress } from "../output.ts";
import { isOnPostgres, localOf, type Session, withEngine } from "../session.ts";
import { counted, noEventsIn, plain } from "../text.ts";

interface Flags {
  readonly reason?: string;
  readonly actor?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

type Common = Omit<Flags, "yes"> & { signal?: AbortSignal; onProgress?(progress: Progress): void };
type Compacting = Pick<Parameters<Engine["compact"]>[0], "before" | "only" | "archive">;

const pendingScrub =
  "The scrub is pending, since another process is reading the file. A running engine will end it when it can, and so will foldwork scrub.";
const noScrub = "leave the old bytes in a SQLite file until foldwork scrub";
const cancelsLive =
  "cancel unfinished work that would lose its data, and redact it once its undos have run";
const leftInPostgres =
  "PostgreSQL keeps the old bytes until you run VACUUM FULL, and in its WAL and replicas.";

export function addForgetCommands(program: Command): void {
  destroying(
    program,
    "redact [streams...]",
    "replace the free text and JSON of some events, and of their copies",
    'redact item/abc --reason "a password in its error"',
    "redact --seq 41 --seq 42 --dry-run",
  )
    .option("--seq <seq>", "this event; may be repeated", (text, seqs: number[] = []) => [
      ...seqs,
      wholeNumber(text),
    ])
    .option("--cancel-live", cancelsLive)
    .option("--no-scrub", noScrub)
    .action(
      (
        streams: string[],
        { seq: seqs, scrub, cancelLive }: { seq?: number[]; scrub: boolean; cancelLive?: boolean },
        command: Command,
      ) =>
        destroy(
          command,
          (session, common) =>
            localOf(session).redact({ ...common, streams, seqs, scrub, cancelLive }),
          (report, isDone) => redactionLines(report, isDone, cancelLive),
        ),
    );

  destroying(
    program,
    "forget <subject>",
    "redact the realm's events and jobs that are about one person; needs --config",
    'forget acct-7 --config foldwork.config.ts --reason "erasure request"',
  )
    .option("--cancel-live", cancelsLive)
    .option("--no-scrub", noScrub)
    .hook("preAction", (command) => {
      const { config, namespace } = command.optsWithGlobals<{
        config?: string;
        namespace?: string;
      }>();
      if (config === undefined)
        command.error("forget needs --config, with the events and jobs that name their subject");
      if (namespace !== undefined)
        command.error("forget covers the whole realm, and takes no --namespace");
    })
    .action(
      (
        subject: string,
        { scrub, cancelLive }: { scrub: boolean; cancelLive?: boolean },
        command: Command,
      ) =>
        destroy(
          command,
          async (session, common) => {
            const report = await localOf(session).forget({ ...common, subject, scrub, cancelLive });
            const { unreached, waiting = [], staleTables = [], scrubPending } = report;
            const isLeft =
              unreached.length + waiting.length + staleTables.length > 0 || scrubPending;
            if (isLeft && !common.dryRun) process.exitCode = 1;
            return report;
          },
          (report, isDone) => [
            ...redactionLines(report, isDone, cancelLive),
            ...report.unreached.map(
              ({ kind, name, count, why }) =>
                `Not looked into: ${kind === "item" ? name : `${counted(count, kind)} of ${name}`}, since ${why}.`,
            ),
          ],
        ),
    );

  wholeStore(
    destroying(
      program,
      "compact",
      "remove what finished before a time",
      "compact --before -90d --archive 2027-01.jsonl",
      "compact --before -1d --only jobs --yes",
    ),
  )
    .requiredOption("--before <time>", "an ISO time, or one counted from now", time)
    .option(
      "--only <kinds>",
      "of items, jobs, runs, tasks, requests, bindings, signals and occurrences",
      (text, kinds?: string[]) => each(text, kinds).flatMap((one) => one.split(",")),
    )
    .option("--archive <file>", "add each event to this file before it is removed")
    .action(({ before, only, archive }: Compacting, command: Command) =>
      destroy(
        command,
        ({ root }, common) => {
          if (new Date(before) > new Date())
            warn("--before is in the future, so all that has finished goes");
          return root.compact({ ...common, before, only, archive });
        },
        compactionLines,
      ),
    );

  wholeStore(
    destroying(
      program,
      "erase-realm <realm>",
      "remove all of a realm's events, rows, consumers and telemetry",
      'erase-realm acme --reason "contract ended"',
    ),
  )
    .option("--no-scrub", noScrub)
    .action((realm: string, { scrub }: { scrub: boolean }, command: Command) =>
      destroy(
        command,
        async ({ root }, common) => {
          const report = await root.eraseRealm(realm, { ...common, scrub });
          if (report.events === 0) warn(noEventsIn(realm));
          return report;
        },
        ({ events, consumers, dropped, scrubPending, staleTables = [] }, isDone) => [
          `${isDone ? "Erased" : "Would erase"} ${counted(events, "event")} and ${counted(consumers, "consumer")} of realm ${realm}.`,
          ...(scrubPending ? [pendingScrub] : []),
          ...dropped.map(droppedLine),
          ...staleTables.map(staleTableLine),
        ],
      ),
    );

  subcommand(
    program,
    "scrub",
    "rewrite a SQLite file, so that nothing forgotten is left in it",
    "scrub",
  ).action((_: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      await root.scrub();
      if (isOnPostgres(command)) await out.value({ scrubbed: false }, leftInPostgres);
      else await out.value({ scrubbed: true }, "Scrubbed.");
    }),
  );

  subcommand(
    program,
    "verify-archive <files...>",
    "check archives, or a retention policy's folder, against the store",
    "verify-archive 2027-*.jsonl",
  ).action((files: string[], _: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      const report = await root.verifyArchive(files);
      const { ok, proven, kept, unproven, missing, problems } = report;
      if (!ok) process.exitCode = 1;
      if (unproven > 0 && problems.length === 0)
        warn(
          `${counted(unproven, "event")} could not be proven: a later event of the same gap is in none of these archives`,
        );
      if (missing > 0) warn(`these files do not prove ${counted(missing, "removed event")}`);
      await out.value(
        report,
        ...problems,
        ...(kept > 0 ? [`The store still has ${counted(kept, "archived event")}.`] : []),
        `Proved ${counted(proven, "event")}${unproven > 0 ? ` of ${proven + kept + unproven}` : ""}, and found ${counted(problems.length, "problem")}.`,
      );
    }),
  );
}

function destroying(...definition: Parameters<typeof subcommand>): Command {
  return subcommand(...definition)
    .option("--reason <text>", "why; it is logged")
    .option("--actor <who>", "who asked for it; it is logged")
    .option("--dry-run", "only show what would go")
    .option("--yes", "do not ask");
}

/**
 * Makes a command refuse `--realm` and `--namespace`. The command would seem limited to that scope,
 * but would destroy other scopes' data too.
 */
function wholeStore(command: Command): Command {
  return command.hook("preAction", () => {
    const { realm, namespace } = command.optsWithGlobals<{ realm?: string; namespace?: string }>();
    if (realm !== undefined || namespace !== undefined)
      command.error(`${command.name()} takes neither --realm nor --namespace`);
  });
}

function destroy<Report>(
  command: Command,
  run: (session: Session, common: Common) => Promise<Report>,
  describe: (report: Report, isDone: boolean) => string[],
): Promise<void> {
  const { reason, actor, dryRun = false, yes } = command.opts<Flags>();
  return withEngine(command, async (session) => {
    const go = (common: Common): Promise<Report> =>
      withProgress(command.name(), (onProgress) =>
        run(session, { ...common, reason, actor, onProgress }),
      );
    if (!dryRun && !yes) {
      process.stderr.write(
        describe(await go({ dryRun: true }), false)
          .map((line) => `${plain(line)}\n`)
          .join(""),
      );
      if (!(await isConfirmed())) {
        process.stderr.write("Nothing was changed. To go ahead without being asked, add --yes.\n");
        process.exitCode = 1;
        return;
      }
    }
    const report = await go({ dryRun, signal: interruption() });
    await session.out.value(report, ...describe(report, !dryRun));
    if (!dryRun && "scrub" in command.opts() && isOnPostgres(command)) warn(leftInPostgres);
  });
}

async function isConfirmed(): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const ended = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([
    terminal.question("This cannot be undone. Go ahead? [y/N] ").catch(() => ""),
    ended,
  ]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

function redactionLines(
  { events, copies, live, waiting = [], dropped, scrubPending, staleTables = [] }: RedactReport,
  isDone: boolean,
  cancelLive: boolean | undefined,
): string[] {
  return [
    ...live.map((stream) =>
      waiting.includes(stream)
        ? `${stream} is undoing its steps. A running engine will redact it when that has ended.`
        : isDone
          ? `Cancelled ${stream}.`
          : `${stream} is unfinished, and ${cancelLive ? "would be cancelled" : "must finish first, unless you pass --cancel-live"}.`,
    ),
    `${isDone ? "Redacted" : "Would redact"} ${counted(events, "event")}, and ${counted(copies, "event")} with copies of their data.`,
    ...(scrubPending ? [pendingScrub] : []),
    ...dropped.map(droppedLine),
    ...staleTables.map(staleTableLine),
  ];
}

function compactionLines(
  { events, removed, heldBy, tooLarge, stale }: CompactReport,
  isDone: boolean,
): string[] {
  const kinds = Object.entries(removed).flatMap(([kind, count]) =>
    count > 0 ? counted(count, kind.slice(0, -1)) : [],
  );
  return [
    `${isDone ? "Removed" : "Would remove"} ${counted(events, "event")}${kinds.length > 0 ? `: ${kinds.join(", ")}` : ""}.`,
    ...heldBy.map(
      ({ name, realm, namespace, checkpoint }) =>
        `Consumer ${name} of ${realm}/${namespace} holds back what is after seq ${checkpoint}.`,
    ),
    ...(tooLarge > 0
      ? [`${counted(tooLarge, "thing")} stayed, being too large for one transaction.`]
      : []),
    ...stale.map(
      (name) => `Projection ${name} is out of date until a process that has it folds it again.`,
    ),
  ];
}

function droppedLine(name: string): string {
  return `Dropped the tables of projection ${name}. A process that has it folds it again.`;
}

function staleTableLine(name: string): string {
  return `The typed table ${name} still has the old data. Run this again with the --config of the version in use, or promote a higher version first.`;
}
