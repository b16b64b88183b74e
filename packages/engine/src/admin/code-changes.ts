// Keeps a table right when its projection's code changes under the same version.
//
// Code that a table has not met becomes its owner at its first use. Code that was an owner before
// becomes one again only if no process of the present owner is alive, which makes it a rollback and
// not the tail of a rolling deploy. So two codes that run together never take turns, and the one that
// stays ends as the owner. Only the owner checks or rebuilds the table, and the command is never one
// unasked. A table with other events or indexes is rebuilt before it is used. Otherwise the rows are
// compared with a fresh fold, and are rebuilt only if they differ.
import { setTimeout } from "node:timers/promises";
import {
  FoldworkError,
  hasCode,
  isFoldworkError,
  isTransient,
  messageOf,
  quote,
} from "@foldwork/events";
import { first } from "@foldwork/machines";
import type { Definition } from "@foldwork/projections";
import { newHolder } from "../async/holder.ts";
import { isStoreFailure, withShutdownTimeout } from "../async/outages.ts";
import { unlessAborted } from "../async/signals.ts";
import { forgottenIn } from "../log/forgotten.ts";
import type { Fingerprint, Provenance } from "../projections/fingerprints.ts";
import {
  changeProvenance,
  fingerprintOf,
  hasLiveOwner,
  isSameShape,
  ownedBy,
  provenanceOf,
  signatureOf,
} from "../projections/fingerprints.ts";
import { liveEntry } from "../projections/registry.ts";
import type { CodeChanges, Runtime } from "../runtime.ts";
import type { State } from "../store/port.ts";
import { stateOf } from "../store/port.ts";
import { writeOutsideLog } from "../write/fence.ts";
import { differencesOf } from "./compare.ts";
import { runLong } from "./long.ts";
import { refoldWhile } from "./rebuild.ts";
import { compareWithLog, ScratchFold } from "./scratch-fold.ts";

/** A table that has folded no more events than this is checked before its first use. */
const shortLog = 10_000;
const pollMs = 1000;
/** How long a sign of life from the owner counts. */
const holdMs = 30_000;
/** How long the owner gives signs of life after other code was last seen. */
const contestMs = 3_600_000;
/** How long the owner must have been gone before a running process takes its table back. */
const absenceMs = 5000;
/** After a check, the next waits this many times as long as it took. That doubles while the rows are equal. */
const restFactor = 4;

export class CodeWatcher implements CodeChanges {
  readonly onReplaced = new Set<() => void>();
  readonly #tables = new Map<Definition, WatchedTable>();

  /** Starts on an engine. Nothing is read or written until a projection is used. */
  watch(runtime: Runtime): void {
    for (const definition of runtime.projectionRegistry.all) {
      const own = fingerprintOf(definition);
      if (own) this.#tables.set(definition, new WatchedTable(runtime, definition, own));
    }
  }

  isPending(definition: Definition, state: State): boolean {
    return this.#tables.get(definition)?.isPending(state) ?? false;
  }

  pending(state: State): Definition[] {
    return [...this.#tables.keys()].filter((definition) => this.isPending(definition, state));
  }

  async settle(definitions: readonly Definition[]): Promise<void> {
    for (const definition of definitions) await this.#tables.get(definition)?.settle();
  }

  requireUsable(definition: Definition, state: State, index?: string): void {
    this.#tables.get(definition)?.requireUsable(state, index);
  }
}

class WatchedTable {
  readonly #runtime: Runtime;
  readonly #definition: Definition;
  readonly #own: Fingerprint;
  readonly #holder = newHolder();
  #settling: Promise<void> | undefined;
  #isUsed = false;
  #isClosing = false;
  #isPolling = false;
  /** The check that is running in the background. */
  #checking: Promise<void> | undefined;
  /** Why the last try at a check or a rebuild failed. Only a failure of the store is tried again. */
  #failure: { readonly error: unknown } | undefined;
  #tableId: number | undefined;
  /** The table that this process last used, unless it has replaced that itself since. */
  #usedTableId: number | undefined;
  #ownerGoneSince: number | undefined;
  #nextCheck = { atMs: 0, factor: restFactor };

  constructor(runtime: Runtime, definition: Definition, own: Fingerprint) {
    this.#runtime = runtime;
    this.#definition = definition;
    this.#own = own;
  }

  isPending(state: State): boolean {
    const known = provenanceOf(state, this.#definition);
    const isRight = known ? this.#isRight(known) : !liveEntry(state.catalog, this.#definition);
    const id = liveEntry(state.catalog, this.#definition)?.id;
    // Other code has rebuilt the table, as after a redaction, so this is a first use again.
    if (
      this.#isUsed &&
      !isRight &&
      known?.code === this.#own.code &&
      id !== (this.#usedTableId ?? id)
    )
      [this.#isUsed, this.#settling] = [false, undefined];
    this.#usedTableId = id;
    if (!isRight && !this.#isUsed) return true;
    this.#isUsed = true;
    if (!isRight || isContested(known, state)) void this.#poll();
    return false;
  }

  settle(): Promise<void> {
    this.#settling ??= this.#beforeFirstUse()
      .catch(this.#fail)
      .finally(() => {
        this.#isUsed = true;
        void this.#poll();
      });
    return this.#settling;
  }

  requireUsable(state: State, index: string | undefined): void {
    const known = provenanceOf(state, this.#definition);
    if (!known || isSameShape(known, this.#own)) return;
    if (this.#failure) {
      const { error } = this.#failure;
      const { message } = this.#error(
        `was built by other code, and could not be rebuilt: ${messageOf(error)}`,
      );
      throw isFoldworkError(error) ? new FoldworkError(error.code, message, error.details) : error;
    }
    const wanted = this.#definition.indexes.find(({ name }) => name === index);
    // Older code goes on serving through a rolling deploy, as far as the table allows.
    if (!this.#runtime.isTool && (!wanted || known.shape.includes(signatureOf(wanted)))) return;
    const remedy = this.#runtime.isTool
      ? "rebuild it, or pass the config that is deployed"
      : "that code is replacing this process's";
    throw this.#error(`was built by code with other events or indexes; ${remedy}`);
  }

  #isRight(known: Provenance): boolean {
    return known.code === this.#own.code && known.rows === "current";
  }

  async #beforeFirstUse(): Promise<void> {
    const state = await stateOf(this.#runtime.connection);
    const known = provenanceOf(state, this.#definition);
    const isShort = (liveEntry(state.catalog, this.#definition)?.checkpoint ?? 0) <= shortLog;
    const hasShape = !known || isSameShape(known, this.#own);
    const warn = async (): Promise<void> => {
      if (isShort && hasShape && (await this.#long((signal) => this.#findDifference(signal))))
        this.#report(
          this.#error(
            "has rows that this code does not give; if this code is the one deployed, rebuild it",
          ),
        );
    };
    if (this.#runtime.isTool) return warn();
    if (known?.older?.includes(this.#own.code) && hasLiveOwner(known, state)) return;
    await this.#takeOver().catch(async (error: unknown) => {
      // A process that may only read can still tell.
      await warn();
      throw error;
    });
    if (isShort || !hasShape) await this.#check();
  }

  /** Looks after the table for as long as it is in doubt. The timer does not keep the process alive. */
  async #poll(): Promise<void> {
    if (this.#isPolling || this.#runtime.isTool) return;
    this.#isPolling = true;
    while (!this.#runtime.closing.aborted) {
      try {
        if (!(await this.#step())) break;
      } catch (error) {
        this.#fail(error);
        // A store that is read-only or full is unlikely to have changed a second later.
        if (!isTransient(error)) await setTimeout(holdMs, undefined, { ref: false });
      }
      await setTimeout(pollMs, undefined, { ref: false });
    }
    this.#isPolling = false;
  }

  /** Returns whether to look again. */
  async #step(): Promise<boolean> {
    const state = await stateOf(this.#runtime.connection);
    const entry = liveEntry(state.catalog, this.#definition);
    if (!entry) return false;
    this.#noteTable(entry.id);
    const known = provenanceOf(state, this.#definition);
    if (known?.code !== this.#own.code) {
      await this.#waitAsOlder(known, state);
      return true;
    }
    const isRight = this.#isRight(known);
    if (isRight && !isContested(known, state)) return false;
    const isHeld = hasLiveOwner(known, state);
    const isHolder = isHeld && known.holder?.id === this.#holder;
    if (!isHeld || (isHolder && (known.holder?.untilMs ?? 0) < state.nowMs + holdMs / 2))
      await this.#hold((before) => before);
    const mayTry = !this.#failure || isStoreFailure(this.#failure.error);
    // Of the owner's processes, only the holder checks.
    if (!isRight && (isHolder || !isHeld) && mayTry && performance.now() >= this.#nextCheck.atMs)
      this.#checking ??= this.#check()
        .catch(this.#fail)
        .finally(() => {
          this.#checking = undefined;
        });
    return true;
  }

  async #waitAsOlder(known: Provenance | undefined, state: State): Promise<void> {
    if (known && hasLiveOwner(known, state)) this.#ownerGoneSince = undefined;
    else this.#ownerGoneSince ??= performance.now();
    if (
      !known ||
      performance.now() - (this.#ownerGoneSince ?? Number.POSITIVE_INFINITY) >= absenceMs
    )
      return this.#takeOver();
    if ((known.contestedUntilMs ?? 0) < state.nowMs + contestMs / 2)
      await this.#change(
        (before, nowMs) => before && { ...before, contestedUntilMs: nowMs + contestMs },
      );
  }

  #takeOver(): Promise<void> {
    this.#ownerGoneSince = undefined;
    // A table of an earlier release has no provenance. Only a check can tell what it holds.
    return this.#hold((before, nowMs) => ({
      ...ownedBy(this.#own.code, before ?? { ...this.#own, rows: "mixed" }),
      contestedUntilMs: nowMs + contestMs,
    }));
  }

  /** Applies `change`, and then gives a sign of life if this code is the owner. */
  async #hold(change: Change): Promise<void> {
    await this.#change((before, nowMs) => {
      if (this.#isClosing) return before;
      const after = change(before, nowMs);
      return after?.code === this.#own.code
        ? { ...after, holder: { id: this.#holder, untilMs: nowMs + holdMs } }
        : after;
    });
    if (!this.#isClosing) this.#runtime.services.add(this);
  }

  /** Called as the engine closes, so that a rollback need not wait for the last sign of life to lapse. */
  async stop(): Promise<void> {
    this.#isClosing = true;
    const leave: Change = (before) =>
      before?.holder?.id === this.#holder ? { ...before, holder: undefined } : before;
    await withShutdownTimeout((signal) => unlessAborted(this.#change(leave), signal)).catch(
      () => {},
    );
    this.#runtime.services.delete(this);
  }

  #check(): Promise<void> {
    const definition = this.#definition;
    const mark = (from: Provenance["rows"], rows: Provenance["rows"]): Promise<void> =>
      this.#change((before) =>
        before?.code === this.#own.code && before.rows === from ? { ...before, rows } : before,
      );
    return this.#long(async (signal) => {
      const began = performance.now();
      const state = await stateOf(this.#runtime.connection);
      const [known, entry] = [
        provenanceOf(state, definition),
        liveEntry(state.catalog, definition),
      ];
      if (!known || !entry || this.#isRight(known)) return;
      await mark("mixed", "checking");
      const difference = isSameShape(known, this.#own)
        ? await this.#findDifference(signal)
        : "its events or indexes changed";
      const isUnreplaced = (now: State): Definition[] =>
        liveEntry(now.catalog, definition)?.id === entry.id ? [definition] : [];
      if (difference === undefined) await mark("checking", "current");
      else if (await refoldWhile(this.#runtime, isUnreplaced, signal)) {
        this.#usedTableId = undefined;
        this.#tellReplaced();
        this.#report(
          this.#error(`was rebuilt, since its code changed under the same version: ${difference}`),
        );
      }
      const factor = difference === undefined ? 2 * this.#nextCheck.factor : restFactor;
      this.#nextCheck = { atMs: performance.now() + factor * (performance.now() - began), factor };
      this.#failure = undefined;
    });
  }

  /** Describes the first difference between the table and this code's fold. Throws if this code cannot fold the log. */
  #findDifference(signal: AbortSignal): Promise<string | undefined> {
    const [runtime, definition] = [this.#runtime, this.#definition];
    return compareWithLog(runtime.connection, (scratch) => {
      const fold = new ScratchFold(scratch, { onPage: () => signal.throwIfAborted() });
      return {
        advance: (log, { catalog, head }) =>
          fold.advance(log, [
            [definition, Math.min(head, liveEntry(catalog, definition)?.checkpoint ?? 0)],
          ]),
        async finish(snapshot) {
          const entry = liveEntry(snapshot.state.catalog, definition);
          // A table that a forgetting has left stale is about to be rebuilt anyway.
          if (!entry || forgottenIn(snapshot.state).stale.includes(entry.id)) return undefined;
          const found = await first(
            differencesOf(runtime, snapshot, definition, entry, await fold.rowsOf(definition)),
          );
          // The values are left out, since the report goes to the application's log.
          return (
            found &&
            `${found.field ? `field ${quote(found.field)}` : "a row"} differed${found.key === undefined ? "" : ` at key ${quote(found.key)}`}`
          );
        },
      };
    });
  }

  #noteTable(id: number): void {
    if (id !== (this.#tableId ?? id)) this.#tellReplaced();
    this.#tableId = id;
  }

  #tellReplaced(): void {
    for (const listener of this.#runtime.codeChanges.onReplaced) listener();
  }

  #change(change: Change): Promise<void> {
    return writeOutsideLog(this.#runtime, (transaction) =>
      changeProvenance(transaction, this.#definition, (before) =>
        change(before, transaction.state.nowMs),
      ),
    );
  }

  #long<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return runLong(this.#runtime, undefined, work);
  }

  readonly #fail = (error: unknown): void => {
    const isRepeat =
      this.#failure !== undefined && messageOf(this.#failure.error) === messageOf(error);
    this.#failure = { error };
    if (!isRepeat && !hasCode(error, "closed") && !isStoreFailure(error))
      this.#report(
        this.#error(
          `may hold the rows of other code, and could not be checked: ${messageOf(error)}`,
        ),
      );
  };

  #error(problem: string): FoldworkError {
    const { name, version } = this.#definition;
    return new FoldworkError(
      "conflict",
      `projection ${quote(name)} version ${version} ${problem}`,
      { projection: name },
    );
  }

  #report(error: FoldworkError): void {
    this.#runtime.report(error, { kind: "projection", name: this.#definition.name });
  }
}

type Change = (before: Provenance | undefined, nowMs: number) => Provenance | undefined;

function isContested(known: Provenance | undefined, { nowMs }: State): boolean {
  return (known?.contestedUntilMs ?? 0) > nowMs;
}
