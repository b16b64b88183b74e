// SQLite's lock has no queue, so a process that writes without a pause could starve the others. A
// writer that has waited a while creates a ticket file in a folder, and later writers let it go
// first. Tickets decide only who tries next: a lost ticket costs a turn, and never a write.
import { existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import { ifPossible, locked } from "./errors.ts";
import type { StoreFile } from "./file.ts";

/**
 * How long a writer waits before it creates a ticket. Handing the lock over leaves it idle for a
 * moment, so short waits take no ticket.
 */
const ticketDelayMs = 25;
/**
 * How often a ticket is renewed. The ticket of a process that has died or stopped expires after
 * `expiryMs`.
 */
const renewMs = 50;
const expiryMs = 250;

/**
 * A ticket's file name: when the wait began, when the ticket was written, the process id, the
 * thread id and a counter.
 */
const ticketName = /^(\d+)-(\d+)-\d+-\d+-\d+$/;

let ticketCount = 0;

/** Every process of a host reads the same monotonic clock. */
const nowMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);

/** One writer's wait for the lock. */
export class WriterTicket {
  readonly #store: StoreFile;
  readonly #folder: string;
  readonly #number = ticketCount++;
  readonly #since = nowMs();
  #ticket: { path: string; written: number } | undefined;

  constructor(store: StoreFile) {
    this.#store = store;
    this.#folder = `${store.path}-foldwork-queue`;
  }

  /**
   * Throws SQLITE_BUSY while an earlier writer is waiting. Call this before each attempt to take
   * the lock.
   */
  require(): void {
    const now = nowMs();
    const due = this.#ticket ? this.#ticket.written + renewMs : this.#since + ticketDelayMs;
    if (now >= due) ifPossible(() => this.#writeTicket(now));
    if (existsSync(this.#folder) && ifPossible(() => this.#isBehind())) throw locked();
  }

  end(): void {
    if (this.#ticket) this.#remove(this.#ticket.path);
  }

  #isBehind(): boolean {
    const names = readdirSync(this.#folder);
    if (names.length === 0) rmdirSync(this.#folder);
    return names.some((name) => {
      const [, since, written] = ticketName.exec(name) ?? [];
      if (since === undefined) return false;
      if (Math.abs(nowMs() - Number(written)) < expiryMs) return Number(since) < this.#since;
      this.#remove(join(this.#folder, name));
      return false;
    });
  }

  #writeTicket(now: number): void {
    if (!existsSync(this.#folder)) {
      mkdirSync(this.#folder, 0o700);
      this.#store.shareAccess(this.#folder);
    }
    const name = [this.#since, now, process.pid, threadId, this.#number].join("-");
    const path = join(this.#folder, name);
    writeFileSync(path, "", { flag: "wx" });
    this.end();
    this.#ticket = { path, written: now };
  }

  /** Deletes a ticket, and the folder too if no other ticket is left. */
  #remove(ticket: string): void {
    ifPossible(() => {
      rmSync(ticket, { force: true });
      rmdirSync(this.#folder);
    });
  }
}
