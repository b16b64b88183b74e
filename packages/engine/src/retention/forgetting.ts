// One redaction, compaction or erasure. It goes in slices, each a transaction that leaves the store sound.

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
import { isOrphaned, orphanedTables } from "../projections/target-upkeep.ts";
import { rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import type { CatalogEntry, Rewrite, Transaction } from "../store/port.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import { writeOutsideLog } from "../write/fence.ts";
import type { Host } from "../write/host.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { tryScrub } from "./scrub.ts";
import { refoldStale } from "./stale.ts";

/** What every kind of forgetting takes. */
export interface ForgetOptions extends LongOptions {
  /** Why. It is logged, so keep what is to be forgotten out of it. */
  readonly reason?: string;
  /** Who asked for it. */
  readonly actor?: string;
  /** Report what would go, and change nothing. */
  readonly dryRun?: boolean;
}

export const forgetOptions = longOptions.extend({
  reason: z.string().max(4096).optional(),
  actor: field.id.optional(),
  dryRun: z.boolean().default(false),
});

/** A slice takes no more work on once it has so much, which keeps the lock short. */
export const sliceBounds = { events: 1000, bytes: 4 * 1024 * 1024, ms: 30 };

export interface Sealing {
  readonly rewrite: Rewrite;
  /** The tables that this leaves out of date. */
  readonly stale: readonly CatalogEntry[];
  /** What the seal says otherwise than the last. It is given its own `seq`. */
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
  /** Whether the log has its `Forgot` event. */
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

  /** If the work fails, the store takes all of it back. */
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
    // Another process gets the lock only if it is free for a moment.
    await setTimeout(2);
    return result;
  }

  /** The last step of a slice that changes anything. */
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
    await commandContextOf(writeScope.unstamped(), rootAccess)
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

  /** A projection that cannot be folded keeps nothing else from being forgotten. Its error comes last. */
  end(): void {
    const cause = this.#failure;
    if (!cause) return;
    const message = `${cause.message}; the log has been changed all the same, so fix the cause and run this again`;
    throw new FoldworkError(cause.code, message, cause.details, { cause });
  }

  /** Ends a redaction or an erasure. A typed table that this or an earlier one could not correct gets another try. */
  async endErasing({ scrub }: { scrub: boolean }): Promise<Leftovers> {
    const { runtime } = this;
    for (const target of runtime.tables.targets.values()) {
      if (!(await runtime.connection.read(async ({ state }) => isOrphaned(target, state))))
        continue;
      await refold(runtime, [target.definition], { signal: this.#signal }).catch(this.#putOff);
    }
    const isPending = scrub && !(await tryScrub(runtime));
    this.end();
    const staleTables = await runtime.connection.read(async ({ state }) => orphanedTables(state));
    return {
      ...(isPending && { scrubPending: true }),
      ...(staleTables.length > 0 && { staleTables }),
    };
  }

  readonly #putOff = (error: unknown): true => {
    if (!hasCode(error, "projection_failed", "unsupported_version")) throw error;
    this.#failure ??= error;
    return true;
  };

  /**
   * Folds the stale tables again, and gives the names of those that this engine cannot. If they
   * may not be kept, they are dropped, and the process that has the code folds them afresh.
   */
  async refold(others: "keep" | "drop"): Promise<string[]> {
    const { runtime } = this;
    const staleIn = ({ state }: Pick<Transaction, "state">): CatalogEntry[] =>
      state.catalog.filter(({ id }) => forgottenIn(state).stale.includes(id));
    const stale = await runtime.connection.read(async (snapshot) => staleIn(snapshot));
    if (stale.length === 0) return [];
    const refolded = await refoldStale(runtime, runtime.known.all, this.#signal).catch(
      this.#putOff,
    );
    const left = await runtime.connection.read(async (snapshot) => staleIn(snapshot));
    const goes = (entry: CatalogEntry): boolean =>
      left.some(({ id }) => id === entry.id) &&
      (others === "drop" || entry.shadow || isBuiltInName(entry.name));
    await writeOutsideLog(runtime, (transaction) => dropTables(runtime, transaction, goes));
    // It wakes the watches, which a rebuild does not.
    if (refolded && this.#isRecorded)
      await this.slice((writeScope) => this.seal(writeScope, { rewrite: noRewrite, stale: [] }));
    const own = left.filter(
      ({ name, shadow }) => !shadow && (!isBuiltInName(name) || name.startsWith("records.")),
    );
    return [...new Set(own.map(({ name }) => name))];
  }
}

/** Sealing stubs that were changed by hand would make them good. */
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
  { known }: Runtime,
  transaction: Transaction,
  goes: (entry: CatalogEntry) => boolean,
): Promise<void> {
  const rest = transaction.state.catalog.filter((entry) => !goes(entry));
  for (const { name } of transaction.state.catalog.filter(
    (entry) => goes(entry) && !entry.shadow,
  )) {
    const definition = known.all.findLast((one) => one.name === name);
    await (definition
      ? updateView(transaction, rest, definition)
      : transaction.setView(name, undefined));
  }
  await dropWhere(transaction, goes);
}

/** The projections whose rows a slice keeps right itself: the built-in ones, and the families of records. */
export function keptInStep({ known }: Runtime): Definition[] {
  return known.all.filter(({ name }) => isBuiltInName(name));
}

/** Every other table that is folded from the log. */
export function otherTables(runtime: Runtime, { state }: Transaction): CatalogEntry[] {
  const own = keptInStep(runtime);
  return state.catalog.filter(
    (entry) =>
      entry.name !== reports.name && (entry.shadow || !own.some((one) => isSame(entry, one))),
  );
}

/** Sets or removes rows, as a reducer would. */
export async function setRows(
  writeScope: WriteScope,
  definition: Definition,
  steps: readonly RowStep[],
  reduce: RowStep["reducer"]["reduce"],
): Promise<void> {
  const table = writeScope.batch.following(definition);
  if (!table) throw new Error(`projection ${definition.name} does not follow each event`);
  await table.load(steps);
  for (const step of steps) await table.apply({ ...step, reducer: { ...step.reducer, reduce } });
}

/**
 * A consumer that has yet to pass `through` may have read ahead. It loses its lease, and reads again.
 * A fault loses its text, unless it was met in another realm than that which forgets.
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

/** Where a redaction or an erasure had to leave old data for now. */
export interface Leftovers {
  /** Set if a reader keeps the old bytes in a SQLite file for now. An engine scrubs them when it can. */
  readonly scrubPending?: true;
  /** The typed tables that keep the old data, since this engine lacks the version that writes them. Absent if none does. */
  readonly staleTables?: readonly string[];
}
