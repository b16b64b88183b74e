import { FoldworkError } from "@foldwork/events";
import type { PoolClient } from "pg";
import { asText, socketOf } from "./clients.ts";
import { atCommit, isStale, translate } from "./errors.ts";
import { ourSettings, theirSettings } from "./settings.ts";
import { unlessSilent } from "./silence.ts";
import type { BoundStatement, Query } from "./statement.ts";

export interface SchemaLocation {
  readonly schema: string;
  /** Names the server and the schema in messages. */
  readonly place: string;
  readonly prepare: boolean;
}

/** How long the server may be silent, unless it is found to be running this transaction's statement. */
interface Deadline {
  readonly ms: number;
  isAtWork(): Promise<boolean>;
  /** Stops the statement that it is running. */
  cancel(): Promise<unknown>;
}

const commit: BoundStatement = { text: "commit" };

/** So much may be unanswered, which bounds the memory of a long transaction. */
const mostWaitingBytes = 4 * 1024 * 1024;
/** A call this large goes out at once, so the server works on it while the next is made. */
const earlyBytes = 16 * 1024;
/** Rows go in calls of this size. */
const callBytes = 128 * 1024;
/** What a call or a row counts for, beside its text. */
const overheadBytes = 256;

/**
 * One transaction on one connection. Writes wait until a read or the commit takes them along, so
 * that they cost no round trip of their own while the log is locked.
 */
export class PipelinedTransaction {
  readonly client: PoolClient;
  readonly target: SchemaLocation;
  readonly #deadline: Deadline;
  #waiting: BoundStatement[] = [];
  #waitingBytes = 0;
  /** The next call fails if these do. A COMMIT after them would roll back, and report no error. */
  #sentEarly: Promise<unknown> | undefined;
  #last: Promise<unknown> = Promise.resolve();
  /** Set while a statement of the application's has the connection. It never rejects. */
  #lent: Promise<unknown> | undefined;
  #cancelling: Promise<unknown> | undefined;
  #failure: FoldworkError | undefined;
  #ended = false;
  #answered = false;
  #commitSent = false;
  #wasLent = false;

  constructor(client: PoolClient, target: SchemaLocation, begin: string, deadline: Deadline) {
    this.client = client;
    this.target = target;
    this.#deadline = deadline;
    this.#waiting.push({ text: begin });
    client.on("error", this.#fail);
  }

  get failure(): FoldworkError | undefined {
    return this.#failure;
  }

  /** Whether no read has returned, and nothing can have committed. */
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

  /** Sends what waits and then this, and returns the driver's arrays. Hot paths map those themselves. */
  async readRaw(call: BoundStatement): Promise<unknown[][]> {
    while (this.#lent) await this.#lent;
    this.#waitingBytes = 0;
    const results = await this.#answerTo(this.#sendWaiting(call));
    this.#answered = true;
    return results.at(-1) ?? [];
  }

  /** Runs a statement of the application's, under its own settings and a savepoint. */
  async lend<T>(use: (client: PoolClient) => Promise<T>): Promise<T> {
    while (this.#lent) await this.#lent;
    const outcome = this.#lend(use).finally(() => {
      this.#lent = undefined;
    });
    this.#lent = outcome.catch(() => {});
    return outcome;
  }

  /** A statement that nobody waits for any more would hold the log's lock for as long as it runs. */
  interrupt(): void {
    if (this.#lent) this.#cancelling ??= this.#deadline.cancel();
  }

  queue(call: BoundStatement): void {
    this.#waiting.push(call);
  }

  async write(call: BoundStatement, bytes = overheadBytes): Promise<void> {
    this.#requireOpen();
    this.#waitingBytes += bytes;
    if (this.#waitingBytes >= mostWaitingBytes) await this.readRaw(call);
    else if (bytes < earlyBytes || this.#lent || !this.client.pipeline) this.#waiting.push(call);
    else {
      this.#sentEarly = this.#sendWaiting(call);
      this.#sentEarly.catch(() => {});
    }
  }

  /** Writes any number of rows, in calls of a bounded size. */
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

  /** `after` runs once the lock is free. Its failure is not the transaction's. */
  async commit(after?: BoundStatement): Promise<void> {
    while (this.#lent) await this.#lent;
    this.#requireOpen();
    // The application's deferred triggers run at the commit.
    if (this.#wasLent) this.#waiting.push({ text: theirSettings });
    const committed = this.readRaw(commit);
    const followed = after && this.#send(after).catch(() => {});
    this.#ended = true;
    await committed.catch((error: FoldworkError) => {
      throw this.#commitSent ? atCommit(error) : error;
    });
    if (followed) await this.#answerTo(followed).catch(() => {});
  }

  /** Ends a snapshot in the round trip of the reads that `read` begins at once. It may begin no other. */
  async only<T>(read: () => Promise<T>): Promise<T> {
    const reading = read();
    this.#ended = true;
    const [result] = await Promise.all([reading, this.#answerTo(this.#send({ text: "rollback" }))]);
    return result;
  }

  /** Rolls back unless it has committed. Returns whether the connection can be used again. */
  async end(): Promise<boolean> {
    const open = !this.#ended || this.#failure !== undefined;
    this.#ended = true;
    this.interrupt();
    await this.#lent;
    const sound = !open || (await this.#rollBack());
    // A broken connection may report its end once more, so it keeps the listener.
    if (sound) this.client.off("error", this.#fail);
    return sound;
  }

  async #rollBack(): Promise<boolean> {
    const failure = this.#failure;
    // Closing such a connection rolls back as well, and waits for nothing.
    if (failure && (failure.details.unreachable || isStale(failure))) return false;
    const rollBack = (): Promise<unknown> => this.client.query("rollback");
    return this.#answerTo(this.#last.then(rollBack, rollBack)).then(
      () => true,
      () => false,
    );
  }

  async #lend<T>(use: (client: PoolClient) => Promise<T>): Promise<T> {
    const { client } = this;
    this.#wasLent = true;
    const entered = this.#sendWaiting({ text: `savepoint foldwork_lent; ${theirSettings}` });
    const running = client.pipeline ? use(client) : entered.then(() => use(client));
    const [, [outcome]] = await this.#answerTo(
      Promise.all([entered, Promise.allSettled([running])]),
    );
    // A cancel that is still on its way would hit the next statement.
    await this.#cancelling;
    this.#cancelling = undefined;
    if (outcome.status === "fulfilled") {
      this.#waiting.unshift({ text: `${ourSettings(this.target.schema)}; release foldwork_lent` });
      return outcome.value;
    }
    // If this fails too, it was the store that failed.
    await this.#answerTo(this.#send({ text: "rollback to foldwork_lent; release foldwork_lent" }));
    throw outcome.reason;
  }

  #sendWaiting(last: BoundStatement): Promise<unknown[][][]> {
    this.#requireOpen();
    const calls = [...this.#waiting, last];
    this.#waiting = [];
    const socket = socketOf(this.client);
    socket?.cork();
    const sent = calls.map((one) => this.#send(one));
    socket?.uncork();
    const early = this.#sentEarly;
    this.#sentEarly = undefined;
    return Promise.all([early, Promise.all(sent)]).then(([, results]) => results);
  }

  /** Without a pipeline, as in a user's own pool, each call waits for the one before. */
  #send(call: BoundStatement): Promise<unknown[][]> {
    const { name, text, values } = call;
    const query = async (): Promise<unknown[][]> => {
      if (this.#failure) throw this.#failure;
      this.#commitSent ||= call === commit;
      try {
        const config = { name: this.target.prepare ? name : undefined, text, values };
        return (await this.client.query({ ...config, types: asText, rowMode: "array" })).rows;
      } catch (error) {
        throw this.#fail(error);
      }
    };
    const sent = this.client.pipeline ? query() : this.#last.then(query, query);
    this.#last = sent;
    return sent;
  }

  #answerTo<T>(sent: Promise<T>): Promise<T> {
    const { ms, isAtWork } = this.#deadline;
    const received = (): number | undefined => socketOf(this.client)?.bytesRead;
    return unlessSilent(sent, ms, { received, isAtWork }).catch((error: unknown) => {
      throw this.#fail(error);
    });
  }

  #requireOpen(): void {
    if (this.#failure) throw this.#failure;
    if (this.#ended) throw new FoldworkError("closed", "the transaction has ended");
  }

  /** The first failure is the cause of all that follow it. */
  readonly #fail = (error: unknown): FoldworkError => {
    this.#failure ??= translate(error, this.target.place);
    return this.#failure;
  };
}
