// What a rehearsal reports.
import type { Json, Scope } from "@foldwork/events";
import type { Key } from "@foldwork/projections";
import { maxExamples } from "../misfits.ts";

/** What new code would do to a store. */
export interface RehearsalReport {
  /** True if there is no problem. Changed rows are not one. */
  readonly ok: boolean;
  /** The head of the log that was rehearsed. */
  readonly seq: number;
  /** The projections whose rows would change. */
  readonly projections: readonly ProjectionChange[];
  readonly problems: readonly RehearsalProblem[];
  /** How many live jobs were checked. */
  readonly jobs: number;
}

/** How many of a projection's rows would be added, removed and changed. */
export interface ProjectionChange {
  readonly name: string;
  readonly added: number;
  readonly removed: number;
  readonly changed: number;
  /** Up to ten differences. */
  readonly samples: readonly RowSample[];
}

/** One difference in a row. Without `field`, the whole row would be added or removed. */
export interface RowSample extends Scope {
  readonly key: Key;
  readonly field?: string;
  readonly before?: Json;
  readonly after?: Json;
  /** The first event at which the row differs, where the old row lets that be known. */
  readonly seq?: number;
}

/** Something that would go wrong after the deploy. */
export interface RehearsalProblem {
  readonly kind:
    | "reducer_throws"
    | "constraint"
    | "event_invalid"
    | "no_definition"
    | "input_invalid"
    | "signal_invalid"
    | "new_step"
    | "step_changed"
    | "undo_lost"
    | "workflow_throws";
  /** The name of the projection, the event type or the job. */
  readonly name: string;
  readonly step?: string;
  /** How many events, rows, jobs or schedules it concerns. */
  readonly count: number;
  /** The first ten of them: an event's `seq`, a row's key, or the id of a job or a schedule. */
  readonly ids: readonly (number | Key)[];
  readonly message: string;
}

type Cause = Pick<RehearsalProblem, "kind" | "name" | "step">;

/** Past this many problems, further steps of a job are counted together. A step's name may hold an id. */
const maxProblems = 200;

/** Gathers the cases of each cause into one problem. */
export class ProblemList {
  readonly #groups = new Map<
    string,
    Cause & { count: number; ids: (number | Key)[]; describe(count: number): string }
  >();

  get all(): RehearsalProblem[] {
    return [...this.#groups.values()].map(({ describe, ...problem }) => ({
      ...problem,
      message: describe(problem.count),
    }));
  }

  /** `subject` keeps apart the cases that one message cannot describe. The first case's `describe` is used. */
  add(
    { kind, name, step }: Cause,
    subject: string,
    id: number | Key | undefined,
    describe: (count: number) => string,
  ): void {
    const own = JSON.stringify([kind, name, subject, step]);
    const key =
      this.#groups.has(own) || this.#groups.size < maxProblems
        ? own
        : JSON.stringify([kind, name, subject]);
    const group = this.#groups.get(key) ?? {
      kind,
      name,
      ...(step !== undefined && { step }),
      count: 0,
      ids: [],
      describe,
    };
    this.#groups.set(key, group);
    if (id !== undefined && ++group.count <= maxExamples) group.ids.push(id);
  }
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
