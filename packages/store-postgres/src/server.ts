// The way to the server: the pool, and what each kind of transaction begins with.
import { FoldworkError, quote } from "@foldwork/events";
import type { Client, Pool } from "pg";
import { translate } from "./errors.ts";
import { Wire } from "./wire.ts";

export interface Settings {
  readonly server: string | Pool;
  readonly schema: string;
  readonly create: boolean;
  readonly prepare: boolean;
  readonly lockTimeoutMs: number;
  readonly idleTimeoutMs: number;
}

/** "write" locks the log. "plain" neither locks it nor fixes a snapshot. */
export type Kind = "read" | "write" | "long write" | "plain";

export const mostReaders = 8;

/**
 * Every query is a lookup or a range of one index. Statistics of tables that fill and drain within
 * seconds would only talk the planner out of that.
 */
const indexesOnly = [
  "enable_seqscan = off",
  "enable_bitmapscan = off",
  "enable_sort = off",
  "jit = off",
  "plan_cache_mode = force_generic_plan",
];

const durably =
  "select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'";

/** A server that is stuck sending to a frozen client is not idle. Only Linux can time that out. */
const sendWithin = (ms: number): string =>
  `select set_config('tcp_user_timeout', '${ms}', true) where version() like '%linux%'`;

export class Server {
  /** Names it in messages. */
  readonly place: string;
  readonly newClient: () => Client;
  readonly #pool: Pool;
  readonly #settings: Settings;
  readonly #begin: Record<Kind, string>;

  private constructor(settings: Settings, pool: Pool, newClient: () => Client) {
    const { schema, lockTimeoutMs, idleTimeoutMs } = settings;
    const { host, port, database = "" } = newClient();
    this.place = `schema ${quote(schema)} of ${host}:${port}/${database}`;
    this.newClient = newClient;
    this.#pool = pool;
    this.#settings = settings;
    // All of it is local to the transaction, so it passes a pooler and leaves a user's pool as it was.
    const begin = (mode: string, locals: string[], ...rest: string[]): string =>
      [
        `begin isolation level ${mode}`,
        ...[`search_path = "${schema}"`, ...locals].map((local) => `set local ${local}`),
        ...rest,
      ].join("; ");
    const write = (idleMs: number): string =>
      begin(
        "read committed",
        [
          ...indexesOnly,
          `lock_timeout = ${Math.max(1, lockTimeoutMs)}`,
          `idle_in_transaction_session_timeout = ${idleMs}`,
        ],
        durably,
        sendWithin(idleMs),
        "select from foldwork_store for update",
      );
    this.#begin = {
      read: begin("repeatable read read only", indexesOnly),
      write: write(idleTimeoutMs),
      "long write": write(Math.min(idleTimeoutMs * 20, 2 ** 31 - 1)),
      plain: begin("read committed", [`idle_in_transaction_session_timeout = ${idleTimeoutMs}`]),
    };
  }

  static async at(settings: Settings): Promise<Server> {
    const { default: pg } = await import("pg").catch((cause: unknown) => {
      const message = "a PostgreSQL store needs the pg package; add it with: npm install pg";
      throw new FoldworkError("storage", message, {}, { cause });
    });
    const { server } = settings;
    const pool =
      typeof server !== "string"
        ? server
        : new pg.Pool({
            connectionString: server,
            fallback_application_name: "foldwork",
            max: mostReaders + 1,
            connectionTimeoutMillis: 10_000,
            keepAlive: true,
            keepAliveInitialDelayMillis: 10_000,
            allowExitOnIdle: true,
            pipeline: true,
          }).on("error", () => {}); // The pool has dropped that idle connection already.
    try {
      return new Server(settings, pool, () => new pg.Client(pool.options));
    } catch (error) {
      // The driver's own error may quote the URL, password and all.
      const cause = error instanceof Error && "code" in error ? ` (${error.code})` : "";
      throw new FoldworkError("invalid_input", `the PostgreSQL URL cannot be read${cause}`);
    }
  }

  /** Whatever `use` has not committed is rolled back. */
  async transact<T>(kind: Kind, use: (wire: Wire) => Promise<T>): Promise<T> {
    const client = await this.#pool.connect().catch((error: unknown) => {
      throw translate(error, this.place);
    });
    const wire = new Wire(client, this.place, this.#settings.prepare, this.#begin[kind]);
    try {
      return await use(wire);
    } finally {
      await wire.release();
    }
  }

  /** A user's own pool stays open. */
  async close(): Promise<void> {
    if (typeof this.#settings.server === "string") await this.#pool.end();
  }
}
