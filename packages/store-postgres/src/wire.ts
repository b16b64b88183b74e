import { FoldworkError } from "@foldwork/events";
import type { PoolClient } from "pg";
import { atCommit, translate } from "./errors.ts";
import type { Call } from "./statement.ts";

/** Every value as its text, whatever parsers the rest of the program has set. */
const types = { getTypeParser: () => (text: string) => text };

/** So much may wait to be sent, which bounds the memory of a long transaction. */
const mostWaitingBytes = 1024 * 1024;
/** What a call or a row counts for, beside its text. */
const overheadBytes = 256;

/**
 * One transaction on one connection. Writes wait until a read or the commit takes them along, so
 * that they cost no round trip of their own while the log is locked.
 */
export class Wire {
  readonly #client: PoolClient;
  readonly #place: string;
  readonly #prepare: boolean;
  #waiting: Call[] = [];
  #waitingBytes = 0;
  #last: Promise<unknown> = Promise.resolve();
  #failure: FoldworkError | undefined;
  #ended = false;

  constructor(client: PoolClient, place: string, prepare: boolean, begin: string) {
    this.#client = client;
    this.#place = place;
    this.#prepare = prepare;
    this.#waiting.push({ text: begin });
    client.on("error", this.#fail);
  }

  /** Sends what waits and then this, and returns its rows. */
  async read<Row extends unknown[]>(call: Call): Promise<Row[]> {
    this.#requireOpen();
    const calls = [...this.#waiting, call];
    this.#waiting = [];
    this.#waitingBytes = 0;
    const results = await Promise.all(calls.map((one) => this.#send(one)));
    return results.at(-1) as Row[];
  }

  async write(call: Call, bytes = overheadBytes): Promise<void> {
    this.#requireOpen();
    this.#waitingBytes += bytes;
    if (this.#waitingBytes < mostWaitingBytes) this.#waiting.push(call);
    else await this.read(call);
  }

  /** Writes any number of rows, in calls of a bounded size. */
  async writeAll<Row>(
    rows: readonly Row[],
    call: (some: readonly Row[]) => Call,
    bytesOf?: (row: Row) => number,
  ): Promise<void> {
    let from = 0;
    let bytes = 0;
    for (const [index, row] of rows.entries()) {
      bytes += overheadBytes + (bytesOf?.(row) ?? 0);
      if (bytes < mostWaitingBytes && index < rows.length - 1) continue;
      await this.write(call(rows.slice(from, index + 1)), bytes);
      [from, bytes] = [index + 1, 0];
    }
  }

  /** `after` runs once the lock is free. Its failure is not the transaction's. */
  async commit(after?: Call): Promise<void> {
    this.#requireOpen();
    const committed = this.read({ text: "commit" });
    const followed = after && this.#send(after).catch(() => {});
    this.#ended = true;
    await committed.catch((error: FoldworkError) => {
      throw atCommit(error);
    });
    await followed;
  }

  /** Rolls back unless it has committed, and gives the connection back. */
  async release(): Promise<void> {
    const open = !this.#ended || this.#failure !== undefined;
    this.#ended = true;
    await this.#last.catch(() => {});
    const sound =
      !open ||
      (await this.#client.query("rollback").then(
        () => true,
        () => false,
      ));
    // A broken connection may report its end once more, so it keeps the listener.
    if (sound) this.#client.off("error", this.#fail);
    this.#client.release(!sound);
  }

  /** Without a pipeline, as in a user's own pool, each call waits for the one before. */
  #send({ name, text, values }: Call): Promise<unknown[]> {
    const query = async (): Promise<unknown[]> => {
      if (this.#failure) throw this.#failure;
      try {
        const config = { name: this.#prepare ? name : undefined, text, values, types };
        return (await this.#client.query({ ...config, rowMode: "array" })).rows;
      } catch (error) {
        throw this.#fail(error);
      }
    };
    const sent = this.#client.pipeline ? query() : this.#last.then(query, query);
    this.#last = sent;
    return sent;
  }

  #requireOpen(): void {
    if (this.#failure) throw this.#failure;
    if (this.#ended) throw new FoldworkError("closed", "the transaction has ended");
  }

  /** The first failure is the cause of all that follow it. */
  readonly #fail = (error: unknown): FoldworkError => {
    this.#failure ??= translate(error, this.#place);
    return this.#failure;
  };
}
