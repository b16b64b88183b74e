// Reads and writes a job's journal of steps. Every write also records the journal's new totals.

import {
  FoldworkError,
  JobStepAmended,
  JobStepRecorded,
  JobStepsDropped,
  limits,
} from "@foldwork/events";
import type { JobStep, Journal } from "@foldwork/projections";
import { collect, items, jobSteps, type Rows } from "@foldwork/projections";
import { found } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { keysPerEvent } from "../../kernel/prune.ts";

/** The size limits of a journal, which a job reads in full each time that it wakes. */
const journalLimits = { steps: 10_000, bytes: limits.pageBytes };

/** A step as a command records it. */
export type StepRecord = Omit<JobStep, "endedAt" | "startSeq" | "seq">;
export type Amendment = Pick<JobStep, "attempts" | "reason" | "wakeAt" | "undo" | "fatal">;

const noJournal: Journal = { round: 0, steps: 0, bytes: 0, owed: 0, running: 0, seq: 0 };

/** Whether a step's outcome is unknown, because it is recorded as running or as needing repair. */
export function isUnresolved({ status }: StepRecord): boolean {
  return status === "running" || status === "repair_required";
}

export function awaitsUndo(step: StepRecord): boolean {
  const { undo = "done" } = step;
  return !isUnresolved(step) && undo !== "done" && undo !== "abandoned";
}

/** Whether a step must be resolved or undone before its job can fail, be cancelled or drop it. */
export function isOwed(step: StepRecord): boolean {
  return isUnresolved(step) || awaitsUndo(step);
}

export function needsRepair({ status, undo }: StepRecord): boolean {
  return status === "repair_required" || undo === "repair_required";
}

export async function loadStep(rows: Rows, id: string, name: string): Promise<JobStep | undefined> {
  return (await rows.get(jobSteps, [id, name]))?.step;
}

/** The steps whose latest record is after `seq`, in the order of those records. */
export async function stepsSince(rows: Rows, id: string, seq = 0): Promise<JobStep[]> {
  if ((await journalOf(rows, id)).seq <= seq) return [];
  const hits = await collect(rows.scan(jobSteps, { index: "recorded", equals: [id], gt: seq }));
  return hits.map(({ row }) => row.step);
}

export async function recordStep(
  { rows, emit }: CommandContext,
  id: string,
  step: StepRecord,
  took?: number,
): Promise<void> {
  const before = await loadStep(rows, id, step.name);
  const known = await journalOf(rows, id);
  await emit([JobStepRecorded.of({ id, step, took, journal: replacing(known, before, step) })]);
}

/**
 * Throws if the journal is full. A worker checks this before it starts a step, since a step that
 * has run must be recorded.
 */
export function requireRoomInJournal({ steps, bytes }: Pick<Journal, "steps" | "bytes">): void {
  if (steps < journalLimits.steps && bytes < journalLimits.bytes) return;
  throw new FoldworkError(
    "limit_exceeded",
    `a journal holds at most ${journalLimits.steps} steps and ${journalLimits.bytes} bytes of output; use step.continueAsNew before then`,
  );
}

export async function amendStep(
  { rows, emit }: CommandContext,
  id: string,
  step: JobStep,
  amendment: Amendment,
): Promise<void> {
  const journal = replacing(await journalOf(rows, id), step, { ...step, ...amendment });
  await emit([JobStepAmended.of({ id, name: step.name, amendment, journal })]);
}

/** Removes steps from the journal. In a new round, unrecorded steps get new idempotency keys. */
export async function dropSteps(
  { rows, emit }: CommandContext,
  id: string,
  steps: readonly JobStep[],
  startsNewRound: boolean,
): Promise<void> {
  let journal = await journalOf(rows, id);
  if (startsNewRound) journal = { ...journal, round: journal.round + 1 };
  for (let at = 0; at < steps.length || (at === 0 && startsNewRound); at += keysPerEvent) {
    const some = steps.slice(at, at + keysPerEvent);
    for (const step of some) journal = replacing(journal, step, undefined);
    await emit([JobStepsDropped.of({ id, names: some.map(({ name }) => name), journal })]);
  }
}

async function journalOf(rows: Rows, id: string): Promise<Journal> {
  return found(await rows.get(items, id), "item", id).journal ?? noJournal;
}

function replacing(
  journal: Journal,
  before: StepRecord | undefined,
  after: StepRecord | undefined,
): Journal {
  const change = (of: (step: StepRecord) => number): number =>
    (after ? of(after) : 0) - (before ? of(before) : 0);
  return {
    ...journal,
    steps: journal.steps + change(() => 1),
    bytes: journal.bytes + change(({ output }) => JSON.stringify(output)?.length ?? 0),
    running: journal.running + change(({ status }) => Number(status === "running")),
    owed: journal.owed + change((step) => Number(isOwed(step))),
  };
}
