import type { Database } from "better-sqlite3";
import { Session } from "./session.ts";

/**
 * One slot of a connection pool. The connection is opened on first use, and reopened after recovery
 * from lost locks has closed it.
 */
export class PoolSlot {
  readonly #connect: () => Database;
  #session: Session | undefined;

  constructor(connect: () => Database, client?: Database) {
    this.#connect = connect;
    this.#session = client && new Session(client);
  }

  get client(): Database | undefined {
    return this.#session?.client;
  }

  session(): Session {
    if (!this.#session?.client.open) this.#session = new Session(this.#connect());
    return this.#session;
  }
}
