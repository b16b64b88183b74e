// A write scope is the interface through which one command or callback reads from and writes to a
// batch. It stamps each event with the command's actor and metadata, and records what the command
// touches in the footprints of the running requests. Every change is entered in the undo log before
// it is made, so `attempt` can undo all the changes of work that throws. User code gets a write
// scope with a guard. Once that guard is dead, the write scope can no longer change the batch or
// roll it back, because the abandoned code may still be running while the batch serves other
// commands.

import {
  type Awaitable,
  type LoggedEvent,
  nextTurn,
  type Scope,
  storeScope,
  TokenWithheld,
  throwIfAborted,
} from "@foldwork/events";
import type { Definition, Reach, Source, TableSource } from "@foldwork/projections";
import { Guard, type GuardOptions } from "../async/guard.ts";
import type { Prepared } from "../log/codec.ts";
import { prepare } from "../log/codec.ts";
import { isClaim } from "../log/issued-tokens.ts";
import type { UndoLog } from "../projections/table.ts";
import type { Runtime } from "../runtime.ts";
import type { Batch } from "./batch.ts";
import { noStamp, type Options, type Stamp, stampWith } from "./options.ts";

/** A long transaction yields to the event loop each time it has emitted this many events. */
const eventsPerTurn = 1024;

/** One command's or callback's access to a batch, for reading rows and emitting events. */
export class WriteScope implements Source {
  readonly batch: Batch;
  readonly runtime: Runtime;
  readonly #stamp: Stamp;
  readonly #guard: Guard | undefined;
  readonly #signal: AbortSignal | undefined;

  constructor(
    runtime: Runtime,
    batch: Batch,
    stamp = noStamp,
    guard?: Guard,
    signal?: AbortSignal,
  ) {
    this.runtime = runtime;
    this.batch = batch;
    this.#stamp = stamp;
    this.#guard = guard;
    this.#signal = signal;
  }

  get now(): string {
    return this.batch.now;
  }

  get head(): number {
    return this.batch.head;
  }

  /**
   * Returns the write scope for a command with these options. Options that are left out are
   * inherited.
   */
  with(options: Options): WriteScope {
    const { actor, meta, trace, signal, cause } = options;
    if (actor === undefined && meta === undefined && !trace && !signal && !cause) return this;
    return new WriteScope(
      this.runtime,
      this.batch,
      stampWith(this.#stamp, options),
      this.#guard,
      signal ?? this.#signal,
    );
  }

  /**
   * Returns a write scope whose events have this stamp, and nothing of the command's. `noStamp` is
   * for events that must outlive the erasure of whoever caused them.
   */
  stamped(stamp: Stamp): WriteScope {
    return new WriteScope(this.runtime, this.batch, stamp, this.#guard, this.#signal);
  }

  /** Runs the work atomically: if it throws, all its changes are undone. */
  async attempt<T>(work: () => Awaitable<T>): Promise<T> {
    const begun = this.batch.begin();
    const mark = typeof begun === "number" ? begun : await begun;
    const { depth } = this.batch;
    try {
      return await work();
    } catch (error) {
      if (!this.#guard?.dead) this.batch.rollBackTo(mark);
      throw error;
    } finally {
      if (!this.#guard?.dead) this.batch.leave(depth);
    }
  }

  /**
   * Runs user code with a write scope that becomes unusable when the code ends, times out or is
   * aborted.
   */
  guarded<T>(
    options: Pick<GuardOptions, "what" | "handle" | "timeoutMs">,
    code: (writeScope: WriteScope, guard: Guard) => Awaitable<T>,
  ): Promise<T> {
    const { runtime } = this;
    return Guard.run(
      { ...options, engine: runtime, signal: this.#signal, parent: this.#guard },
      (guard) => code(new WriteScope(runtime, this.batch, this.#stamp, guard, this.#signal), guard),
    );
  }

  async emit(scope: Scope, events: readonly Prepared[]): Promise<void> {
    this.visit(scope, "write");
    for (const event of events) {
      if (this.head % eventsPerTurn === eventsPerTurn - 1) await nextTurn();
      this.check();
      // A lease's token is its claim's `seq`. The holder of a token that the log has lost may still
      // be working, so fill that `seq` with another event rather than give it to a new claim.
      while (this.runtime.issued.isLost(this.head + 1) && isClaim(event.type))
        await this.batch.emit(
          storeScope,
          noStamp,
          await prepare(TokenWithheld.of({})),
          this.#journal,
        );
      for (const { sources } of this.batch.footprints) sources?.addStream(scope, event.stream);
      await this.batch.emit(scope, this.#stamp, event, this.#journal);
    }
  }

  /** Records that the running command has a handle on this scope, or writes to it. */
  visit(scope: Scope, how: "handle" | "write"): void {
    for (const footprint of this.batch.footprints) footprint.add(scope, how);
  }

  /**
   * Runs one of the application's SQL statements. The statement sees this transaction's rows, and
   * commits or rolls back with them.
   */
  async statement<T>(use: (client: never) => Awaitable<T>): Promise<T> {
    await this.batch.flush();
    this.check();
    this.batch.ensureSavepoint(this.#journal);
    for (const { sources } of this.batch.footprints) sources?.addUnknown();
    return this.batch.transaction.withClient(use);
  }

  table(
    projection: Definition,
    reach: Reach = "namespace",
    index?: string,
  ): Awaitable<TableSource> {
    this.check();
    for (const footprint of this.batch.footprints) footprint.read(reach);
    const definition = this.runtime.projectionRegistry.resolve(projection);
    this.runtime.codeChanges.requireUsable(definition, this.batch.transaction.state, index);
    const table =
      this.batch.following(definition) ??
      this.attempt(() => this.batch.join(definition, this.#journal));
    const { footprints } = this.batch;
    if (!footprints.some(({ sources }) => sources)) return table;
    return Promise.resolve(table).then((ready) =>
      footprints.reduce<TableSource>(
        (inner, { sources }) => sources?.tracking(definition, inner) ?? inner,
        ready,
      ),
    );
  }

  stream(
    scope: Scope,
    stream: string | undefined,
    after: number,
    visible?: Partial<Scope>,
  ): AsyncIterable<LoggedEvent> {
    for (const { sources } of this.batch.footprints)
      if (stream === undefined) sources?.addUnknown();
      else sources?.addStream(scope, stream);
    return this.runtime.eventRegistry.stream(
      this.batch,
      { ...scope, stream, after, through: this.head },
      visible,
    );
  }

  /** Throws if the guarded code has ended or timed out, or the signal has aborted. */
  check(): void {
    this.#guard?.check();
    throwIfAborted(this.#signal);
  }

  /**
   * Adds an entry to the undo log. Every change is recorded here before it is made, so this is also
   * where a write scope with a dead guard is stopped.
   */
  readonly #journal: UndoLog = (undo) => {
    if (this.#guard?.dead) this.#guard.check();
    this.batch.note(undo);
  };
}
