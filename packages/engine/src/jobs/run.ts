// One run of a job's function, with the context that the function is given. A run normally lasts
// one claim. That of a long workflow is kept while its job is parked, and a later claim resumes it.

import { propertyOf, sameJson, validateNow } from "@foldwork/events";
import type { ClaimedItem } from "@foldwork/projections";
import type { RunningHandler } from "../async/handlers.ts";
import { currentHandler, currentStep } from "../async/handlers.ts";
import { childOf } from "../async/signals.ts";
import type { Runtime } from "../runtime.ts";
import type { Assignment } from "../workers/assignment.ts";
import type { Job, JobContext } from "./define.ts";
import { ProgressWriter } from "./progress.ts";
import { AddedSteps } from "./workflow/added-steps.ts";
import type { FunctionEnd } from "./workflow/function.ts";
import type { Parked } from "./workflow/parked.ts";
import { minStepsToKeep, ParkedFunctions } from "./workflow/parked.ts";
import type { PassEnd } from "./workflow/pass.ts";
import { WorkflowPass } from "./workflow/pass.ts";
import { delay } from "./workflow/pending-steps.ts";
import type { Steps } from "./workflow/step.ts";
import { Deferral } from "./workflow/step.ts";

type JobAssignment = Assignment<ClaimedItem>;

const parkedByEngine = new WeakMap<Runtime, ParkedFunctions<Parked & { run: JobRun }>>();

export class JobRun {
  /** The calls of `defer`. */
  readonly deferrals: Deferral[] = [];
  readonly #job: Job;
  readonly #progress = new ProgressWriter();
  readonly #added = new AddedSteps();
  /** Whether the run may outlive its claim, so that its context must follow later claims. */
  readonly #isLong: boolean;
  #assignment: JobAssignment;
  #pass: WorkflowPass | undefined;
  /** For a long run: stands in for the signal of whichever claim is current. */
  #abort: AbortController | undefined;
  /** The handler in which the function began. */
  #handler: RunningHandler | undefined;

  /** For a long run: the item's fields that the function has read outside its steps, as they were then. */
  readonly #readFields = new Map<string, unknown>();

  private constructor(job: Job, assignment: JobAssignment, isLong: boolean) {
    this.#job = job;
    this.#assignment = assignment;
    this.#isLong = isLong;
  }

  /**
   * Runs the job's function under this claim, until it ends or the job parks. `prepare` gives the
   * function's input, and is called before each replay.
   */
  static async perform(
    job: Job,
    assignment: JobAssignment,
    prepare: () => Promise<unknown>,
  ): Promise<{ ending: FunctionEnd | undefined; deferrals: readonly Deferral[] }> {
    const { work: item, runtime } = assignment;
    if ((item.journal?.steps ?? 0) < minStepsToKeep || item.unwinding) {
      const run = new JobRun(job, assignment, false);
      const ending = await run.#replay(prepare);
      if (run.#progress.written) await run.#progress.written;
      return { ending, deferrals: run.deferrals };
    }
    const parked = parkedByEngine.get(runtime) ?? new ParkedFunctions(runtime);
    parkedByEngine.set(runtime, parked);
    const mark = await runtime.outages.watch(parked.mark());
    const kept = (await runtime.outages.watch(parked.take(item, job.run)))?.run;
    const mayResume = (one: JobRun): boolean => one.#mayResumeWith(item);
    const run = kept && mayResume(kept) ? kept : new JobRun(job, assignment, true);
    const resumed = run === kept ? await run.#resume(assignment) : "again";
    const ending = resumed === "again" ? await run.#replay(prepare) : resumed;
    await run.#progress.written;
    if (run.#pass?.isResumable && !run.#abort?.signal.aborted)
      parked.keep(item, {
        run,
        code: job.run,
        size: run.#pass.size,
        token: item.lease.token,
        ...mark,
      });
    return { ending, deferrals: run.deferrals };
  }

  async #replay(prepare: () => Promise<unknown>): Promise<FunctionEnd | undefined> {
    this.#handler = currentHandler();
    for (;;) {
      const input = await prepare();
      this.#pass = new WorkflowPass(this.#assignment, this.#added);
      const ending = await this.#pass.run(this.#job, (step) =>
        this.#job.run(input as never, this.#contextOf(step)),
      );
      if (ending !== "again") return ending;
    }
  }

  /** A replay would read the item again, so the function may hold nothing of it that has changed, such as its lease. */
  #mayResumeWith(item: ClaimedItem): boolean {
    const isCurrent = [...this.#readFields].every(([name, value]) =>
      sameJson(value, propertyOf(item, name)),
    );
    return isCurrent && (this.#pass?.isResumable ?? false);
  }

  /** An object whose fields are always those of the item as it was last claimed. */
  #liveItem(): ClaimedItem {
    const read = (name: string): unknown => {
      const value = propertyOf(this.#assignment.work, name);
      if (currentStep() === undefined) this.#readFields.set(name, value);
      return value;
    };
    const fields = Object.keys(this.#assignment.work).map((name) => [
      name,
      { enumerable: true, get: () => read(name) },
    ]);
    return Object.freeze(Object.defineProperties({}, Object.fromEntries(fields))) as ClaimedItem;
  }

  #resume(assignment: JobAssignment): Promise<PassEnd> | undefined {
    this.#assignment = assignment;
    if (this.#handler) this.#handler.resumedAs = currentHandler();
    if (this.#abort) this.#forwardAbort(this.#abort);
    return this.#pass?.resume(assignment);
  }

  #contextOf(step: Steps): JobContext {
    const signalOf = (): AbortSignal => this.#signal;
    return {
      item: this.#isLong ? this.#liveItem() : this.#assignment.work,
      step,
      get signal() {
        return signalOf();
      },
      progress: (value) =>
        currentStep() === undefined && this.#pass?.isReplaying
          ? Promise.resolve()
          : this.#progress.add(this.#assignment, value),
      defer: (delayMs) => {
        const deferral = new Deferral(validateNow(delay, delayMs, "defer"));
        this.deferrals.push(deferral);
        throw deferral;
      },
    };
  }

  get #signal(): AbortSignal {
    if (!this.#isLong) return this.#assignment.signal;
    this.#abort ??= this.#forwardAbort(childOf());
    return this.#abort.signal;
  }

  #forwardAbort(own: AbortController): AbortController {
    const { signal } = this.#assignment;
    if (signal.aborted) own.abort(signal.reason);
    signal.addEventListener("abort", () => own.abort(signal.reason));
    return own;
  }
}
