// How a worker handles a claimed job: choose the job's version, validate its input, run a pass
// through its function, and record the result.

import type { Awaitable, Json, RetryPolicy } from "@foldwork/events";
import {
  checkInput,
  defaultRetry,
  FoldworkError,
  field,
  hasCode,
  lowestAccepting,
  propertyOf,
  quote,
  retrySchema,
  sameJson,
  validate,
  validateNow,
} from "@foldwork/events";
import { found, modules, passCommands, versionCommands } from "@foldwork/machines";
import type { ClaimedItem } from "@foldwork/projections";
import { mustRunAlone } from "@foldwork/projections";
import { storedError } from "../async/stored-error.ts";
import type { Assignment } from "../workers/assignment.ts";
import { FinalError } from "../workers/worker.ts";
import { defaultsIn, withDefaults } from "./defaults.ts";
import type { Job } from "./define.ts";
import type { Versions } from "./queue.ts";
import { JobRun } from "./run.ts";
import { isInstance } from "./workflow/effects.ts";
import { asStored } from "./workflow/results.ts";
import { StepError } from "./workflow/step.ts";

type JobAssignment = Assignment<ClaimedItem>;

export async function handleJob(assignment: JobAssignment, versions: Versions): Promise<void> {
  const { work: item } = assignment;
  const own = versions.get(item.job ?? "") ?? [];
  const job = item.anyVersion
    ? await chooseVersion(assignment, own)
    : found(
        own.find(({ version }) => version === (item.jobVersion ?? 1)),
        "job",
        item.job ?? "",
      );
  if (!job) return;
  const retry = lackingRetry(item, job);
  if (retry)
    await assignment.write((ctx) => versionCommands.setRetry(ctx, heldBy(assignment), retry));
  if (mustRunAlone({ ...item, lease: null })) {
    const message = `job ${quote(item.job)} (${quote(item.id)}) runs alone in this process, since it may be what ended an earlier one`;
    assignment.report(
      new FoldworkError("lease_lost", message, { id: item.id, expiries: item.expiries }),
    );
  }
  // This job's error is rethrown in the workflow whose step created the job, so store it.
  if (item.caller)
    assignment.errorOf = (thrown) =>
      storedError(isInstance(thrown, StepError) ? (thrown.cause ?? thrown) : thrown);

  const { finish, release } = modules.items;
  const held = heldBy(assignment);
  let [defaults, isPrepared] = [item.defaults, !item.anyVersion];
  /** Parses the input. The first call records the version and the schema's defaults, if they are new. */
  const prepare = async (): Promise<unknown> => {
    const parsed = await orFailPermanently(() => checkInput(job, structuredClone(item.input)));
    const input = defaults === undefined ? parsed : withDefaults(parsed, defaults);
    const filledIn = job.input && defaultsIn(item.input, input);
    if (!isPrepared || !sameJson(filledIn, defaults))
      await orFailPermanently(() =>
        assignment.write((ctx) => versionCommands.prepare(ctx, held, job.version, filledIn)),
      );
    [defaults, isPrepared] = [filledIn, true];
    return input;
  };
  const timeoutMs = item.timeoutMs ?? job.timeoutMs;
  const perform = (): ReturnType<typeof JobRun.perform> => JobRun.perform(job, assignment, prepare);
  const { ending, deferrals } = await assignment.call(perform, {}, { timeoutMs, isJob: true });
  if (!ending) return;
  // The job is deferred even if the handler caught the error that `defer` threw.
  const deferral = deferrals.findLast(({ isTaken }) => !isTaken);
  if (deferral) {
    await assignment.finish((ctx) => release.run(ctx, { ...held, delayMs: deferral.delayMs }));
  } else if ("thrown" in ending) {
    throw ending.thrown;
  } else if ("continued" in ending) {
    await orFailPermanently(() => checkInput(job, ending.continued));
    const input = await orFailPermanently(() =>
      validateNow(field.value.optional(), ending.continued, "continueAsNew"),
    );
    await assignment.finish((ctx) => passCommands.continueAsNew(ctx, held, input));
  } else if (!assignment.interrupted) {
    const output = await orFailPermanently(() => checkOutput(job, ending.returned));
    await assignment.complete((ctx) => finish.run(ctx, { output, ...held }));
  }
}

/** Returns the job's retry policy if it lacks settings of its definition, as when it was enqueued by name. */
function lackingRetry(item: ClaimedItem, job: Job): RetryPolicy | undefined {
  if (!job.retry) return undefined;
  const own = Object.entries(item.retry).filter(
    ([name, value]) => value !== propertyOf(defaultRetry, name) || item.ownRetry?.includes(name),
  );
  const wanted = { ...defaultRetry, ...job.retry, ...Object.fromEntries(own) };
  if (sameJson(wanted, item.retry)) return undefined;
  // A definition's setting may be `undefined`, which the schema fills in.
  const retry = retrySchema.parse(wanted);
  return sameJson(retry, item.retry) ? undefined : retry;
}

function heldBy({ work: { id, lease } }: JobAssignment): passCommands.Held {
  return { id, token: lease.token };
}

/**
 * Returns the lowest version that accepts the job's input. If none does, declines the job and
 * returns `undefined`. The job then waits for a worker that has a suitable version.
 */
async function chooseVersion(
  assignment: JobAssignment,
  versions: readonly Job[],
): Promise<Job | undefined> {
  const choice = await lowestAccepting(versions, assignment.work.input);
  if (choice.job) return choice.job;
  const refusals = choice.refusals.map(({ message }) => message).join("; ");
  const reason = `no version that its worker has accepts its input: ${refusals}`;
  const { id, job } = assignment.work;
  assignment.report(
    new FoldworkError("invalid_input", `job ${quote(job)} (${quote(id)}) waits, since ${reason}`, {
      id,
    }),
  );
  await assignment.finish((ctx) => versionCommands.decline(ctx, heldBy(assignment), reason));
  return undefined;
}

async function checkOutput(
  { name, output: schema }: Job,
  returned: unknown,
): Promise<Json | undefined> {
  const what = `the output of job ${quote(name)}`;
  return asStored(schema ? await validate(schema, returned, what) : returned, what);
}

/**
 * Runs `check`, and turns a validation or size error into a `FinalError`, since another attempt
 * would fail in the same way.
 */
async function orFailPermanently<T>(check: () => Awaitable<T>): Promise<T> {
  try {
    return await check();
  } catch (cause) {
    if (!hasCode(cause, "invalid_input", "limit_exceeded")) throw cause;
    throw new FinalError(cause.message);
  }
}
