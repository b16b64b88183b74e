// Replays a workflow's function on its journal, for a rehearsal. The function receives recorded
// results as in a real pass, but no step starts and nothing is written. A job that has yet to see
// its last result does not get it here, so no code runs for the first time unless the deploy moved it.

import type { Json } from "@foldwork/events";
import { FoldworkError, messageOf, nextTurn } from "@foldwork/events";
import { isIrreversible } from "@foldwork/machines";
import type { ClaimedItem, Item, JobStep } from "@foldwork/projections";
import { hasEnded, isAsleep, isUnwinding, jobPhase } from "@foldwork/projections";
import { asHandler } from "../../async/handlers.ts";
import { childOf, unlessAborted } from "../../async/signals.ts";
import { withTimeout } from "../../async/timeout.ts";
import type { Job, JobContext } from "../define.ts";
import { isInstance } from "./effects.ts";
import type { Pending } from "./function.ts";
import { RunningFunction, StepKindError } from "./function.ts";
import { JournalCopy } from "./journal.ts";
import { stepsOf } from "./pending-steps.ts";
import { Deferral } from "./step.ts";

/** What a deploy would do to one job. */
export interface Finding {
  readonly kind: "new_step" | "step_changed" | "undo_lost" | "workflow_throws";
  readonly step?: string;
  /** The error, or for `new_step` the recorded step that the function no longer requests. */
  readonly detail?: string;
}

/** How long the function may await something other than a step. */
const plainAwaitMs = 5000;

export class DryPass {
  readonly #item: Item;
  /** The recorded steps, in the order in which they began. */
  readonly #steps: readonly JobStep[];
  readonly #function: RunningFunction;
  readonly #life = childOf();
  /** Whether the job parked after it had received every result, and started every step that it could. */
  readonly #isAsleep: boolean;
  /** The steps that the job would now start out of turn, each with the step that it seems to replace. */
  readonly #added = new Map<Pending, { like: string | undefined; later: JobStep[] }>();
  /** The steps that cannot be undone, and that a rerun would start before it has come to those that it kept. */
  readonly #redone: Pending[] = [];
  /** How many made-up results the function has been given. */
  #guesses = 0;
  /** Whether the function has been led past a wait, as it is when its job undoes its steps. */
  #isSeekingUndo = false;

  constructor(item: Item, steps: readonly JobStep[], now: string) {
    this.#item = item;
    this.#steps = steps.toSorted((a, b) => a.startSeq - b.startSeq);
    this.#isAsleep = jobPhase(item) === "parked" && isAsleep(item, now);
    const journal = new JournalCopy(item, () => {});
    for (const step of steps) journal.steps.set(step.name, step);
    this.#function = new RunningFunction(journal, () => this.#life.signal);
  }

  async run(job: Job, input: unknown): Promise<Finding[]> {
    const [item, fn] = [this.#item, this.#function];
    const context: JobContext = {
      item: {
        ...item,
        lease: item.lease ?? {
          owner: "rehearsal",
          token: 0,
          attempt: item.attempts + 1,
          expiresAt: null,
        },
      } as ClaimedItem,
      step: stepsOf(fn, job),
      signal: this.#life.signal,
      async progress() {},
      defer(delayMs) {
        throw new Deferral(delayMs);
      },
    };
    try {
      await asHandler(
        [],
        () => {
          void fn.start(() => job.run(input as never, context));
          return this.#drive();
        },
        true,
      );
      return [...this.#newSteps(), ...this.#lostUndos(), ...this.#failure()];
    } finally {
      this.#life.abort(new FoldworkError("closed", "the rehearsal of this job has ended"));
    }
  }

  async #drive(): Promise<void> {
    const fn = this.#function;
    for (;;) {
      await nextTurn();
      fn.watch();
      if (fn.ending || (!this.#isAsleep && this.#unreached().length + this.#kept().length === 0))
        return;
      if (await fn.deliverNext(() => undefined)) continue;
      if (fn.idle.size > 0) {
        if (!(this.#passNewStep() || this.#passRedoneStep() || this.#seekUndo())) return;
      } else if (
        !(await withTimeout({ ms: plainAwaitMs }, (signal) =>
          unlessAborted(fn.moved, signal).then(
            () => true,
            () => false,
          ),
        ))
      )
        return;
    }
  }

  /** The recorded steps that the function has not requested. A rerun keeps some that it reaches only later. */
  #unreached(): JobStep[] {
    const round = this.#isAsleep ? 0 : (this.#item.journal?.round ?? 0);
    return this.#steps.filter(
      (step) =>
        step.kind !== "patched" && step.round >= round && !this.#function.asked.has(step.name),
    );
  }

  /**
   * Notes the steps that would start out of turn, and gives one a made-up result, so that the
   * function shows what lies behind it. Returns whether it did.
   */
  #passNewStep(): boolean {
    const { asked, journal } = this.#function;
    const unreached = this.#unreached().filter(
      ({ name }) => ![...this.#added.values()].some(({ like }) => like === name),
    );
    for (const ask of this.#isSeekingUndo ? [] : this.#fresh()) {
      const seen = [...asked.values()].filter(
        ({ deliveredAt = Number.POSITIVE_INFINITY }) => deliveredAt <= ask.askedAt,
      );
      const since = Math.max(0, ...seen.map(({ name }) => journal.steps.get(name)?.seq ?? 0));
      const later = unreached.filter(({ startSeq }) => startSeq > since);
      const isOvertaken =
        this.#isAsleep &&
        [...asked.values()].some(
          ({ name, askedAt }) => askedAt > ask.askedAt && journal.steps.has(name),
        );
      if (later.length === 0 && !isOvertaken) continue;
      const like = later.find(({ kind }) => kind === ask.kind);
      this.#added.set(ask, { like: like?.name, later });
      // Past the last recorded step lies code that has never run.
      if (later.length > (like ? 1 : 0) && this.#guess(ask, like?.output)) return true;
    }
    return false;
  }

  /** The requested steps that the journal does not have. */
  #fresh(): Pending[] {
    const { idle, journal } = this.#function;
    return [...idle].filter(
      (ask) => ask.kind !== "patched" && !journal.steps.has(ask.name) && !ask.branch?.isLost(),
    );
  }

  /** The steps that a rerun has kept since they cannot be undone, and that the function has not requested. */
  #kept(): JobStep[] {
    const round = this.#isAsleep ? 0 : (this.#item.journal?.round ?? 0);
    return this.#steps.filter(
      (step) => step.round < round && isIrreversible(step) && !this.#function.asked.has(step.name),
    );
  }

  /** Goes past a step that a rerun starts again, to see whether the function comes to those that were kept. */
  #passRedoneStep(): boolean {
    const [[ask], [kept]] = [this.#fresh(), this.#kept()];
    if (!ask || !kept) return false;
    const isLike = ask.code?.needsOutcome && !ask.code.hasUndo;
    if (isLike) this.#redone.push(ask);
    return this.#guess(ask, isLike ? kept.output : undefined);
  }

  #seekUndo(): boolean {
    const { idle, asked } = this.#function;
    const [ask] = idle;
    if (!ask || this.#lostUndos().every(({ step = "" }) => asked.has(step))) return false;
    this.#isSeekingUndo = true;
    return this.#guess(ask, undefined);
  }

  /** Gives a step a made-up result, unless too many have had one. */
  #guess(ask: Pending, output: Json | undefined): boolean {
    if (++this.#guesses > this.#steps.length + maxAdded) return false;
    this.#function.idle.delete(ask);
    ask.result.resolve(structuredClone(output));
    return true;
  }

  #newSteps(): Finding[] {
    // A job that is undoing its steps starts no new one.
    if (isUnwinding(this.#item)) return [];
    const { asked, ending } = this.#function;
    const hasThrown = ending !== undefined && "thrown" in ending;
    // A deploy may remove the wait that a job is in. The steps after it are then in their turn.
    const wasRemoved = (step: JobStep): boolean =>
      ending !== undefined && !hasThrown && !hasEnded(step) && !asked.has(step.name);
    const added = [...this.#added]
      .filter(
        ([, { like, later }]) =>
          like !== undefined || later.length === 0 || !later.every(wasRemoved),
      )
      .map(([{ name }, { like }]) => [name, like] as const);
    const renamed = (hasThrown ? [] : this.#kept()).flatMap(({ name }, place) => {
      const ask = this.#redone[place];
      return ask ? [[ask.name, name] as const] : [];
    });
    return [...added, ...renamed].map(([step, like]) => ({
      kind: "new_step",
      step,
      detail: like === undefined || asked.has(like) ? undefined : like,
    }));
  }

  #lostUndos(): Finding[] {
    const { asked, ending } = this.#function;
    const hasReturned = ending !== undefined && !("thrown" in ending) && this.#guesses === 0;
    const lastReached = this.#steps.findLastIndex(({ name }) => asked.has(name));
    const unreached = this.#unreached();
    return this.#steps.flatMap((step, place): Finding[] => {
      const ask = asked.get(step.name);
      const isLost = ask
        ? !ask.code?.hasUndo
        : unreached.includes(step) && (place < lastReached || hasReturned);
      return isLost && step.undo && step.undo !== "done" && step.undo !== "abandoned"
        ? [{ kind: "undo_lost", step: step.name }]
        : [];
    });
  }

  #failure(): Finding[] {
    const { ending } = this.#function;
    if (!ending || !("thrown" in ending) || isInstance(ending.thrown, Deferral)) return [];
    const { thrown } = ending;
    if (isInstance(thrown, StepKindError))
      return [{ kind: "step_changed", step: thrown.step, detail: thrown.message }];
    // The function may have thrown under the old code too, unless the job got further than this.
    const gotFurther = this.#isAsleep || this.#unreached().length > 0;
    return gotFurther && this.#guesses === 0 && !isUnwinding(this.#item)
      ? [{ kind: "workflow_throws", detail: messageOf(thrown) }]
      : [];
  }
}

/** The most new steps that a pass goes past, which stops a function that loops over them. */
const maxAdded = 100;
