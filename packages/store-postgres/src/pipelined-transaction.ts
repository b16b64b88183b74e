// This file runs one PostgreSQL transaction on one connection, in as few round trips as possible.
// BEGIN and small writes are queued, and are sent with the next read or the commit. On a client
// that supports pipelining, large writes are sent at once, without waiting for their replies. The
// store's statements reach the server in the order in which they were issued, and the size of
// unacknowledged writes is bounded. The first failure is kept, and every later call throws it, so a
// deferred write that fails also fails the commit. A failure after COMMIT was sent is reported as
// an unknown outcome, unless the server clearly refused the commit. An application statement has
// the connection to itself, and runs in a savepoint under the application's own settings, so the
// transaction survives its failure. Every wait for the server has a deadline. `end` must always be
// called, and rolls back whatever has not been committed.

import { isWrongAssumption } from "@foldwork/engine/port";
import { FoldworkError } from "@foldwork/events";
import type { PoolClient } from "pg";
import { asText, socketOf } from "./clients.ts";
import { atCommit, isStale, translate } from "./errors.ts";
import { withReplyTimeout } from "./reply-timeout.ts";
import { ourSettings, theirSettings } from "./settings.ts";
import type { BoundStatement, Query } from "./statement.ts";

export interface SchemaLocation {
  readonly schema: string;
  /** Names the server and the schema in messages. */
  readonly place: string;
  readonly prepare: boolean;
}

/**
 * How long the server may be silent. The wait is extended while the server is found to be running
 * this transaction's statement.
 */
interface Deadline {
  /** The number by which another connection finds this transaction. */
  readonly tag: number;
  readonly ms: number;
  isWorking(): Promise<boolean>;
  /** Cancels the statement that the server is running for this transaction. */
  cancel(): Promise<unknown>;
}

/** A statement whose values are not final until it is sent. */
export interface LazyStatement {
  bind(): BoundStatement;
}

type Queued = BoundStatement | LazyStatement;

const commit: BoundStatement = { text: "commit" };

/** The maximum size of unacknowledged writes, which bounds the memory of a long transaction. */
const maxUnacknowledgedBytes = 4 * 1024 * 1024;
/** A write of this size is sent at once, so that the server runs it while the next one is built. */
const earlyBytes = 16 * 1024;
/** The size at which `writeAll` starts a new statement. */
export const callBytes = 128 * 1024;
/** The size that is assumed for each statement or row, in addition to its text. */
export const overheadBytes = 256;

/**
 * One transaction on one connection. Small writes are queued and sent with the next read or the
 * commit, so that they cost no round trip of their own while the log is locked.
 */
export class PipelinedTransaction {
  readonly client: PoolClient;
  readonly target: SchemaLocation;
  readonly #deadline: Deadline;
  #waiting: Queued[] = [];
  #waitingBytes = 0;
  /**
   * The replies to writes that were sent without waiting. The next read or commit awaits them too,
   * because a COMMIT after a failed write rolls back and reports no error.
   */
  #sentEarly: Promise<unknown> | undefined;
  #last: Promise<unknown> = Promise.resolve();
  /** Set while an application statement has the connection. This promise never rejects. */
  #lent: Promise<unknown> | undefined;
  /** Set while the server has yet to answer an application statement. */
  #cancelLent: (() => void) | undefined;
  #interruptions = 0;
  #failure: FoldworkError | undefined;
  #ended = false;
  #begun = false;
  #answered = false;
  /** The statement that commits. */
  #committing: BoundStatement | undefined;
  #commitSent = false;
  #wasLent = false;

  constructor(client: PoolClient, target: SchemaLocation, begin: string, deadline: Deadline) {
    this.client = client;
    this.target = target;
    this.#deadline = deadline;
    this.#waiting.push({ text: begin });
    client.on("error", this.#fail);
  }

  get tag(): number {
    return this.#deadline.tag;
  }

  get failure(): FoldworkError | undefined {
    return this.#failure;
  }

  /** True if no read has returned and nothing can have committed, so that a retry is safe. */
  get untouched(): boolean {
    return !this.#answered && !this.#commitSent;
  }

  async read<Row>(query: Query<Row>): Promise<Row[]> {
    return (await this.readRaw(query)).map((raw) => {
      const row = {} as Row;
      for (const field in query.read) row[field] = query.read[field](raw);
      return row;
    });
  }

  /**
   * Sends the queued statements and then `call`, and returns the rows of `call` as the driver's
   * arrays. Hot paths map those arrays themselves.
   */
  async readRaw(call?: Queued): Promise<unknown[][]> {
    while (this.#lent) await this.#lent;
    this.#waitingBytes = 0;
    const results = await this.#awaitReply(this.#sendWaiting(call));
    this.#answered = true;
    return results.at(-1) ?? [];
  }

  /** Runs an application statement in a savepoint, under the application's own settings. */
  async lend<T>(use: (client: PoolClient) => Promise<T>): Promise<T> {
    const interruptions = this.#interruptions;
    while (this.#lent) await this.#lent;
    // The rollback is queued by now, so it would run before this statement and not undo it.
    if (interruptions !== this.#interruptions)
      throw new FoldworkError("aborted", "the statement's command was rolled back before it ran");
    const outcome = this.#lend(use).finally(() => {
      this.#lent = undefined;
    });
    this.#lent = outcome.catch(() => {});
    return outcome;
  }

  /**
   * Refuses the application statements that wait for their turn, and cancels the running one, which
   * would otherwise hold the log's lock until it finished.
   */
  interrupt(): void {
    this.#interruptions++;
    this.#cancelLent?.();
  }

  queue(call: BoundStatement): void {
    this.#waiting.push(call);
  }

  /** Whether the statement is unsent, with nothing queued behind it, so that it may still grow. */
  isLastQueued(call: Queued): boolean {
    return this.#waiting.at(-1) === call;
  }

  /** The statements queued behind this one, or `undefined` if it has been sent. */
  queuedAfter(call: Queued): Queued[] | undefined {
    const place = this.#waiting.indexOf(call);
    return place < 0 ? undefined : this.#waiting.slice(place + 1);
  }

  /** Sends what is queued, and waits for the replies to all that has been sent. */
  async flush(): Promise<void> {
    await this.readRaw();
  }

  /** Queues a write, or sends it if it is large. If it is queued already, it has grown by `bytes`. */
  async write(call: Queued, bytes = overheadBytes): Promise<void> {
    this.#requireOpen();
    if (!this.isLastQueued(call)) this.#waiting.push(call);
    this.#waitingBytes += bytes;
    if (this.#waitingBytes >= maxUnacknowledgedBytes) await this.flush();
    else if (bytes >= earlyBytes && !this.#lent && this.client.pipeline) {
      this.#sentEarly = this.#sendWaiting();
      this.#sentEarly.catch(() => {});
    }
  }

  /** Writes any number of rows, in statements of a bounded size. */
  async writeAll<Row>(
    rows: readonly Row[],
    call: (some: readonly Row[]) => BoundStatement,
    bytesOf?: (row: Row) => number,
  ): Promise<void> {
    let from = 0;
    let bytes = 0;
    for (const [index, row] of rows.entries()) {
      bytes += overheadBytes + (bytesOf?.(row) ?? 0);
      if (bytes < callBytes && index < rows.length - 1) continue;
      await this.write(call(rows.slice(from, index + 1)), bytes);
      [from, bytes] = [index + 1, 0];
    }
  }

  /** Commits. `after` runs once the commit has released the lock, and its failure is ignored. */
  async commit(after?: BoundStatement): Promise<void> {
    while (this.#lent) await this.#lent;
    this.#requireOpen();
    // The application's deferred triggers run at the commit, and need the application's settings.
    if (this.#wasLent) this.#waiting.push({ text: theirSettings });
    await this.#finish(commit, true, after);
  }

  /**
   * Runs one statement as a transaction of its own, in place of all that is queued. Nothing may have
   * been sent. `writes` says whether a lost reply leaves the outcome unknown.
   */
  commitInOne(call: BoundStatement, writes: boolean, after?: BoundStatement): Promise<unknown[][]> {
    this.#waiting = [];
    return this.#finish(call, writes, after);
  }

  async #finish(
    call: BoundStatement,
    writes: boolean,
    after?: BoundStatement,
  ): Promise<unknown[][]> {
    if (writes) this.#committing = call;
    const socket = socketOf(this.client);
    socket?.cork();
    const committed = this.readRaw(call);
    const followed = after && this.#send(after).catch(() => {});
    socket?.uncork();
    this.#ended = true;
    const rows = await committed.catch((error: FoldworkError) => {
      throw this.#commitSent ? atCommit(error) : error;
    });
    if (followed) await this.#awaitReply(followed).catch(() => {});
    return rows;
  }

  /**
   * Runs `read` and ends the snapshot in the same round trip. `read` must start all of its
   * statements synchronously.
   */
  async only<T>(read: () => Promise<T>): Promise<T> {
    const reading = read();
    this.#ended = true;
    const [result] = await Promise.all([
      reading,
      this.#awaitReply(this.#send({ text: "rollback" })),
    ]);
    return result;
  }

  /**
   * Rolls back unless the transaction has committed. Returns whether the connection can be reused.
   */
  async end(): Promise<boolean> {
    const open = (this.#begun && !this.#ended) || this.#failure !== undefined;
    this.#ended = true;
    this.interrupt();
    await this.#lent;
    const reusable = !open || (await this.#rollBack());
    // A broken connection may emit another error, so it keeps the listener.
    if (reusable) this.client.off("error", this.#fail);
    return reusable;
  }

  async #rollBack(): Promise<boolean> {
    const failure = this.#failure;
    // The caller closes an unreachable or stale connection, which also rolls back, without waiting.
    if (failure && (failure.details.unreachable || isStale(failure))) return false;
    const rollBack = (): Promise<unknown> => this.client.query("rollback");
    return this.#awaitReply(this.#last.then(rollBack, rollBack)).then(
      () => true,
      () => false,
    );
  }

  async #lend<T>(use: (client: PoolClient) => Promise<T>): Promise<T> {
    const { client } = this;
    this.#wasLent = true;
    const entered = this.#sendWaiting({ text: `savepoint foldwork_lent; ${theirSettings}` });
    const running = client.pipeline ? use(client) : entered.then(() => use(client));
    // A cancel request hits whatever the server is running. So it waits for the statements before
    // this one, and those after this one wait for it.
    let cancelling: Promise<unknown> | undefined;
    this.#cancelLent = () => {
      cancelling ??= entered.then(this.#deadline.cancel, () => {});
    };
    const [, [outcome]] = await this.#awaitReply(
      Promise.all([entered, Promise.allSettled([running])]),
    );
    this.#cancelLent = undefined;
    await cancelling;
    if (outcome.status === "fulfilled") {
      this.#waiting.unshift({ text: `${ourSettings(this.target.schema)}; release foldwork_lent` });
      return outcome.value;
    }
    // If this rollback fails too, the store itself has failed, and that error is thrown instead.
    await this.#awaitReply(
      this.#send({ text: "rollback to foldwork_lent; release foldwork_lent" }),
    );
    throw outcome.reason;
  }

  #sendWaiting(last?: Queued): Promise<unknown[][][]> {
    this.#requireOpen();
    this.#begun = true;
    const calls = last ? [...this.#waiting, last] : this.#waiting;
    this.#waiting = [];
    const socket = socketOf(this.client);
    socket?.cork();
    const sent = calls.map((one) => this.#send("bind" in one ? one.bind() : one));
    socket?.uncork();
    const early = this.#sentEarly;
    this.#sentEarly = undefined;
    return Promise.all([early, Promise.all(sent)]).then(([, results]) => results);
  }

  /**
   * Sends one statement. On a client without pipelining, as in a user's own pool, each statement
   * waits for the previous one.
   */
  #send(call: BoundStatement): Promise<unknown[][]> {
    const { name, text, values } = call;
    const query = async (): Promise<unknown[][]> => {
      if (this.#failure) throw this.#failure;
      this.#commitSent ||= call === this.#committing;
      try {
        const prepared = this.target.prepare ? name : undefined;
        const config = { name: prepared, text, values, types: asText, rowMode: "array" as const };
        const { rows } = await this.client.query(config);
        call.verify?.(rows);
        // These rows are of another state than the one that the transaction has assumed.
        if (isWrongAssumption(this.#failure)) throw this.#failure;
        return rows;
      } catch (error) {
        throw this.#fail(error);
      }
    };
    const sent = this.client.pipeline ? query() : this.#last.then(query, query);
    this.#last = sent;
    return sent;
  }

  #awaitReply<T>(sent: Promise<T>): Promise<T> {
    const { ms, isWorking } = this.#deadline;
    const received = (): number | undefined => socketOf(this.client)?.bytesRead;
    return withReplyTimeout(sent, ms, { received, isWorking }).catch((error: unknown) => {
      throw this.#fail(error);
    });
  }

  #requireOpen(): void {
    if (this.#failure) throw this.#failure;
    if (this.#ended) throw new FoldworkError("closed", "the transaction has ended");
  }

  /** Records and returns the transaction's first failure, which is the cause of any later ones. */
  readonly #fail = (error: unknown): FoldworkError => {
    this.#failure ??= translate(error, this.target.place);
    return this.#failure;
  };
}
