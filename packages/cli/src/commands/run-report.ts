// How a run reads to an operator.
import type { Attempt, Run, Step, View } from "@foldwork/engine";
import type { Command } from "commander";
import { allRows } from "../arguments.ts";
import type { Output } from "../output.ts";
import { existing, sameStore, withView } from "../session.ts";
import { cell, describeLease, shorten } from "../text.ts";

interface ShowFlags {
  readonly step?: string;
  readonly limit?: number;
}

export function show(id: string, flags: ShowFlags, command: Command): Promise<void> {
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
    await showSteps(out, steps, inFull);
    await showAttempts(out, attempts, inFull);
    const store = sameStore(command);
    for (const attempt of repairs) await out.say("", ...adviceOn(attempt, store.flags));
    if (repairs.length > 0 && store.note) await out.say("", store.note);
  });
}

export function describeStatus({ status, stopping, pause }: Run): string {
  if (stopping) return `${status} (stopping, to be ${stopping})`;
  return pause && status !== "paused" ? `${status} (paused)` : status;
}

export function describeSteps({ steps: { succeeded, failed, total } }: Run): string {
  return `${succeeded} of ${total} succeeded${failed > 0 ? `, ${failed} failed` : ""}`;
}

export function describeAttempt({ attempt, member, step }: Attempt): string {
  const of = member === null ? "" : `member ${member} of `;
  return `attempt ${attempt} of ${of}step ${JSON.stringify(step)}`;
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
    ...{ id: run.id, name: run.name, status: describeStatus(run), reason: run.reason },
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

async function showSteps(out: Output, steps: readonly Step[], inFull: boolean): Promise<void> {
  if (steps.length > 0) await out.say("", "Steps:");
  await out.table(steps, {
    step: (step) => step.step,
    status: (step) => step.status,
    effect: (step) => step.effect,
    needs: (step) => brief(step.needs.join(", "), inFull),
    members: ({ fanOut }) => fanOut && `${fanOut.succeeded} of ${fanOut.total} succeeded`,
    "waits for": ({ blockedOn }) => blockedOn && `${blockedOn.name} (${blockedOn.mode})`,
    "retry at": (step) => step.retryAt,
    input: (step) => (inFull ? step.input : null),
    reason: (step) => brief(step.reason, inFull),
  });
}

async function showAttempts(out: Output, all: readonly Attempt[], inFull: boolean): Promise<void> {
  if (all.length > 0) await out.say("", "Attempts:");
  await out.table(all, {
    step: (one) => one.step,
    member: (one) => one.member,
    attempt: (one) => one.attempt,
    status: (one) => (one.repaired ? `${one.status} (repaired)` : one.status),
    "dispatch id": (one) => one.dispatchId,
    receipt: (one) => (inFull ? one.receipt : null),
    output: (one) => (inFull ? one.output : null),
    reason: (one) => brief(one.reason, inFull),
  });
}

function brief(text: string | null, inFull: boolean): string | null {
  return text === null || inFull ? text : shorten(text, 60);
}

/** Each command names the attempt by its dispatch id, which is hex, and so holds no user's text. */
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
