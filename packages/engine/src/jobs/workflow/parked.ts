// Keeps the functions of long workflows alive while their jobs are parked, so that a wake costs the
// same however long the journal is. A kept function is only a cache of a replay. It is resumed only
// if nothing but the ordinary events of a wake has happened to its job, and no event has been
// forgotten or lost. Otherwise it is dropped, and the job is replayed from its first line.

import {
  ItemClaimed,
  ItemReady,
  ItemReleased,
  ItemRenewed,
  itemStream,
  JobSignalled,
  JobStepRecorded,
  JobWoken,
} from "@foldwork/events";
import type { ClaimedItem, Item } from "@foldwork/projections";
import { rowId } from "@foldwork/projections";
import { readForgotten } from "../../log/forgotten.ts";
import { readEach } from "../../log/read.ts";
import type { Runtime } from "../../runtime.ts";

/** A shorter journal is replayed at each wake, which takes a few milliseconds. */
export const minStepsToKeep = 100;

/** The bounds of one engine's cache. The function that parked longest ago is dropped first. */
const max = { functions: 200, steps: 100_000, bytes: 32 * 1024 * 1024 };

const ordinaryEvents = new Set<string>(
  [ItemClaimed, ItemReady, ItemReleased, ItemRenewed, JobSignalled, JobStepRecorded, JobWoken].map(
    ({ type }) => type,
  ),
);

/** What the cache needs to know of a parked function. */
export interface Parked {
  /** The definition's `run`. A worker with other code for the job must not resume this function. */
  readonly code: unknown;
  readonly size: { readonly steps: number; readonly bytes: number };
  /** The token of the claim under which the function last ran. */
  readonly token: number;
  /** The history of the log, and its last forgetting, from before that claim read the journal. */
  readonly history: AbortSignal;
  readonly forgottenAt: number;
}

export class ParkedFunctions<Kept extends Parked> {
  readonly #runtime: Runtime;
  /** By the job's row id, oldest first. */
  readonly #kept = new Map<string, Kept>();
  readonly #total = { steps: 0, bytes: 0 };

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    runtime.closing.addEventListener("abort", () => this.#kept.clear());
  }

  /** Reads what a function that is about to run must record, for `take` to check later. */
  async mark(): Promise<Pick<Parked, "history" | "forgottenAt">> {
    const { connection } = this.#runtime;
    const { history } = connection.lineage;
    const { seq: forgottenAt } = await readForgotten(connection);
    for (const [id, one] of this.#kept)
      if (one.forgottenAt !== forgottenAt || one.history.aborted) this.#drop(id);
    return { history, forgottenAt };
  }

  keep(job: Item, parked: Kept): void {
    const id = rowId(job, job.id);
    this.#drop(id);
    this.#kept.set(id, parked);
    this.#total.steps += parked.size.steps;
    this.#total.bytes += parked.size.bytes;
    for (const oldest of this.#kept.keys()) {
      const { steps, bytes } = this.#total;
      if (this.#kept.size <= max.functions && steps <= max.steps && bytes <= max.bytes) break;
      this.#drop(oldest);
    }
  }

  /** Takes the function of a job that has just been claimed, if it may be resumed. Call `mark` first. */
  async take(job: ClaimedItem, code: unknown): Promise<Kept | undefined> {
    const parked = this.#drop(rowId(job, job.id));
    if (!parked || parked.code !== code) return undefined;
    const { realm, namespace } = job;
    const since = { realm, namespace, stream: itemStream(job.id), after: parked.token };
    for await (const { type } of readEach(this.#runtime.connection, {
      through: job.lease.token,
      ...since,
    }))
      if (!ordinaryEvents.has(type)) return undefined;
    return parked;
  }

  #drop(id: string): Kept | undefined {
    const parked = this.#kept.get(id);
    this.#kept.delete(id);
    this.#total.steps -= parked?.size.steps ?? 0;
    this.#total.bytes -= parked?.size.bytes ?? 0;
    return parked;
  }
}
