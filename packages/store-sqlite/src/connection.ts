import { randomUUID } from "node:crypto";
import { existsSync, linkSync, rmSync } from "node:fs";
import {
  type Connection,
  type EventQuery,
  Pool,
  type Scratch,
  type Snapshot,
  type StoredEvent,
  type Transaction,
} from "@foldwork/engine/port";
import { FoldworkError, quote } from "@foldwork/events";
import Database from "better-sqlite3";
import { findDamage } from "./damage.ts";
import { translate, whenFree } from "./errors.ts";
import { createPrivate, StoreFile } from "./file.ts";
import { watchCommits } from "./hints.ts";
import { migrate } from "./migrate.ts";
import { openScratch } from "./scratch.ts";
import { Session } from "./session.ts";
import type { Call } from "./table.ts";

export interface Settings {
  readonly path: string;
  readonly create: boolean;
  readonly lockTimeoutMs: number;
}

const mostReaders = 8;

export async function connect(settings: Settings): Promise<Connection> {
  const { path, create, lockTimeoutMs } = settings;
  let client: Database.Database | undefined;
  try {
    const file = path === ":memory:" ? undefined : new StoreFile(path, create);
    const opened = new Database(file?.path ?? path, {
      timeout: 0,
      fileMustExist: file !== undefined,
    });
    client = opened;
    const id = await whenFree(lockTimeoutMs, () => migrate(opened, path, create || !file));
    file?.requireWhole(Number(opened.pragma("page_size", { simple: true })));
    return new SqliteConnection(id, settings, file, new Session(opened));
  } catch (error) {
    client?.close();
    throw translate(error, path);
  }
}

class SqliteConnection implements Connection {
  readonly id: string;
  readonly #settings: Settings;
  readonly #file: StoreFile | undefined;
  readonly #writer: Pool<Session>;
  /** The writer's connection shows uncommitted rows. In memory there is no other, so reads wait for it. */
  readonly #readers: Pool<Session>;
  readonly #session: Session;

  constructor(id: string, settings: Settings, file: StoreFile | undefined, session: Session) {
    this.id = id;
    this.#settings = settings;
    this.#file = file;
    this.#session = session;
    this.#writer = new Pool(1, () => session);
    this.#readers = file ? new Pool(mostReaders, () => this.#openReader(file)) : this.#writer;
  }

  head(): Promise<number> {
    return this.#readers.use((session) => this.#once(() => session.log.head().head));
  }

  events(query: EventQuery): Promise<StoredEvent[]> {
    return this.#readers.use((session) => this.#once(() => session.log.read(query)));
  }

  read<T>(use: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    return this.#readers.use((session) => this.#transact(session, false, use));
  }

  write<T>(use: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.#writer.use((session) => this.#transact(session, true, use));
  }

  scratch(): Promise<Scratch> {
    return this.#once(openScratch);
  }

  listen(hint: () => void): () => void {
    return this.#file ? watchCommits(this.#file.path, hint) : () => {};
  }

  sizeBytes(): Promise<number> {
    const size = "select page_count * page_size from pragma_page_count, pragma_page_size";
    return this.#readers.use(({ client }) =>
      this.#once(() => Number(client.prepare(size).pluck().get())),
    );
  }

  damage(through: number): AsyncIterable<string> {
    return findDamage(through, (look) =>
      this.#readers.use(({ client }) => this.#once(() => look(client))),
    );
  }

  /** Copies one snapshot, in steps. Without the snapshot, each commit would start the copy again. */
  async backup(path: string): Promise<void> {
    if (existsSync(path))
      throw new FoldworkError("conflict", `${quote(path)} already exists; back up to a new file`, {
        path,
      });
    const partial = `${path}.${randomUUID()}.partial`;
    try {
      createPrivate(partial);
      await this.#readers.use((session) =>
        this.#transact(session, false, () => session.client.backup(partial)),
      );
      linkSync(partial, path);
    } catch (error) {
      throw translate(error, path);
    } finally {
      if (existsSync(partial)) rmSync(partial);
    }
  }

  /** The writer goes last, so that it is the one to fold the WAL into the file. */
  async close(): Promise<void> {
    const readers = await this.#readers.drain();
    await this.#writer.drain();
    for (const { client } of new Set([...readers, this.#session])) client.close();
  }

  #openReader(file: StoreFile): Session {
    try {
      file.requireInPlace();
      return new Session(new Database(file.path, { timeout: 0, readonly: true }));
    } catch (error) {
      throw translate(error, file.path);
    }
  }

  async #once<T>(attempt: () => T): Promise<T> {
    try {
      return await whenFree(this.#settings.lockTimeoutMs, attempt);
    } catch (error) {
      throw translate(error, this.#settings.path);
    }
  }

  async #transact<T>(
    session: Session,
    writing: boolean,
    use: (transaction: Transaction) => Promise<T>,
  ): Promise<T> {
    const begun = await this.#once(() => session.begin(writing ? "begin immediate" : "begin"));
    // After some failures SQLite has rolled back by itself, and the next statement would commit alone.
    let failure: FoldworkError | undefined;
    let ended = false;
    const call: Call = async (work) => {
      if (failure) throw failure;
      if (ended) throw new FoldworkError("closed", "the transaction has ended");
      try {
        return work();
      } catch (error) {
        const ours = translate(error, this.#settings.path);
        if (writing || !session.client.inTransaction) failure = ours;
        throw ours;
      }
    };
    try {
      const result = await use(session.transaction(begun, call));
      await call(() => {
        if (!writing) return;
        this.#file?.requireInPlace();
        session.commit(begun);
      });
      return result;
    } finally {
      ended = true;
      session.rollBack();
    }
  }
}
