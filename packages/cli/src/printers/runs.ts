import type { Attempt, ClaimedRun, Observed, Run, Step, StepState } from "@foldwork/engine";
import { type CommandOverride, type Presentation, type Printer, printLine } from "../derive/run.ts";
import type { Columns } from "../output.ts";
import { cell, counted, describeLease, shorten } from "../text.ts";

export const stepColumns = (inFull: boolean): Columns<Step> => ({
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

export const attemptColumns = (inFull: boolean): Columns<Attempt> => ({
  step: (one) => one.step,
  member: (one) => one.member,
  attempt: (one) => one.attempt,
  status: (one) => (one.repaired ? `${one.status} (repaired)` : one.status),
  "dispatch id": (one) => one.dispatchId,
  receipt: (one) => (inFull ? one.receipt : null),
  output: (one) => (inFull ? one.output : null),
  reason: (one) => brief(one.reason, inFull),
});

const run: Printer<Run> = {
  noun: "run",
  columns: {
    id: (run) => run.id,
    name: (run) => run.name,
    status: describeRunStatus,
    steps: describeSteps,
    "in flight": (run) => run.inFlight || null,
    owner: (run) => run.lease?.owner,
    reason: (run) => shorten(run.pause?.reason ?? run.reason ?? "", 60),
  },
  line: (run) => describeRun(run),
};

const member: Columns<StepState> = {
  member: (one) => one.member,
  status: (one) => one.status,
  item: (one) => shorten(cell(one.item), 60),
  reason: (one) => brief(one.reason, false),
};

const repair: CommandOverride<Attempt> = {
  prepare({ command, input }) {
    if ("output" in input && input.outcome !== "succeeded")
      command.error("--output needs --outcome succeeded");
  },
  async print(attempt, { view, input, out }) {
    const run = await view.runs.get(attempt.run);
    const next = input.outcome === "retry" ? ", and will be tried again" : "";
    await out.value(attempt, `${describeAttempt(attempt)} is settled as ${attempt.status}${next}`);
    if (run) await out.say(describeRun(run));
  },
};

export const runs: Presentation = {
  printers: {
    Run: run,
    Step: { noun: "step", columns: stepColumns(false) },
    StepState: { noun: "member", columns: member },
    Attempt: { noun: "attempt", columns: attemptColumns(false) },
  },
  specials: {
    "runs.repair": repair,
    "runs.start": { whenMissing: "create" },
    "runs.claim": printLine(describeHeld),
    "runs.claimNext": printLine(describeHeld),
    "runs.observe": printLine(
      ({ outcome, attempt }: Observed) =>
        `${outcome}: ${describeAttempt(attempt)} is ${attempt.status}`,
    ),
  },
};

function describeRun(run: Run): string {
  const inFlight = run.inFlight > 0 ? `, with ${counted(run.inFlight, "attempt")} in flight` : "";
  return `${run.id} is ${describeRunStatus(run)}${inFlight}`;
}

function describeHeld({ id, lease }: ClaimedRun): string {
  return `${id} is ${describeLease(lease)}`;
}

export function describeRunStatus({ status, stopping, pause }: Run): string {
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

function brief(text: string | null, inFull: boolean): string | null {
  return text === null || inFull ? text : shorten(text, 60);
}
