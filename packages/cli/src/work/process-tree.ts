// Tracks a program and all of its descendant processes, so that they can be signalled together.

import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** A process that is still running this long after SIGTERM gets SIGKILL. */
const killMs = 2000;
const pollMs = 20;

const living = new Set<ProcessTree>();
const signalAll = (signal: NodeJS.Signals): void => {
  for (const tree of living) tree.send(signal);
};

/**
 * Kills the programs when this process exits, and suspends them with it on Ctrl-Z, when it cannot
 * renew their leases.
 */
export function tieProgramsToProcess(): void {
  process.on("exit", () => signalAll("SIGKILL"));
  process.on("SIGCONT", () => signalAll("SIGCONT"));
  process.on("SIGTSTP", () => {
    signalAll("SIGSTOP");
    process.kill(process.pid, "SIGSTOP");
  });
}

export class ProcessTree {
  /**
   * The name of a variable in the program's environment. It identifies descendants that have left
   * the program's session.
   */
  readonly mark = `FOLDWORK_PROGRAM_${randomBytes(8).toString("hex")}`;
  #leader: number | undefined;
  /**
   * The pids found by the last search. They are remembered because they may since have been
   * orphaned.
   */
  #found: ReadonlySet<number> = new Set();
  #ending: Promise<void> | undefined;

  begin(leader: number | undefined): void {
    this.#leader = leader;
    living.add(this);
  }

  /** Sends a signal to every process. Returns whether any process received it. */
  send(signal: NodeJS.Signals | 0): boolean {
    return this.#members().filter((pid) => kill(pid, signal)).length > 0;
  }

  /** Terminates every process. Resolves when all have exited or been sent SIGKILL. */
  end(): Promise<void> {
    this.#ending ??= this.#end().finally(() => living.delete(this));
    return this.#ending;
  }

  async #end(): Promise<void> {
    const deadline = performance.now() + killMs;
    for (let isLeft = this.send("SIGTERM"); isLeft; isLeft = this.send(0)) {
      if (performance.now() > deadline) return void this.send("SIGKILL");
      await sleep(pollMs);
    }
  }

  /**
   * Returns the pids to signal. Without `/proc`, returns only the process group, as a negative pid,
   * or on Windows only the program itself.
   */
  #members(): number[] {
    const leader = this.#leader;
    if (leader === undefined) return [];
    if (!existsSync("/proc/self/stat")) return [process.platform === "win32" ? leader : -leader];
    const others = new Map<number, number>();
    for (const pid of readdirSync("/proc").map(Number).filter(Boolean)) {
      const stat = read(`/proc/${pid}/stat`);
      const [state = "", parent, , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      if (state === "" || state === "Z") continue;
      const isOurs =
        this.#found.has(pid) ||
        Number(session) === leader ||
        read(`/proc/${pid}/environ`).includes(this.mark);
      others.set(pid, isOurs ? leader : Number(parent));
    }
    const found = new Set([leader]);
    for (const known of found)
      for (const [pid, parent] of others) if (parent === known) found.add(pid);
    if (!others.has(leader)) found.delete(leader);
    this.#found = found;
    return [...found];
  }
}

/** Reads a `/proc` file. Returns "" if the process has just exited or belongs to another user. */
function read(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}

function kill(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
