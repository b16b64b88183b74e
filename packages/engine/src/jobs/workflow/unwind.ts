// Undoes steps, newest first, with the `undo` callbacks that a pass has collected.

import { awaitsUndo, isUnresolved, passCommands } from "@foldwork/machines";
import type { JobStep } from "@foldwork/projections";
import type { AddedSteps } from "./added-steps.ts";
import type { StepCode } from "./effects.ts";
import type { JournalCopy } from "./journal.ts";

export function newestFirst(steps: readonly JobStep[]): JobStep[] {
  return steps.toSorted((a, b) => b.seq - a.seq);
}

/** The undos of one pass. */
export class Undos {
  readonly #journal: JournalCopy;
  readonly #codeOf: (name: string) => StepCode | undefined;
  readonly #added: AddedSteps;
  readonly #tried = new Set<string>();

  constructor(
    journal: JournalCopy,
    added: AddedSteps,
    codeOf: (name: string) => StepCode | undefined,
  ) {
    this.#added = added;
    this.#journal = journal;
    this.#codeOf = codeOf;
  }

  /**
   * Whether a step's undo may be tried now. An undo that needed repair gets one more try in each
   * pass, since a new pass means that someone has unblocked the job.
   */
  isDue({ name, undo, wakeAt = "" }: JobStep): boolean {
    if (undo === "repair_required") return !this.#tried.has(name);
    return undo !== "retrying" || wakeAt <= this.#journal.now;
  }

  /**
   * Tries a step's undo once. Returns false, and records nothing, if a substitute result affected
   * the try.
   */
  async tryOnce(step: JobStep): Promise<boolean> {
    const code = this.#codeOf(step.name);
    this.#tried.add(step.name);
    if (code?.hasUndo) return code.undo(step, (thrown) => this.#added.shouldRerun(thrown));
    const amendment = {
      attempts: 0,
      undo: "repair_required",
      reason: this.#added.whyMissing,
    } as const;
    await this.#journal.write((ctx, holder) => passCommands.amend(ctx, holder, step, amendment));
    return true;
  }

  /**
   * Undoes the `owed` steps of an unwinding job, and ends the claim. Returns `again` instead if an
   * undo needs another pass.
   */
  async unwind(owed: readonly JobStep[]): Promise<"again" | undefined> {
    const journal = this.#journal;
    const unresolved = owed.find(isUnresolved);
    if (unresolved?.status === "running") {
      const lost = {
        ...unresolved,
        status: "repair_required",
        reason: this.#added.whyMissing,
      } as const;
      await journal.write((ctx, holder) => passCommands.record(ctx, holder, lost));
      return this.#leaveAt(lost);
    }
    if (unresolved) return this.#leaveAt(unresolved);

    for (const { name } of newestFirst(owed)) {
      for (
        let step = journal.steps.get(name);
        step && awaitsUndo(step);
        step = journal.steps.get(name)
      ) {
        if (!this.isDue(step)) return this.#leaveAt(step);
        if (!(await this.tryOnce(step))) return "again";
      }
    }
    await journal.assignment.finish((ctx) => passCommands.endUnwinding(ctx, journal.holder));
    return undefined;
  }

  /** Parks the job until this step's undo is tried again, or blocks it for repair. */
  async #leaveAt(step: JobStep): Promise<undefined> {
    const journal = this.#journal;
    await journal.assignment.finish((ctx) =>
      step.undo === "retrying"
        ? passCommands.forcePark(ctx, journal.holder, step.wakeAt ?? ctx.now)
        : passCommands.blockForRepair(ctx, journal.holder, step),
    );
    return undefined;
  }
}
