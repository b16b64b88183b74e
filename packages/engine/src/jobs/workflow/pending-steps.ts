// Implements the `step` object. Each call becomes a `PendingStep`, which tells the pass how to
// advance the step and how to read its result.

import type { Awaitable, JobType, Json, Schema } from "@foldwork/events";
import {
  checkId,
  checkInput,
  FoldworkError,
  field,
  hasProperty,
  kindOfJob,
  quote,
  requireFunction,
  schemaOfSignal,
  validate,
  validateNow,
  withRetry,
} from "@foldwork/events";
import type { JobOptions, NewItem } from "@foldwork/machines";
import { jobKind, newItem, newJob, passCommands } from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import { z } from "zod";
import { defer } from "../../async/defer.ts";
import { asBranch, currentBranch } from "../../async/handlers.ts";
import type { Tx } from "../../write/transaction.ts";
import { runOptions, StepCode, transactionOptions } from "./effects.ts";
import type { JournalCopy } from "./journal.ts";
import type { StepContext, Steps } from "./step.ts";

/** A step that the function has requested. */
export interface PendingStep {
  readonly name: string;
  readonly kind: JobStep["kind"];
  readonly code?: StepCode;
  /** The name of the signal that a `waitFor` step waits for. */
  readonly signal?: string;
  /** Does the step's next piece of work, and records the outcome. */
  advance(): Promise<void>;
  /** Converts the step's stored output to the value that the function receives, or throws. */
  read?(output: Json | undefined): unknown;
}

/** The part of a pass that the methods of `step` use. */
export interface StepHost {
  readonly journal: JournalCopy;
  readonly lifetime: AbortSignal;
  ask(make: () => PendingStep): Promise<unknown>;
  /** Fails the job for a mistake in its function. The function cannot catch the error. */
  refuse(cause: unknown): Promise<never>;
  /** Whether the job has recorded a step that the function has not reached yet in this pass. */
  hasPassedHere(): boolean;
  /** Called when a `step.race` is decided, to cancel the steps of the losing branches. */
  dropLosers(): void;
  continueAsNew(input: unknown): Promise<never>;
}

/**
 * A delay in milliseconds. Delays are often computed, so a fraction is rounded up and a negative
 * value becomes 0.
 */
export const delay = z.number().transform((ms) => Math.max(0, Math.ceil(ms)));

const waitOptions = z.strictObject({
  schema: z
    .custom<Schema>((schema) => hasProperty(schema, "~standard"), "must be a Standard Schema")
    .optional(),
  signalName: field.id.optional(),
  timeoutMs: delay.optional(),
});

const itemOptions = waitOptions.pick({ schema: true });
const branchesSchema = z
  .record(z.string(), field.callback<(step: Steps) => unknown>())
  .refine((branches) => Object.keys(branches).length > 0, "needs at least one branch");

function race(pass: StepHost, steps: Steps, given: unknown): Promise<unknown> {
  let branches: z.output<typeof branchesSchema>;
  try {
    branches = validateNow(branchesSchema, given, "step.race");
  } catch (cause) {
    return pass.refuse(cause);
  }
  const outer = currentBranch();
  const result = defer<unknown>();
  let winner: string | undefined;
  for (const [name, code] of Object.entries(branches)) {
    const branch = { isLost: () => (winner ?? name) !== name || Boolean(outer?.isLost()) };
    const win = (settle: () => void): void => {
      if (branch.isLost()) return;
      winner = name;
      pass.dropLosers();
      settle();
    };
    asBranch(branch, async () => code(steps)).then(
      (value) => win(() => result.resolve({ name, value })),
      (error: unknown) => win(() => result.reject(error)),
    );
  }
  return result.promise;
}

export function stepsOf(pass: StepHost, job: JobType): Steps {
  const { journal } = pass;
  const checked = <T>(schema: Schema<unknown, T>, value: unknown, name: string): T =>
    validateNow(schema, value, `step ${quote(name)}`);

  /** A step that is recorded as `waiting` until a timer, a signal or a child ends it. */
  function waiting(
    name: string,
    kind: PendingStep["kind"],
    fields: Partial<passCommands.Entry>,
    child?: () => Awaitable<passCommands.Child>,
  ): PendingStep {
    async function advance(): Promise<void> {
      const made = await child?.();
      await journal.write((ctx, holder) => {
        const entry = {
          name,
          kind,
          status: "waiting",
          attempts: 0,
          round: journal.totals.round,
          startedAt: ctx.now,
        } as const;
        return passCommands.record(ctx, holder, { ...entry, ...fields }, made);
      });
    }
    return { name, kind, advance };
  }

  const patches = new Map<string, boolean>();

  /** A patch that applies is recorded, since the job's later steps would otherwise hide that. */
  function patched(id: string): boolean {
    const name = `patched ${id}`;
    const known = patches.get(name);
    if (known !== undefined) return known;
    const applies = journal.steps.has(name) || !pass.hasPassedHere();
    patches.set(name, applies);
    if (applies)
      void pass.ask(() => {
        checkId(id, "the id of step.patched");
        return waiting(name, "patched", { status: "succeeded" });
      });
    return applies;
  }

  const steps = {
    patched,
    run: (name: string, run: (context: StepContext) => unknown, options: object = {}) =>
      pass.ask(() => {
        requireFunction(run, "step.run");
        const code = new StepCode(journal, pass, name, "run", checked(runOptions, options, name));
        return { name, kind: "run", code, advance: () => code.run(run) };
      }),
    transaction: (name: string, run: (tx: Tx) => unknown, options: object = {}) =>
      pass.ask(() => {
        requireFunction(run, "step.transaction");
        const settings = {
          ...checked(transactionOptions, options, name),
          effect: "read_only",
        } as const;
        const code = new StepCode(journal, pass, name, "transaction", settings);
        return { name, kind: "transaction", code, advance: () => code.transact(run) };
      }),
    sleep: (name: string, ms: number) =>
      pass.ask(() => waiting(name, "sleep", { delayMs: checked(delay, ms, name) })),
    waitFor: (name: string, options: object = {}) =>
      pass.ask(() => {
        const {
          schema: own,
          signalName: signal = name,
          timeoutMs,
        } = checked(waitOptions, options, name);
        const declared = schemaOfSignal(job, signal);
        const schema = own ?? declared;
        const read = (payload: Json | undefined): unknown =>
          schema && payload !== undefined
            ? validate(schema, payload, `the signal ${quote(signal)}`)
            : payload;
        return {
          ...waiting(name, "waitFor", { signal, delayMs: timeoutMs }),
          signal,
          read: schema && read,
        };
      }),
    call: (name: string, child: string | JobType, input?: unknown, options?: JobOptions) =>
      pass.ask(() =>
        waiting(name, "call", {}, async () => {
          if (options?.dedupe)
            throw new FoldworkError(
              "invalid_input",
              `step ${quote(name)}: dedupe: a step's child is its own`,
            );
          const isNamed = typeof child !== "object" || child === null;
          if (!isNamed) await checkInput(child, input);
          const fields = checked(
            newJob,
            { ...(isNamed ? options : withRetry(child, options)), input },
            name,
          );
          return { job: checked(jobKind, kindOfJob(child), name), fields };
        }),
      ),
    item: (name: string, item: NewItem, options: object = {}) =>
      pass.ask(() => {
        const { schema } = checked(itemOptions, options, name);
        return {
          ...waiting(name, "item", {}, () => ({ item: checked(newItem, item, name) })),
          read: schema && ((output) => validate(schema, output, "the item's output")),
        };
      }),
    race: (branches: unknown): Promise<unknown> => race(pass, steps as Steps, branches),
    continueAsNew: (input: unknown) => pass.continueAsNew(input),
  };
  // The results come from the journal, so the compiler cannot check their types.
  return steps as Steps;
}
