// A worker's in-memory copy of one job's journal. Each write returns a delta that updates the copy.

import { hash } from "node:crypto";
import type { CommandContext, passCommands } from "@foldwork/machines";
import type { ClaimedItem, Item, JobStep, Journal } from "@foldwork/projections";
import { hasEnded } from "@foldwork/projections";
import type { Deferred } from "../../async/defer.ts";
import { defer } from "../../async/defer.ts";
import type { Assignment } from "../../workers/assignment.ts";

type Write = (
  ctx: CommandContext,
  holder: passCommands.Holder,
) => Promise<passCommands.JournalDelta>;

export class JournalCopy {
  readonly steps = new Map<string, JobStep>();
  #assignment: Assignment<ClaimedItem> | undefined;
  /** The journal's current round, its number of steps, and the size of their outputs. */
  totals: Pick<Journal, "round" | "steps" | "bytes">;
  /** The store's clock at the last write. */
  now: string;
  /** True if the job was told to stop while its steps were running. */
  isStopping = false;
  /** True once the function has requested a `waitFor` step. */
  listens = false;
  /** False if the job had no signal at the last write. */
  mayHaveSignals = false;
  readonly #writes = new Set<Promise<unknown>>();
  #paused: Deferred<void> | undefined;
  #seen = 0;
  readonly #onEnded: (step: JobStep) => void;

  constructor(job: Item, onEnded: (step: JobStep) => void) {
    const { journal = { round: 0, steps: 0, bytes: 0 }, claimedAt } = job;
    this.totals = journal;
    this.now = claimedAt ?? "";
    this.#onEnded = onEnded;
  }

  /** The current claim. A resumed pass replaces it, and a rehearsal has none, so it cannot write. */
  get assignment(): Assignment<ClaimedItem> {
    if (!this.#assignment) throw new Error("a step was run without a claim");
    return this.#assignment;
  }

  set assignment(assignment: Assignment<ClaimedItem>) {
    this.#assignment = assignment;
  }

  get holder(): passCommands.Holder {
    const { id, lease } = this.assignment.work;
    return { id, token: lease.token, seen: this.#seen, listens: this.listens };
  }

  write(command: Write): Promise<void> {
    return this.writeWith(() => this.assignment.write((ctx) => command(ctx, this.holder)));
  }

  /** Like `write`, but `send` sends the command itself, for instance in a transaction. */
  async writeWith(send: () => Promise<passCommands.JournalDelta>): Promise<void> {
    while (this.#paused) await this.#paused.promise;
    const writing = send().then((delta) => this.applyDelta(delta));
    this.#writes.add(writing);
    await writing.finally(() => this.#writes.delete(writing));
  }

  /** Runs `work` once the writes in progress have ended, and delays new writes until it is done. */
  async exclusively(work: () => Promise<void>): Promise<void> {
    const paused = defer();
    this.#paused = paused;
    try {
      await Promise.allSettled(this.#writes);
      await work();
    } finally {
      this.#paused = undefined;
      paused.resolve();
    }
  }

  applyDelta({
    steps,
    journal,
    head,
    now,
    mayHaveSignals,
    isStopping,
  }: passCommands.JournalDelta): void {
    this.isStopping ||= isStopping;
    for (const step of steps) {
      const known = this.steps.get(step.name);
      if (known && known.seq > step.seq) continue;
      this.steps.set(step.name, step);
      if (hasEnded(step) && !(known && hasEnded(known))) this.#onEnded(step);
    }
    if (head < this.#seen) return;
    this.mayHaveSignals = mayHaveSignals;
    [this.#seen, this.now, this.totals] = [head, now, journal ?? this.totals];
  }

  /** A step's idempotency key, in lower-case hex like a run's dispatch id. */
  keyOf(name: string): string {
    const { realm, namespace, id, createdAt, salt } = this.assignment.work;
    const round = this.steps.get(name)?.round ?? this.totals.round;
    return hash(
      "sha256",
      JSON.stringify([realm, namespace, id, createdAt, name, round, ...(salt ? [salt] : [])]),
      "hex",
    ).slice(0, 32);
  }
}
