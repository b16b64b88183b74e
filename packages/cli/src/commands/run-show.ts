// `foldwork run show`: prints a run's steps, attempts and repair advice for an operator.

import type { Attempt, Run, Step, View } from "@foldwork/engine";
import type { Command } from "commander";
import { allRows, listing, subcommand } from "../arguments.ts";
import {
  attemptColumns,
  describeAttempt,
  describeRunStatus,
  describeSteps,
  stepColumns,
} from "../printers/runs.ts";
import { existing, sameStore, withView } from "../session.ts";
import { cell, describeLease, shorten } from "../text.ts";

interface ShowFlags {
  readonly step?: string;
  readonly limit?: number;
}

export function addRunShow(parent: Command): void {
  const description = "show a run's steps, their attempts and what needs repair";
  listing(
    subcommand(
      parent,
      "show <id>",
      description,
      "run show release",
      "run show release --step publish",
    ),
  )
    .option("--step <id>", "only this step, with its input, receipts and outputs")
    .action(show);
}

function show(id: string, flags: ShowFlags, command: Command): Promise<void> {
  return withView(command, async ({ runs }, out) => {
    const run = existing(await runs.get(id), "run", id);
    const steps =
      flags.step === undefined
        ? await allRows((page) => runs.steps(id, page), flags.limit)
        : [existing(await runs.step(id, flags.step), "step", flags.step)];
    const attempts = await attemptsOf(runs, steps);
    const repairs = await allRows((page) => runs.attempts(id, { needRepair: true, ...page }));
    await out.fields({ run, steps, attempts, repairs }, fieldsOf(run));
    if (out.json) return;
    const inFull = flags.step !== undefined;
    if (steps.length > 0) await out.say("", "Steps:");
    await out.table(steps, stepColumns(inFull));
    if (attempts.length > 0) await out.say("", "Attempts:");
    await out.table(attempts, attemptColumns(inFull));
    const store = sameStore(command);
    for (const attempt of repairs) await out.say("", ...adviceOn(attempt, store.flags));
    if (repairs.length > 0 && store.note) await out.say("", store.note);
  });
}

async function attemptsOf(runs: View["runs"], steps: readonly Step[]): Promise<Attempt[]> {
  const lists: Attempt[][] = [];
  for (const { run, step, attempts, fanOut } of steps) {
    if (attempts === 0 && !fanOut) continue;
    lists.push(await allRows((page) => runs.attempts(run, { step, ...page })));
  }
  return lists.flat();
}

function fieldsOf(run: Run): Record<string, unknown> {
  return {
    ...{ id: run.id, name: run.name, status: describeRunStatus(run), reason: run.reason },
    "paused for": run.pause?.reason,
    steps: describeSteps(run),
    "in flight": `${run.inFlight} of at most ${run.concurrency}`,
    "on failure": run.onFailure,
    "retry cap": run.retryCap,
    "graph revision": run.graphRevision,
    lease: run.lease && describeLease(run.lease),
    started: run.createdAt,
    closed: run.closedAt,
  };
}

/**
 * Explains how to repair an attempt. The suggested commands name the attempt by its dispatch id,
 * which is hex, so no user's text reaches a shell.
 */
function adviceOn(attempt: Attempt, storeFlags: readonly string[]): string[] {
  const { dispatchId, receipt, resources, cancelRequested, effect } = attempt;
  const command = (flags: string): string =>
    ["    foldwork run repair", dispatchId, ...storeFlags, "--outcome", flags].join(" ");
  const unknown = receipt === undefined ? "whether it ever began" : "how it ended";
  const held = resources.map(({ name, mode }) => `${name} (${mode})`).join(", ");
  return [
    `Needs repair: ${describeAttempt(attempt)} (${effect})`,
    `  Unknown: ${unknown}`,
    `  Cause: ${attempt.reason}`,
    ...(receipt === undefined
      ? []
      : [`  Receipt: ${shorten(cell(JSON.stringify(receipt)), 1000)}`]),
    ...(held ? [`  Holds: ${held}`] : []),
    "  If the work was done (add --output JSON if later steps read it):",
    command("succeeded --reason 'it was done'"),
    "  If it was not done, and is not still going on:",
    command(`${cancelRequested ? "cancelled" : "retry"} --reason 'it was not done'`),
    "  To give the step up:",
    command("failed --reason 'given up'"),
  ];
}
