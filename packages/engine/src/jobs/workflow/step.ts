// The public types and errors of a workflow's steps.

import type {
  Awaitable,
  Effect,
  JobType,
  Json,
  RetryPolicy,
  Schema,
  SignalName,
  SignalPayload,
} from "@foldwork/events";
import { type JsonInput, quote } from "@foldwork/events";
import type { JobOptions, NewItem, View } from "@foldwork/machines";
import type { Tx } from "../../write/transaction.ts";

/** The type of a value after it has been stored as JSON and read back. */
export type Stored<T> = unknown extends T
  ? T
  : Json extends T
    ? T
    : T extends { toJSON(): infer Text }
      ? Text
      : T extends object
        ? { [Key in keyof T]: Stored<T[Key]> }
        : T;

/** The context that is passed to a step's code, its `recover` and its `undo`. */
export interface StepContext {
  /** A key that is the same on every try. Pass it to the other system as an idempotency key. */
  readonly key: string;
  /** 1 for the first try. */
  readonly attempt: number;
  /** Aborts at the step's timeout, and when the job's claim ends. */
  readonly signal: AbortSignal;
  /** Reads the current rows of the job's realm and namespace. */
  readonly view: View;
}

/** What `step.transaction` takes. */
export interface TransactionStepOptions<Result> {
  /**
   * The retry policy of the step and, counted separately, of its undo. These retries use none of
   * the job's attempts.
   */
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
   * is `undefined` if the step timed out or was cancelled between tries, and so may have taken
   * effect.
   */
  readonly undo?: (result: Stored<Result> | undefined, context: StepContext) => unknown;
  /**
   * The kind of side effect that the step has; `read_only` by default. A `mutating` step is never
   * repeated while its outcome is unknown.
   */
  readonly effect?: Effect;
  /**
   * Called when a mutating step's outcome is unknown. Returns the step's result, or `undefined` if
   * it finds none.
   */
  recover?(context: StepContext): Awaitable<NoInfer<Result> | undefined>;
}

/** What `step.waitFor` takes. */
export interface WaitForOptions<Payload> {
  /** Checks the payload. By default, the schema that the job declares for the signal does. */
  readonly schema?: Schema<unknown, Payload>;
}

/** The payload that a wait gives. */
type Received<Signals, Name, Payload> = SignalPayload<Signals, Name, "output", Payload>;

/** The branch that won a `step.race`, with what it returned. */
export type RaceResult<Branches> = {
  [Name in keyof Branches]: {
    readonly name: Name;
    readonly value: Branches[Name] extends (step: never) => infer Value ? Awaited<Value> : never;
  };
}[keyof Branches];

/**
 * The steps of a workflow. Each step needs a unique name. A step that is already recorded returns
 * its result without running again.
 */
export interface Steps<out Signals = unknown> {
  /** Runs the code at least once, and records its result. A final failure throws a `StepError`. */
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
  /** Waits for `ms` milliseconds. A sleeping job holds no lease and no concurrency slot. */
  sleep(name: string, ms: number): Promise<void>;
  /** Waits for the signal of this name and returns its payload, or `undefined` after `timeoutMs`. */
  waitFor<Payload = Json, Name extends SignalName<Signals> = SignalName<Signals>>(
    name: Name,
    options: WaitForOptions<Payload> & {
      readonly signalName?: undefined;
      readonly timeoutMs: number;
    },
  ): Promise<Received<Signals, Name, Payload> | undefined>;
  /** Waits for the signal of this name, with no timeout, and returns its payload. */
  waitFor<Payload = Json, Name extends SignalName<Signals> = SignalName<Signals>>(
    name: Name,
    options?: WaitForOptions<Payload> & { readonly signalName?: undefined },
  ): Promise<Received<Signals, Name, Payload>>;
  /** Waits for `signalName` under another step name, as when a job waits for one signal again. */
  waitFor<Payload = Json, Name extends SignalName<Signals> = SignalName<Signals>>(
    name: string,
    options: WaitForOptions<Payload> & {
      readonly signalName: Name | undefined;
      readonly timeoutMs: number;
    },
  ): Promise<Received<Signals, Name, Payload> | undefined>;
  /** Waits for `signalName` under another step name, with no timeout. */
  waitFor<Payload = Json, Name extends SignalName<Signals> = SignalName<Signals>>(
    name: string,
    options: WaitForOptions<Payload> & { readonly signalName: Name | undefined },
  ): Promise<Received<Signals, Name, Payload>>;
  /** Enqueues a job, waits for it, and returns its result. */
  call<Input, Result>(
    name: string,
    job: JobType<Input> & { readonly output?: Schema<unknown, Result> },
    input: NoInfer<Input>,
    options?: Omit<JobOptions, "dedupe">,
  ): Promise<Stored<Result>>;
  /** Enqueues a job by its name, waits for it, and returns its result. */
  call(
    name: string,
    job: string,
    input?: JsonInput,
    options?: Omit<JobOptions, "dedupe">,
  ): Promise<Json | undefined>;
  /** Creates an item, waits for it, and returns its output as `schema` gives it. An output that does not fit throws a `StepError`. */
  item<Output>(
    name: string,
    item: NewItem,
    options: { readonly schema: Schema<unknown, Output> },
  ): Promise<Output>;
  /** Creates an item for a person or an agent, waits for it, and returns its output. */
  item(name: string, item: NewItem): Promise<Json | undefined>;
  /**
   * Runs the branches concurrently until one returns or throws. The other branches stop, and their
   * steps are cancelled and undone.
   */
  race<Branches extends Record<string, (step: Steps<Signals>) => unknown>>(
    branches: Branches,
  ): Promise<RaceResult<Branches>>;
  /**
   * False in a job that had passed this point under older code, and otherwise true. A job always
   * gets the same answer, so a deploy can add a step for new jobs only.
   */
  patched(id: string): boolean;
  /**
   * Ends this pass, and restarts the job under the same id with this input and an empty journal.
   */
  continueAsNew(input?: unknown): Promise<never>;
}

/** A step's last failure. If the workflow does not catch it, the job fails without a retry. */
export class StepError extends Error {
  override readonly name = "StepError";
  readonly final = true;
  /** The step's name. */
  readonly step: string;
  /** The error of the step or its child, with its name, message and JSON fields, such as `code`. */
  declare readonly cause?: Error & Readonly<Record<string, unknown>>;

  constructor(step: string, reason: string | undefined, cause?: Error) {
    super(`step ${quote(step)} failed: ${reason}`, cause && { cause });
    this.step = step;
  }
}

/** Throw this from a mutating step that certainly had no effect, so that the step is retried. */
export class RetryableError extends Error {
  override readonly name = "RetryableError";
}

/** What `defer` throws. */
export class Deferral extends Error {
  override readonly name = "Deferral";
  readonly delayMs: number;
  /** True if `defer` was called inside a step, so that only that step is postponed. */
  isTaken = false;

  constructor(delayMs: number) {
    super("the job was deferred; let this error end the handler");
    this.delayMs = delayMs;
  }
}
