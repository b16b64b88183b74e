// Opens, pools and closes connections to the server. Nothing here waits on the server for ever.
import type { Socket } from "node:net";
import { FoldworkError, messageOf, propertyOf, quote } from "@foldwork/events";
import type { Client, ClientConfig, Pool, PoolClient } from "pg";
import { withReplyTimeout } from "./reply-timeout.ts";

export const maxReaders = 8;

/**
 * Type parsers that return every value as text, whatever parsers the rest of the program has set.
 */
export const asText = { getTypeParser: () => (text: string) => text };

interface Driver {
  readonly Client: typeof Client;
  readonly Pool: typeof Pool;
}

/** A connection outside the pool. */
export interface DedicatedConnection {
  readonly client: Client;
  /** Runs a quick statement once connected, and returns its first value. */
  queryValue(text: string): Promise<string | undefined>;
  disconnect(): void;
}

export class Clients {
  /** The host, port and database. */
  readonly address: string;
  readonly #pool: Pool;
  readonly #ownsPool: boolean;
  readonly #Client: typeof Client;
  readonly #timeoutMs: number;
  readonly #dedicated = new Set<DedicatedConnection>();
  #lent = 0;

  private constructor(driver: Driver, server: string | Pool, timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
    this.#Client = withDeadlines(driver.Client, timeoutMs);
    this.#ownsPool = typeof server === "string";
    this.#pool =
      typeof server !== "string"
        ? server
        : new driver.Pool({
            Client: this.#Client,
            connectionString: server,
            fallback_application_name: "foldwork",
            max: maxReaders + 1,
            keepAlive: true,
            keepAliveInitialDelayMillis: 10_000,
            allowExitOnIdle: true,
            pipeline: true,
          }).on("error", () => {}); // The pool has dropped that idle connection already.
    const { host, port, database = "" } = new driver.Client(this.#pool.options);
    this.address = `${host}:${port}/${database}`;
  }

  static async to(server: string | Pool, timeoutMs: number): Promise<Clients> {
    const { default: driver } = await import("pg").catch((cause: unknown) => {
      const message = /MODULE_NOT_FOUND/.test(String(propertyOf(cause, "code")))
        ? "a PostgreSQL store needs the pg package; add it with: npm install pg"
        : `the pg package could not be loaded: ${messageOf(cause)}; keep it out of any bundle`;
      throw new FoldworkError("storage", message, {}, { cause });
    });
    try {
      return new Clients(driver, server, timeoutMs);
    } catch (error) {
      const { syscall, path = "" } = error as NodeJS.ErrnoException;
      if (syscall === "open")
        throw new FoldworkError(
          "invalid_input",
          `the file ${quote(path)}, which the URL names in sslrootcert, sslcert or sslkey, cannot be read`,
        );
      // The driver's own error may quote the URL, password and all.
      const cause = error instanceof Error && "code" in error ? ` (${error.code})` : "";
      throw new FoldworkError("invalid_input", `the PostgreSQL URL cannot be read${cause}`);
    }
  }

  async borrow(): Promise<PoolClient> {
    const pool = this.#pool;
    if (pool.ending)
      throw new FoldworkError("storage", "the pg Pool was ended; close the engine before its pool");
    const connecting = pool.connect();
    // In a small pool, keep waiting while this store's own transactions hold the connections.
    const isWorking = (): boolean => this.#lent > 0 && pool.waitingCount > 0;
    try {
      const client = await withReplyTimeout(connecting, this.#timeoutMs, { isWorking });
      this.#lent++;
      return client;
    } catch (error) {
      connecting.then((late) => late.release()).catch(() => {});
      throw error;
    }
  }

  release(client: PoolClient, reusable: boolean): void {
    this.#lent--;
    if (reusable) client.release();
    else discard(client);
  }

  /**
   * Closes the pool's idle connections, so that later calls do not each wait for a timeout to learn
   * that those are dead too.
   */
  discardIdle(): void {
    for (let left = this.#pool.idleCount; left > 0; left--)
      this.#pool.connect().then(discard, () => {});
  }

  openDedicated(): DedicatedConnection {
    const client = new this.#Client(this.#pool.options).on("error", () => {});
    let connected: Promise<unknown> | undefined;
    const dedicated: DedicatedConnection = {
      client,
      queryValue: async (text) => {
        connected ??= client.connect();
        await connected;
        const answer = client.query<[string]>({ text, types: asText, rowMode: "array" });
        return (await withReplyTimeout(answer, this.#timeoutMs)).rows[0]?.[0];
      },
      disconnect: () => {
        this.#dedicated.delete(dedicated);
        client.end().catch(() => {});
        socketOf(client)?.destroy();
      },
    };
    this.#dedicated.add(dedicated);
    return dedicated;
  }

  /** Closes the connections that the store opened. A pool that the user supplied stays open. */
  async close(): Promise<void> {
    for (const dedicated of this.#dedicated) dedicated.disconnect();
    if (this.#ownsPool) await this.#pool.end();
  }
}

/** Returns a client's socket. The clients of `pg.native` have none. */
export function socketOf(client: Partial<Pick<Client, "connection">>): Socket | undefined {
  return client.connection?.stream as Socket | undefined;
}

function discard(client: PoolClient): void {
  client.release(true);
  socketOf(client)?.destroy();
}

/**
 * Returns a client class that times out an unanswered handshake, and that does not wait for the
 * server when it disconnects.
 */
function withDeadlines(Base: typeof Client, timeoutMs: number): typeof Client {
  return class extends Base {
    constructor(config?: string | ClientConfig) {
      super(config);
      const settled = new Promise((resolve) => this.once("connect", resolve).once("end", resolve));
      withReplyTimeout(settled, timeoutMs).then(
        () => socketOf(this)?.once("finish", () => socketOf(this)?.destroy()),
        (timeout: Error) => socketOf(this)?.destroy(timeout),
      );
    }
  };
}
