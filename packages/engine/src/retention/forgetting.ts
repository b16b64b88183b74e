// A forgetting is one redaction, compaction or erasure, and this file has the steps that the three
// share. The work runs in slices. Each slice is one short transaction that leaves the store
// consistent, so other writers can run between slices and a crash loses only the current one. A
// slice that rewrites the log ends with a seal: a `LogSealed` event that holds the digest of the
// stubs that stand in for forgotten events. A seal is written only if the stored digest matches the
// previous seal, so that tampering is never approved. The first seal is preceded by the
// forgetting's one `Forgot` event, and no seal names an actor. A projection that cannot be rebuilt
// does not stop the forgetting, and its error is thrown at the end.

import { setTimeout } from "node:timers/promises";
import {
  type EventOf,
  FoldworkError,
  Forgot,
  field,
  hasCode,
  LogSealed,
  redactedText,
  storeScope,
} from "@foldwork/events";
import { type Definition, isBuiltInName, type RowStep, reports } from "@foldwork/projections";
import { z } from "zod";
import { type LongOptions, longOptions } from "../admin/long.ts";
import { dropWhere, refold } from "../admin/rebuild.ts";
import { storedFault } from "../async/fault.ts";
import { digestFact, type Forgotten, forgottenIn, noteSeal } from "../log/forgotten.ts";
import { only } from "../log/read.ts";
import { StubDigest } from "../log/stubs.ts";
import { isSame, updateView } from "../projections/registry.ts";
import { isOrphaned, orphanedTables } from "../projections/target-writers.ts";
import { rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import type { CatalogEntry, Rewrite, Transaction } from "../store/port.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import { writeOutsideLog } from "../write/fence.ts";
import type { Host } from "../write/host.ts";
import { noStamp } from "../write/options.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { tryScrub } from "./scrub.ts";
import { refoldStale } from "./stale.ts";

/** The options that redaction, compaction and erasure share. */
export interface ForgetOptions extends LongOptions {
  /** Why the data is being removed. The reason is logged, so keep that data out of it. */
  readonly reason?: string;
  /** Who asked for the removal. */
  readonly actor?: string;
  /** Report what would be removed, and change nothing. */
  readonly dryRun?: boolean;
}

export const forgetOptions = longOptions.extend({
  reason: z.string().max(4096).optional(),
  actor: field.id.optional(),
  dryRun: z.boolean().default(false),
});

/**
 * A slice takes on no more work once it reaches one of these limits, so that it holds the lock
 * briefly.
 */
export const sliceBounds = { events: 1000, bytes: 4 * 1024 * 1024, ms: 30 };

interface Sealing {
  readonly rewrite: Rewrite;
  /** The tables that the rewrite leaves out of date. */
  readonly stale: readonly CatalogEntry[];
  /**
   * Returns the fields in which this seal differs from the previous one. `seq` is the new seal's.
   */
  changes?(before: Forgotten, seq: number): Partial<EventOf<typeof LogSealed>["data"]>;
}

export const noRewrite: Rewrite = { dropStubs: [], putStubs: [], remove: [], replace: [] };

export class Forgetting {
  readonly runtime: Runtime;
  readonly #host: Host;
  readonly #intent: EventOf<typeof Forgot>["data"];
  readonly #actor: string | undefined;
  readonly #signal: AbortSignal;
  readonly #isDryRun: boolean;
  /** Whether this forgetting's `Forgot` event has been emitted. */
  #isRecorded: boolean;
  #failure: FoldworkError | undefined;

  constructor(
    host: Host,
    intent: EventOf<typeof Forgot>["data"],
    {
      actor,
      signal,
      dryRun = false,
      isRecorded = false,
    }: { actor?: string; signal: AbortSignal; dryRun?: boolean; isRecorded?: boolean },
  ) {
    this.#isRecorded = isRecorded;
    this.#isDryRun = dryRun;
    this.runtime = host.runtime;
    this.#host = host;
    this.#intent = intent;
    this.#actor = actor;
    this.#signal = signal;
  }

  /**
   * Runs one slice in its own transaction. If `run` throws, the store rolls the whole slice back.
   */
  async slice<T>(run: (writeScope: WriteScope) => Promise<T>): Promise<T> {
    this.#signal.throwIfAborted();
    const result = await this.#host.writer.submit({
      name: "forget",
      access: rootAccess,
      options: { actor: this.#actor },
      batching: "bulk",
      purpose: this.#isDryRun ? "dry run" : undefined,
      run,
    });
    // Leave the lock free for a moment, so that another process can take it.
    await setTimeout(2);
    return result;
  }

  /**
   * Applies the rewrite and emits a seal. This is the last step of every slice that changes
   * anything.
   */
  async seal(writeScope: WriteScope, { rewrite, stale, changes }: Sealing): Promise<void> {
    const { transaction } = writeScope.batch;
    const { seq: _, stale: staleBefore, ...before } = forgottenIn(transaction.state);
    const stubs = new StubDigest(await transaction.fact(digestFact));
    await requireSealed(transaction, stubs);
    for (const stub of rewrite.dropStubs) stubs.add(stub, -1);
    for (const stub of rewrite.putStubs) stubs.add(stub);
    await transaction.rewrite(rewrite);
    await transaction.setFact(digestFact, stubs.state);

    const ctx = commandContextOf(writeScope, rootAccess).within(storeScope);
    if (!this.#isRecorded) await ctx.emit([Forgot.of(this.#intent)]);
    const seq = writeScope.head + 1;
    const count = before.count + (this.#isRecorded ? 0 : 1);
    const { compactedThrough, compactedAt, erasedThrough } = before;
    const seal = {
      unrecorded: { compactedThrough, compactedAt, erasedThrough },
      ...before,
      ...changes?.(forgottenIn(transaction.state), seq),
      count,
      digest: stubs.digest,
    };
    // A seal stays when its realm is erased, so only `Forgot` names the actor.
    await commandContextOf(writeScope.stamped(noStamp), rootAccess)
      .within(storeScope)
      .emit([LogSealed.of(seal)]);
    const isStale = (entry: CatalogEntry): boolean =>
      staleBefore.includes(entry.id) || stale.includes(entry);
    await noteSeal(
      transaction,
      seq,
      seal,
      transaction.state.catalog.filter(isStale).map(({ id }) => id),
    );

    this.#isRecorded = true;
  }

  /**
   * Throws the deferred error of a projection that could not be rebuilt, if there is one. Deferring
   * it lets everything else be forgotten first.
   */
  end(): void {
    const cause = this.#failure;
    if (!cause) return;
    const message = `${cause.message}; the log has been changed all the same, so fix the cause and run this again`;
    throw new FoldworkError(cause.code, message, cause.details, { cause });
  }

  /**
   * Ends a redaction or an erasure, and scrubs the file if asked. First retries each typed table
   * that this or an earlier forgetting could not correct.
   */
  async endErasing({ scrub }: { scrub: boolean }): Promise<RemainingData> {
    const { runtime } = this;
    for (const target of runtime.tables.targets.values()) {
      if (!(await runtime.connection.read(async ({ state }) => isOrphaned(target, state))))
        continue;
      await refold(runtime, [target.definition], { signal: this.#signal }).catch(
        this.#deferFailure,
      );
    }
    const isPending = scrub && !(await tryScrub(runtime));
    this.end();
    const staleTables = await runtime.connection.read(async ({ state }) => orphanedTables(state));
    return {
      ...(isPending && { scrubPending: true }),
      ...(staleTables.length > 0 && { staleTables }),
    };
  }

  readonly #deferFailure = (error: unknown): true => {
    if (!hasCode(error, "projection_failed", "unsupported_version")) throw error;
    this.#failure ??= error;
    return true;
  };

  /**
   * Rebuilds the stale tables, and returns the names of the user's projections that this engine
   * cannot rebuild. With "drop", their tables are dropped, and a process that has their code
   * rebuilds them.
   */
  async refold(others: "keep" | "drop"): Promise<string[]> {
    const { runtime } = this;
    const staleIn = ({ state }: Pick<Transaction, "state">): CatalogEntry[] =>
      state.catalog.filter(({ id }) => forgottenIn(state).stale.includes(id));
    const stale = await runtime.connection.read(async (snapshot) => staleIn(snapshot));
    if (stale.length === 0) return [];
    const refolded = await refoldStale(runtime, runtime.projectionRegistry.all, this.#signal).catch(
      this.#deferFailure,
    );
    const left = await runtime.connection.read(async (snapshot) => staleIn(snapshot));
    const shouldDrop = (entry: CatalogEntry): boolean =>
      left.some(({ id }) => id === entry.id) &&
      (others === "drop" || entry.shadow || isBuiltInName(entry.name));
    await writeOutsideLog(runtime, (transaction) => dropTables(runtime, transaction, shouldDrop));
    // An empty seal wakes the live queries, which a rebuild does not.
    if (refolded && this.#isRecorded)
      await this.slice((writeScope) => this.seal(writeScope, { rewrite: noRewrite, stale: [] }));
    const own = left.filter(
      ({ name, shadow }) => !shadow && (!isBuiltInName(name) || name.startsWith("records.")),
    );
    return [...new Set(own.map(({ name }) => name))];
  }
}

/**
 * Throws unless the stubs' digest matches the last seal. A new seal would otherwise approve stubs
 * that were changed by hand.
 */
async function requireSealed(transaction: Transaction, stubs: StubDigest): Promise<void> {
  const { seq } = forgottenIn(transaction.state);
  const [last] = seq === 0 ? [] : await transaction.events({ ...only(seq), large: true });
  if (stubs.digest === (last ? JSON.parse(last.data).digest : "")) return;
  throw new FoldworkError(
    "corrupt",
    "the stubs' digest is not the one that the log has; run verify, and then export and restore",
  );
}

async function dropTables(
  { projectionRegistry }: Runtime,
  transaction: Transaction,
  shouldDrop: (entry: CatalogEntry) => boolean,
): Promise<void> {
  const rest = transaction.state.catalog.filter((entry) => !shouldDrop(entry));
  for (const { name } of transaction.state.catalog.filter(
    (entry) => shouldDrop(entry) && !entry.shadow,
  )) {
    const definition = projectionRegistry.all.findLast((one) => one.name === name);
    await (definition
      ? updateView(transaction, rest, definition)
      : transaction.setView(name, undefined));
  }
  await dropWhere(transaction, shouldDrop);
}

/**
 * Returns the projections whose rows a slice updates directly: the built-in ones and the record
 * families.
 */
export function directlyUpdatedProjections({ projectionRegistry }: Runtime): Definition[] {
  return projectionRegistry.all.filter(({ name }) => isBuiltInName(name));
}

/** Returns the tables that are folded from the log, except the live tables of `keptInStep`. */
export function otherTables(runtime: Runtime, { state }: Transaction): CatalogEntry[] {
  const own = directlyUpdatedProjections(runtime);
  return state.catalog.filter(
    (entry) =>
      entry.name !== reports.name && (entry.shadow || !own.some((one) => isSame(entry, one))),
  );
}

/** Sets or removes rows, as a reducer would. */
export function setRows(
  writeScope: WriteScope,
  definition: Definition,
  steps: readonly RowStep[],
  reduce: RowStep["reducer"]["reduce"],
): Promise<void> {
  const replacing = steps.map((step) => ({ ...step, reducer: { ...step.reducer, reduce } }));
  return applySteps(writeScope, definition, replacing);
}

export async function applySteps(
  writeScope: WriteScope,
  definition: Definition,
  steps: readonly RowStep[],
): Promise<void> {
  if (steps.length === 0) return;
  const table = writeScope.batch.following(definition);
  if (!table) throw new Error(`projection ${definition.name} does not follow each event`);
  await table.load(steps);
  for (const step of steps) await table.apply(step);
}

/**
 * Revokes the lease of each consumer whose checkpoint is before `through`, since it may have read
 * ahead and must read again. Also redacts the message of each consumer fault that occurred in one
 * of `realms`, and revokes that consumer's lease.
 */
export async function restartConsumers(
  transaction: Transaction,
  through: number,
  realms: ReadonlySet<string>,
): Promise<void> {
  for (const row of await transaction.consumers()) {
    const { code, seq = 0 } = storedFault(row.fault) ?? {};
    const [cause = row] = seq > 0 ? await transaction.events(only(seq)) : [];
    if (code && realms.has(cause.realm))
      await transaction.putConsumer({
        ...row,
        holder: null,
        expiresAt: null,
        fault: JSON.stringify({ code, seq: seq || undefined, message: redactedText }),
      });
    else if (row.holder && row.checkpoint < through)
      await transaction.putConsumer({ ...row, holder: null, expiresAt: null });
  }
}

/** The places where a redaction or an erasure could not yet remove old data. */
export interface RemainingData {
  /**
   * Set if an open reader keeps the old bytes in a SQLite file. An engine scrubs them when it can.
   */
  readonly scrubPending?: true;
  /**
   * The typed tables that still hold the old data, because this engine lacks the projection version
   * that writes them. Absent if there are none.
   */
  readonly staleTables?: readonly string[];
}
