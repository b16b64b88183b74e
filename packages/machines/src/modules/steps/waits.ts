// Ends the steps that wait for a time, a signal or a child. Steps end in the order in which those
// things happened, however late a worker arrives. Only a worker delivers a signal to a step, since
// only the job's function knows which of its waits are still listening. So while a job has
// unconsumed signals, only the worker ends its steps, one at a time.

import type { JobStep, Rows } from "@foldwork/projections";
import { collect, jobSignals, jobSteps } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first } from "../../kernel/due.ts";
import type { StepRecord } from "./journal.ts";
import { loadStep, recordStep } from "./journal.ts";

/** A `waitFor` step whose function would see a signal. */
export interface Listener {
  readonly name: string;
  /** The signal's name in the deployed code. */
  readonly signal: string;
  /**
   * The last check before the signal is consumed. If it returns true, the step must get the signal.
   */
  accepts(): boolean;
}

/** A job's waiting steps, soonest first. With `by`, only the steps that are due by that time. */
export async function* waitingSteps(
  rows: Rows,
  id: string,
  by?: string,
): AsyncGenerator<JobStep, void> {
  const hits = rows.scan(jobSteps, { index: "waiting", equals: [id], lte: by, expected: 8 });
  for await (const { row } of hits) yield row.step;
}

/** Whether the job has a signal that no step has consumed. */
export async function hasSignal(rows: Rows, id: string): Promise<boolean> {
  return (await first(rows.scan(jobSignals, { equals: [id], expected: 1 }))) !== undefined;
}

/**
 * Ends every step that is due, and returns true. If the job has an unconsumed signal, which may
 * have to come first, does nothing and returns false.
 */
export async function endDueSteps(ctx: CommandContext, id: string): Promise<boolean> {
  if (await hasSignal(ctx.rows, id)) return false;
  for (const step of await collect(waitingSteps(ctx.rows, id, ctx.now)))
    await endDue(ctx, id, step);
  return true;
}

/**
 * Ends a step whose child has finished. If a signal may have to come first, only marks the step as
 * due.
 */
export async function endWithChild(
  ctx: CommandContext,
  id: string,
  step: StepRecord & { readonly status: "succeeded" | "failed" },
): Promise<void> {
  const later = { status: "waiting", endsAs: step.status, wakeAt: ctx.now } as const;
  await recordStep(ctx, id, (await endDueSteps(ctx, id)) ? step : { ...step, ...later });
}

/**
 * Ends the step whose signal or time came first, or every due step if there are no signals. A
 * signal goes to the first of its listeners that accepts it.
 */
export async function endNextStep(
  ctx: CommandContext,
  id: string,
  listeners: readonly Listener[],
): Promise<void> {
  if (await endDueSteps(ctx, id)) return;
  const { rows, now } = ctx;
  const due = await first(waitingSteps(rows, id, now));
  const oldest = [];
  for (const name of new Set(listeners.map(({ signal }) => signal))) {
    const hit = await first(rows.scan(jobSignals, { equals: [id, name], expected: 1 }));
    if (hit) oldest.push({ ...hit.row, name, seq: hit.key[2] });
  }
  for (const { name, seq, at, payload } of oldest.sort((a, b) => a.seq - b.seq)) {
    if (due && at >= (due.wakeAt ?? "") && seq > (due.endsAs ? due.seq : due.startSeq)) break;
    const listener = listeners.find(({ signal, accepts }) => signal === name && accepts());
    const step = listener && (await loadStep(rows, id, listener.name));
    if (step)
      return recordStep(
        ctx,
        id,
        { ...step, signal: name, status: "succeeded", output: payload },
        seq,
      );
  }
  if (due) await endDue(ctx, id, due);
}

function endDue(ctx: CommandContext, id: string, { endsAs, ...step }: JobStep): Promise<void> {
  if (endsAs) return recordStep(ctx, id, { ...step, status: endsAs, wakeAt: undefined });
  return recordStep(ctx, id, {
    ...step,
    status: step.kind === "sleep" ? "succeeded" : "timed_out",
  });
}
