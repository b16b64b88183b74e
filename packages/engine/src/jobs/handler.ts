// What a worker does with a job: check its input, make a pass through its function, and record the result.

import type { Awaitable, Json } from "@foldwork/events";
import {
  checkInput,
  FoldworkError,
  field,
  hasCode,
  kindOfJob,
  quote,
  validate,
  validateNow,
} from "@foldwork/events";
import { modules, passCommands } from "@foldwork/machines";
import type { ClaimedItem } from "@foldwork/projections";
import { z } from "zod";
import { delay } from "../steps/asks.ts";
import type { FunctionEnd } from "../steps/pass.ts";
import { WorkflowPass } from "../steps/pass.ts";
import type { Steps } from "../steps/step.ts";
import { asStored, Deferral } from "../steps/step.ts";
import type { Assignment } from "../workers/assignment.ts";
import { FinalError } from "../workers/worker.ts";
import { defineJob, type Job, type JobContext } from "./define.ts";

/** By their names and versions. */
export function jobsByKind(jobs: readonly Job[]): Map<string, Job> {
  const definition = z.custom<Job>((job) => Object(job) === job, "must come from defineJob");
  const given = validateNow(z.array(definition).min(1), jobs, "workers.jobs: the jobs");
  const byKind = new Map<string, Job>();
  for (const job of new Set(given)) {
    const kind = kindOfJob(defineJob(job));
    if (byKind.has(kind))
      throw new FoldworkError(
        "invalid_input",
        `workers.jobs was given two jobs named ${quote(kind)}`,
      );
    byKind.set(kind, job);
  }
  return byKind;
}

export async function handleJob(assignment: Assignment<ClaimedItem>, job: Job): Promise<void> {
  const { work: item } = assignment;
  const { finish, release } = modules.items;
  const held = { id: item.id, token: item.lease.token };
  const pass = new WorkflowPass(assignment);
  const deferrals: Deferral[] = [];
  const contextOf = (step: Steps): JobContext => ({
    item,
    step,
    get signal() {
      return assignment.signal;
    },
    defer(delayMs) {
      deferrals.push(new Deferral(validateNow(delay, delayMs, "defer")));
      throw deferrals.at(-1);
    },
  });
  const attempt = async (): Promise<FunctionEnd | undefined> => {
    const input = await orGiveUp(() => checkInput(job, structuredClone(item.input)));
    return pass.run((step) => job.run(input as never, contextOf(step)));
  };

  const ending = await assignment.call(attempt, {}, { timeoutMs: job.timeoutMs, isJob: true });
  if (!ending) return;
  // A handler that catches its deferral is put off all the same.
  const deferral = deferrals.findLast(({ isTaken }) => !isTaken);
  if (deferral) {
    await assignment.finish((core) => release.run(core, { ...held, delayMs: deferral.delayMs }));
  } else if ("thrown" in ending) {
    throw ending.thrown;
  } else if ("continued" in ending) {
    await orGiveUp(() => checkInput(job, ending.continued));
    const input = await orGiveUp(() =>
      validateNow(field.value.optional(), ending.continued, "continueAsNew"),
    );
    await assignment.finish((core) => passCommands.continueAsNew(core, pass.journal.holder, input));
  } else if (!assignment.interrupted) {
    const output = await orGiveUp(() => checkOutput(job, ending.returned));
    await assignment.complete((core) => finish.run(core, { ...held, output }));
  }
}

async function checkOutput(
  { name, output: schema }: Job,
  returned: unknown,
): Promise<Json | undefined> {
  const what = `the output of job ${quote(name)}`;
  return asStored(schema ? await validate(schema, returned, what) : returned, what);
}

/** A value that does not fit would not fit on another attempt either. */
async function orGiveUp<T>(check: () => Awaitable<T>): Promise<T> {
  try {
    return await check();
  } catch (cause) {
    if (!hasCode(cause, "invalid_input", "limit_exceeded")) throw cause;
    throw new FinalError(cause.message);
  }
}
