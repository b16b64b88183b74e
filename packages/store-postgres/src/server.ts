// Runs transactions on the server: the SQL that begins each kind, and the cleanup and retry after a
// failure.
import { randomInt } from "node:crypto";
import type { DrizzleOptions } from "@foldwork/engine/port";
import { quote } from "@foldwork/events";
import type { Pool } from "pg";
import { Clients, type DedicatedConnection } from "./clients.ts";
import { isStale, translate } from "./errors.ts";
import { PipelinedTransaction, type SchemaLocation } from "./pipelined-transaction.ts";
import { ReplyTimeoutError } from "./reply-timeout.ts";
import { inSchema, ourSettings } from "./settings.ts";

export interface Settings {
  readonly server: string | Pool;
  readonly schema: string;
  readonly create: boolean;
  readonly prepare: boolean;
  readonly listen: boolean;
  readonly replyTimeoutMs: number;
  readonly lockTimeoutMs: number;
  readonly idleTimeoutMs: number;
  readonly drizzle: DrizzleOptions;
}

/**
 * The kind of a transaction. "read" takes a snapshot, "write" and "long write" lock the log, and
 * "plain" does neither.
 */
type Kind = "read" | "write" | "long write" | "plain";

const durably =
  "case current_setting('synchronous_commit') when 'off' then set_config('synchronous_commit', 'on', true) end";
/**
 * Sets a timeout for sending. A server that is blocked on sending to a frozen client does not count
 * as idle, so the idle timeout would not fire. Only Linux supports this timeout.
 */
const sendWithin = (ms: number): string =>
  `case when version() like '%linux%' then set_config('tcp_user_timeout', '${ms}', true) end`;

/**
 * Each transaction holds an advisory lock of this class, with a random number as its tag. Another
 * connection can find the transaction by that tag, even behind a pooler, which hides the server's
 * process ids.
 */
export const tagClass = 1181707365;

const holderOf = (tag: number): string =>
  `pg_locks join pg_stat_activity using (pid) where datname = current_database() and locktype = 'advisory' and classid = ${tagClass} and objid = ${tag}`;

/**
 * SQL that returns true if the tagged transaction is running a statement, which distinguishes a
 * slow statement from a dead connection.
 */
const isRunning = (tag: number): string =>
  `select true from ${holderOf(tag)} and state = 'active' and wait_event_type is distinct from 'Client'`;

/**
 * SQL that ends the tagged transaction's session. The server may not notice that a silent
 * connection has closed, and would keep the log locked for it.
 */
const terminate = (tag: number): string => `select pg_terminate_backend(pid) from ${holderOf(tag)}`;

const cancel = (tag: number): string => `select pg_cancel_backend(pid) from ${holderOf(tag)}`;

type Begin = (tag: number) => string;

export class Server {
  readonly target: SchemaLocation;
  readonly settings: Settings;
  readonly #clients: Clients;
  readonly #begin: Record<Kind, Begin>;

  private constructor(settings: Settings, clients: Clients) {
    const { schema, prepare, lockTimeoutMs, idleTimeoutMs } = settings;
    this.target = { schema, prepare, place: `schema ${quote(schema)} of ${clients.address}` };
    this.settings = settings;
    this.#clients = clients;
    const begin =
      (mode: string, usual: string, locals: string[], calls: string[] = [], last?: string): Begin =>
      (tag) =>
        [
          `begin isolation level ${mode}`,
          usual,
          ...locals.map((local) => `set local ${local}`),
          `select ${[`pg_try_advisory_xact_lock_shared(${tagClass}, ${tag})`, ...calls]}`,
          ...(last ? [last] : []),
        ].join("; ");
    const write = (idleMs: number): Begin =>
      begin(
        "read committed",
        ourSettings(schema),
        [
          `lock_timeout = ${Math.max(1, lockTimeoutMs)}`,
          `idle_in_transaction_session_timeout = ${idleMs}`,
        ],
        [durably, sendWithin(idleMs)],
        "select from foldwork_store for update",
      );
    this.#begin = {
      read: begin("repeatable read read only", ourSettings(schema), []),
      write: write(idleTimeoutMs),
      "long write": write(Math.min(idleTimeoutMs * 20, 2 ** 31 - 1)),
      plain: begin("read committed", inSchema(schema), [
        `idle_in_transaction_session_timeout = ${idleTimeoutMs}`,
      ]),
    };
  }

  static async at(settings: Settings): Promise<Server> {
    return new Server(settings, await Clients.to(settings.server, settings.replyTimeoutMs));
  }

  /**
   * Runs `use` in a transaction, and rolls back whatever `use` has not committed. If the first read
   * finds the connection stale, `use` runs once more on a new connection, so it must have no side
   * effects before that read.
   */
  async transact<T>(
    kind: Kind,
    use: (pipeline: PipelinedTransaction) => Promise<T>,
    mayRunAgain: () => boolean = () => true,
  ): Promise<T> {
    for (let first = true; ; first = false) {
      const tag = randomInt(2 ** 31);
      const pipeline = await this.#begun(kind, tag);
      try {
        return await use(pipeline);
      } catch (error) {
        const wasStale = pipeline.untouched && pipeline.failure && isStale(pipeline.failure);
        if (!first || !wasStale || !mayRunAgain()) throw error;
      } finally {
        await this.#end(pipeline, tag);
      }
    }
  }

  /** Runs `use` in a "plain" transaction, and commits it. */
  commitPlain<T>(use: (pipeline: PipelinedTransaction) => Promise<T>): Promise<T> {
    return this.transact("plain", async (pipeline) => {
      const result = await use(pipeline);
      await pipeline.commit();
      return result;
    });
  }

  openDedicated(): DedicatedConnection {
    return this.#clients.openDedicated();
  }

  close(): Promise<void> {
    return this.#clients.close();
  }

  async #begun(kind: Kind, tag: number): Promise<PipelinedTransaction> {
    const client = await this.#clients.borrow().catch((error: unknown) => {
      throw translate(error, this.target.place);
    });
    const { replyTimeoutMs, lockTimeoutMs } = this.settings;
    const locks = kind === "write" || kind === "long write";
    return new PipelinedTransaction(client, this.target, this.#begin[kind](tag), {
      tag,
      ms: replyTimeoutMs + (locks ? lockTimeoutMs : 0),
      isWorking: () => this.#queryOnNewConnection(isRunning(tag)),
      cancel: () => this.#queryOnNewConnection(cancel(tag)),
    });
  }

  async #end(pipeline: PipelinedTransaction, tag: number): Promise<void> {
    const reusable = await pipeline.end();
    if (pipeline.failure && isStale(pipeline.failure)) this.#clients.discardIdle();
    this.#clients.release(pipeline.client, reusable);
    if (pipeline.failure?.cause instanceof ReplyTimeoutError)
      void this.#queryOnNewConnection(terminate(tag));
  }

  /**
   * Runs a query on a new connection, and returns whether the result is true. A failure counts as
   * false.
   */
  async #queryOnNewConnection(text: string): Promise<boolean> {
    const { queryValue, disconnect } = this.openDedicated();
    const answer = await queryValue(text).catch(() => "f");
    disconnect();
    return answer === "t";
  }
}
