// What a problem is, and the next step for each kind.

import type { Scope } from "@foldwork/events";

const nextSteps = {
  failed:
    "See why with foldwork show ID. Retry it with foldwork reopen ID, or give it up with foldwork dismiss ID",
  blocked: "Remove the cause, and run foldwork unblock ID",
  unrepaired:
    "Find out what happened, and record it with foldwork job repair or foldwork run repair",
  dead_letter: "Fix the target, and run foldwork outbox requeue; or discard the task",
  mailbox_parked: "Fix the handler, and run foldwork mailbox requeue TARGET",
  consumer_faulted:
    "Fix the handler, or move past the event with foldwork consumer reset NAME --to SEQ",
  consumer_damaged:
    "Run foldwork consumer reset NAME --to SEQ, with the last seq that its own records show as handled, and start it again. It repeats what follows",
  consumer_lagging: "Look for a slow handler, or give it partitions",
  consumer_abandoned: "Start it, or run foldwork consumer remove NAME",
  projection_faulted:
    "Fix the reducer or the table that the fault names, and deploy; it then goes on",
  untaken: "Start a worker that can take it",
  schedule_failing: "See why with foldwork schedule receipts ID, and fix its target",
  run_paused: "Remove the cause, and run foldwork run resume ID",
  clock_ahead:
    "Fix the clock, and then run foldwork end-maintenance, schedule rewind or consumer reset",
  stale_table:
    "Run the version that writes the table, or foldwork promote a higher one. If there is none, clear the table and run foldwork drop-projection TABLE",
  scrub_pending: "Close the program that is reading the file, and run foldwork scrub",
  retention_held: "Remove the cause; the next round then catches up",
} as const;

export const problemKinds = Object.keys(nextSteps);

/** Something that needs a person. One that concerns the whole store has no realm and namespace. */
export interface Problem extends Partial<Scope> {
  readonly kind: keyof typeof nextSteps;
  /** What sort of thing has the problem. A `job` is a job's name, and a `backend` is that of tasks. */
  readonly subjectKind:
    | "item"
    | "job"
    | "run"
    | "task"
    | "backend"
    | "mailbox"
    | "schedule"
    | "consumer"
    | "projection"
    | "store";
  /** The id, key or name of what has the problem. */
  readonly subject: string;
  /** Since when, as far as that is known. */
  readonly at: string;
  readonly message: string;
  /** What to do about it. */
  readonly next: string;
}

export function problem(
  kind: Problem["kind"],
  { realm, namespace }: Partial<Scope>,
  [subjectKind, subject]: readonly [Problem["subjectKind"], string],
  at: string,
  message: string,
): Problem {
  const brief = message.length > 300 ? `${message.slice(0, 299).toWellFormed()}…` : message;
  return {
    kind,
    ...(realm !== undefined && { realm, namespace }),
    subjectKind,
    subject,
    at,
    message: brief,
    next: nextSteps[kind],
  };
}

/** Work that has waited this long is a problem, if nobody is there to take it. */
export const patienceMs = 5 * 60_000;
