import type { RehearsalReport } from "@foldwork/engine";
import { FoldworkError } from "@foldwork/engine";
import type { Command } from "commander";
import { subcommand } from "../arguments.ts";
import { interruption } from "../interruption.ts";
import { Output, withProgress, wrapped } from "../output.ts";
import { engineOptionsOf } from "../session.ts";
import { cell, counted, shorten } from "../text.ts";

type Change = RehearsalReport["projections"][number];

export function addRehearse(program: Command): void {
  subcommand(
    program,
    "rehearse",
    "show what the code in --config would do to rows and live jobs; exits 1 if it is not safe to deploy",
    "rehearse --config next.config.ts",
  ).action((_: unknown, command: Command) => {
    if (command.optsWithGlobals().config === undefined)
      throw new FoldworkError(
        "invalid_input",
        "rehearse needs the code to deploy; pass it with --config",
      );
    return rehearse(command, undefined);
  });
}

/** With `only`, rehearses just those projections. An empty list stands for all of the config's. */
export async function rehearse(
  command: Command,
  only: readonly string[] | undefined,
): Promise<void> {
  const options = await engineOptionsOf(command);
  const names =
    only?.length === 0
      ? [
          ...(options.projections ?? []).map(({ name }) => name),
          ...(options.records ?? []).map(({ name }) => `records.${name}`),
        ]
      : only;
  const { rehearseOnly } = await import("../engine.ts");
  const report = await withProgress("rehearse", (onProgress) =>
    rehearseOnly({ ...options, onProgress, signal: interruption() }, names),
  );
  const { ok, seq, projections, problems, jobs } = report;
  if (!ok) process.exitCode = 1;
  const covered = counted(seq, "event") + (only ? "" : ` and ${counted(jobs, "live job")}`);
  await new Output(command.optsWithGlobals().json === true).value(
    report,
    ...projections.flatMap(linesOf),
    ...problems.flatMap(({ kind, name, message, ids, count }) => [
      `! ${kind} in ${name}`,
      ...wrapped(`  ${message}`),
      ...(ids.length > 0
        ? [`  at ${ids.map(cell).join(", ")}${count > ids.length ? ", ..." : ""}`]
        : []),
      "",
    ]),
    `Rehearsed ${covered}: ${ok ? `no problems${projections.length === 0 ? ", and no row changes" : ""}` : counted(problems.length, "problem")}.`,
  );
}

function linesOf({ name, added, removed, changed, samples }: Change): string[] {
  const counts = Object.entries({ changed, added, removed }).filter(([, count]) => count > 0);
  const shown = (value: unknown): string =>
    value === undefined ? "(absent)" : shorten(JSON.stringify(value), 80);
  return [
    `${name}: ${counts.map(([what, count]) => `${counted(count, "row")} ${what}`).join(", ")}`,
    ...samples.map(({ realm, namespace, key, field, before, after, seq }) => {
      const row =
        (realm === "default" && namespace === "default" ? "" : `${realm}/${namespace} `) +
        cell(key);
      const since = seq === undefined ? "" : `  (event ${seq})`;
      if (field !== undefined)
        return `  ~ ${row}  ${field}: ${shown(before)} -> ${shown(after)}${since}`;
      return `  ${after === undefined ? "-" : "+"} ${row}  ${shown(after ?? before)}${since}`;
    }),
    "",
  ];
}
