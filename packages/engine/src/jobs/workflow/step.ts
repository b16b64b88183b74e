// What a workflow sees of its steps.

import type { Awaitable, Effect, JobType, Json, RetryPolicy, Schema } from "@foldwork/events";
import { type JsonInput, quote } from "@foldwork/events";
import type { JobOptions, NewItem } from "@foldwork/machines";
import type { Tx } from "../../write/transaction.ts";

/** What a value is once it has been stored as JSON and read again. */
export type Stored<T> = unknown extends T
  ? T
  : Json extends T
    ? T
    : T extends { toJSON(): infer Text }
      ? Text
      : T extends object
        ? { [Key in keyof T]: Stored<T[Key]> }
        : T;

/** What the code of a step, its `recover` and its `undo` get. */
export interface StepContext {
  /** The same on every try. Give it to the other system as an idempotency key. */
  readonly key: string;
  /** 1 for the first try. */
  readonly attempt: number;
  /** Aborts at the step's timeout, and when the job's claim ends. */
  readonly signal: AbortSignal;
}

/** What `step.transaction` takes. */
export interface TransactionStepOptions<Result> {
  /** For the step, and apart from that for its undo. It uses no attempt of the job. */
  readonly retry?: Partial<RetryPolicy>;
  /** How long one try may take. */
  readonly timeoutMs?: number;
  /** Runs, at least once, if the job later fails or is cancelled, or runs the step again. */
  undo?(result: Stored<Result>, context: StepContext): unknown;
}

/** What `step.run` takes. */
export interface StepOptions<Result> extends Omit<TransactionStepOptions<Result>, "undo"> {
  /**
   * Runs, at least once, if the job later fails or is cancelled, or runs the step again. The result
   * is `undefined` if the step timed out or was cancelled between tries, and so may have taken effect.
   */
  readonly undo?: (result: Stored<Result> | undefined, context: StepContext) => unknown;
  /** A `mutating` step is never repeated on a guess. `read_only` by default. */
  readonly effect?: Effect;
  /** Asked when a mutating step's outcome is unknown. It gives the result, or `undefined` if it finds none. */
  recover?(context: StepContext): Awaitable<NoInfer<Result> | undefined>;
}

/** What `step.waitFor` takes. */
export interface WaitForOptions<Payload> {
  readonly schema?: Schema<unknown, Payload>;
  /** The step's own name by default. Name it to wait for the same signal again. */
  readonly signalName?: string;
}

/** The branch that won a `step.race`, with what it returned. */
export type RaceResult<Branches> = {
  [Name in keyof Branches]: {
    readonly name: Name;
    readonly value: Branches[Name] extends (step: Steps) => infer Value ? Awaited<Value> : never;
  };
}[keyof Branches];

/** The steps of a workflow. Each has a name of its own, and one that is on record gives its result back at once. */
export interface Steps {
  /** Runs the code at least once, and records its result. Its last failure is thrown as a `StepError`. */
  run<Result>(
    name: string,
    code: (context: StepContext) => Awaitable<Result>,
    options?: StepOptions<Result>,
  ): Promise<Stored<Result>>;
  /** Runs a transaction whose writes commit with its record, and so exactly once. */
  transaction<Result>(
    name: string,
    code: (tx: Tx) => Awaitable<Result>,
    options?: TransactionStepOptions<Result>,
  ): Promise<Stored<Result>>;
  /** Waits so long, with no lease and no slot. */
  sleep(name: string, ms: number): Promise<void>;
  /** Waits for a signal and gives its payload, or `undefined` after `timeoutMs`. */
  waitFor<Payload = Json>(
    name: string,
    options: WaitForOptions<Payload> & { readonly timeoutMs: number },
  ): Promise<Payload | undefined>;
  /** The same without a timeout. */
  waitFor<Payload = Json>(name: string, options?: WaitForOptions<Payload>): Promise<Payload>;
  /** Enqueues a job, and gives its result. */
  call<Input, Result>(
    name: string,
    job: JobType<Input> & { readonly output?: Schema<unknown, Result> },
    input: NoInfer<Input>,
    options?: Omit<JobOptions, "dedupe">,
  ): Promise<Stored<Result>>;
  /** The same by the job's name. */
  call(
    name: string,
    job: string,
    input?: JsonInput,
    options?: Omit<JobOptions, "dedupe">,
  ): Promise<Json | undefined>;
  /** Makes an item for a person or an agent, and gives its output. */
  item(name: string, item: NewItem): Promise<Json | undefined>;
  /** Runs the branches side by side until one returns or throws. The others stop, and their steps are cancelled and undone. */
  race<Branches extends Record<string, (step: Steps) => unknown>>(
    branches: Branches,
  ): Promise<RaceResult<Branches>>;
  /** Ends this pass. The job goes on under the same id, with this input and an empty journal. */
  continueAsNew(input?: unknown): Promise<never>;
}

/** A step's last failure. If the workflow does not catch it, the job fails for good. */
export class StepError extends Error {
  override readonly name = "StepError";
  readonly final = true;
  /** The step's name. */
  readonly step: string;
  /** What the step or its child threw: its name, its message and its JSON fields, such as `code`. */
  declare readonly cause?: Error & Readonly<Record<string, unknown>>;

  constructor(step: string, reason: string | undefined, cause?: Error) {
    super(`step ${quote(step)} failed: ${reason}`, cause && { cause });
    this.step = step;
  }
}

/** Throw this from a mutating step that surely had no effect, to have it tried again. */
export class RetryableError extends Error {
  override readonly name = "RetryableError";
}

/** What `defer` throws. */
export class Deferral extends Error {
  override readonly name = "Deferral";
  readonly delayMs: number;
  /** A step has caught it, and puts off only itself. */
  isTaken = false;

  constructor(delayMs: number) {
    super("the job was put off; let this error end the handler");
    this.delayMs = delayMs;
  }
}
