import type { Client } from "@foldwork/client";
import type { Problem, Scope, Status } from "@foldwork/engine";
import { internalsOf } from "@foldwork/engine/catalogue";
import { type Command, Option } from "commander";
import { subcommand } from "../arguments.ts";
import { interruption } from "../interruption.ts";
import { type Output, warn, withProgress } from "../output.ts";
import { consumerColumns } from "../printers/store.ts";
import { type Session, withEngine } from "../session.ts";
import { counted, shellWord } from "../text.ts";
import { rehearse } from "./rehearse.ts";

export function addStoreCommands(program: Command): void {
  subcommand(
    program,
    "drop-projection <name>",
    "drop the tables of a projection that you no longer use",
    "drop-projection spend",
  ).action((name: string, _: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      const { tables } = await root.dropProjection(name);
      await out.value(
        { name, tables },
        `Dropped ${name}.`,
        ...tables.map(
          (table) =>
            `The table ${table} keeps its rows and is now yours: Foldwork neither updates nor redacts it, until a process that has its projection takes it back.`,
        ),
      );
    }),
  );
  subcommand(
    program,
    "status",
    "show what needs a person, and where each projection and consumer stands",
    "status",
    "status --check",
  )
    .option("--check", "exit with 1 if there is a problem")
    .action(({ check }: { check?: boolean }, command: Command) =>
      withEngine(command, async (session) => {
        const status = await statusOf(session, command.optsWithGlobals());
        if (check && status.problems.length > 0) process.exitCode = 1;
        await printStatus(session.out, status, check);
      }),
    );

  subcommand(
    program,
    "rebuild [names...]",
    "replay projections from the log, all by default, while others carry on",
    "rebuild",
    "rebuild spend --config foldwork.config.js --drop-old",
  )
    .option("--drop-old", "also drop the tables of their lower versions")
    .addOption(
      new Option("--dry-run", "show how their rows would change, and change nothing").conflicts(
        "dropOld",
      ),
    )
    .action(
      (
        names: string[],
        { dryRun, ...flags }: { dropOld?: boolean; dryRun?: boolean },
        command: Command,
      ) =>
        dryRun
          ? rehearse(command, names)
          : withEngine(command, async ({ root, out }) => {
              const report = await withProgress("rebuild", (onProgress) =>
                root.rebuild(names.length > 0 ? names : undefined, {
                  ...flags,
                  onProgress,
                  signal: interruption(),
                }),
              );
              await out.value(
                report,
                `Rebuilt ${counted(report.rebuilt.length, "projection")} from ${counted(report.seq, "event")}.`,
                ...report.dropped.map(({ name, version }) => `Dropped ${name} version ${version}.`),
              );
            }),
    );

  subcommand(
    program,
    "promote <name>",
    "hand a projection's typed table to the version in the config",
    "promote orders --config foldwork.config.js",
  ).action((name: string, _: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      await root.promote(name);
      await out.value({ name }, `Promoted ${name}.`);
    }),
  );

  subcommand(
    program,
    "verify",
    "check the hash chain, and that a replay gives the stored rows",
    "verify",
    "verify --config foldwork.config.js",
  ).action((_: unknown, command: Command) => withEngine(command, verify));

  subcommand(
    program,
    "migrate",
    "move a store to this release's format, which older releases refuse",
    "migrate",
  ).action((_: unknown, command: Command) => migrate(command));

  subcommand(
    program,
    "end-maintenance",
    "lower a maintenance fence whose holder is gone",
    "end-maintenance",
  ).action((_: unknown, command: Command) =>
    withEngine(command, async ({ root, out }) => {
      const ended = await root.endMaintenance();
      await out.value({ ended }, ended ? "The fence is down." : "There was no fence.");
    }),
  );
}

function migrate(command: Command): Promise<void> {
  let from = 0;
  const onOpened = (found: number): void => {
    from = found;
  };
  const report = async ({ root, out }: Session): Promise<void> => {
    const { format: to } = await root.status();
    await out.value(
      { from, to },
      from === to
        ? `The store is in format ${to} already.`
        : `Moved the store from format ${from} to ${to}.`,
    );
  };
  return withEngine(command, report, "refuse", { migration: "always", onOpened });
}

/** What to do about the differences that a rebuild does not mend, the gravest first. */
const remedies = [
  ["log", "The log itself is damaged; restore it from a backup or an export."],
  ["event", "Change the events' definitions, so that the stored events fit them."],
  ["consumer", "Run foldwork consumer reset NAME --to SEQ, with a seq that it has handled."],
] as const;

async function verify({ root, out }: Session): Promise<void> {
  const report = await withProgress("verify", (onProgress) => root.verify({ onProgress }));
  const { ok, seq, differences, unchecked, forgotten } = report;
  if (!ok) process.exitCode = 1;
  for (const { name, version } of unchecked) {
    warn(
      `projection ${name} version ${version} was not checked; pass its definition with --config, and rebuild it if it is stale or not built yet`,
    );
  }
  const [, remedy = "Run foldwork rebuild to replace the tables with what the log gives."] =
    remedies.find(([kind]) => differences.some((one) => one.kind === kind)) ?? [];
  await out.value(
    report,
    ...differences.map(({ message }) => message),
    ...(forgotten
      ? [
          `Forgotten on purpose: ${counted(forgotten.removed, "event")} removed in ${counted(forgotten.gaps, "gap")}, and ${forgotten.redacted} redacted.`,
        ]
      : []),
    ok
      ? `Verified ${counted(seq - (forgotten?.removed ?? 0), "event")}: the hash chain holds and replay equals the stored rows.`
      : `Found ${counted(differences.length, "difference")}. ${remedy}`,
  );
}

type AnyStatus = Awaited<ReturnType<Client["status"]>> & Partial<Status>;

/** With `--realm` or `--namespace`, the problems are those of that scope. */
function statusOf({ backend }: Session, { realm, namespace }: Partial<Scope>): Promise<AnyStatus> {
  if ("remote" in backend) return backend.remote.status();
  const isScoped = (realm ?? namespace) !== undefined;
  return internalsOf(backend.local).status(
    isScoped ? { allNamespaces: namespace === undefined } : { allRealms: true },
  );
}

/** A problem's next step, with the flags that its commands need in order to reach its scope. */
function nextStepOf({ next, realm = "default", namespace = "default" }: Problem): string {
  const flags = Object.entries({ realm, namespace }).flatMap(([flag, value]) =>
    value === "default" ? [] : `--${flag} ${shellWord(value)}`,
  );
  return flags.length > 0 ? `${next}. Give a command ${flags.join(" ")}` : `${next}.`;
}

async function printStatus(out: Output, status: AnyStatus, onlyProblems = false): Promise<void> {
  const { storeId, format, now, head, hash, sizeBytes, maintenance, projections, consumers } =
    status;
  await out.fields(status, {
    ...{ store: storeId, format, clock: now, head, hash },
    size: sizeBytes && `${(sizeBytes / 2 ** 20).toFixed(1)} MiB`,
    maintenance: maintenance && `by ${maintenance.holder}, until ${maintenance.expiresAt}`,
    forgettings: status.forgotten?.count,
    erasing: status.forgotten?.erasing.join(", ") || undefined,
    stale: status.forgotten?.stale.join(", ") || undefined,
    "redaction waits for": status.forgotten?.waiting?.map(({ stream }) => stream).join(", "),
    scrub: status.forgotten?.scrubPending && "pending",
  });
  if (out.json) return;
  const { problems } = status;
  for (const next of new Set(problems.map(nextStepOf))) {
    await out.say("");
    await out.table(
      problems.filter((one) => nextStepOf(one) === next),
      {
        problem: (one) => one.kind,
        scope: (one) => one.realm && `${one.realm}/${one.namespace}`,
        since: (one) => one.at,
        message: (one) => one.message,
      },
    );
    await out.say(next);
  }
  if (onlyProblems) return;
  await out.say("");
  await out.table(projections, {
    projection: (one) => one.name,
    version: (one) => one.version,
    checkpoint: (one) => one.checkpoint,
    lag: (one) => one.lag,
    rebuilding: (one) => one.rebuilding,
    note: (one) => one.fault?.message ?? (one.defined ? null : "not defined here"),
  });
  if (consumers.length > 0) await out.say("");
  await out.table(consumers, consumerColumns);
}
