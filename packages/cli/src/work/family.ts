// A program together with all that it has started.

import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** A process that is still there so long after SIGTERM is killed. */
const killMs = 2000;
const pollMs = 20;

const living = new Set<Family>();
const signalAll = (signal: NodeJS.Signals): void => {
  for (const family of living) family.send(signal);
};

/** Programs do not outlive this process, nor run on while Ctrl-Z keeps it from renewing their leases. */
export function tieProgramsToProcess(): void {
  process.on("exit", () => signalAll("SIGKILL"));
  process.on("SIGCONT", () => signalAll("SIGCONT"));
  process.on("SIGTSTP", () => {
    signalAll("SIGSTOP");
    process.kill(process.pid, "SIGSTOP");
  });
}

export class Family {
  /** A variable for the program's environment, which tells a descendant that has left its session. */
  readonly mark = `FOLDWORK_PROGRAM_${randomBytes(8).toString("hex")}`;
  #leader: number | undefined;
  /** Those of the last search, which may have lost their parents since. */
  #found: ReadonlySet<number> = new Set();
  #ending: Promise<void> | undefined;

  begin(leader: number | undefined): void {
    this.#leader = leader;
    living.add(this);
  }

  /** Says whether anyone was there to get it. */
  send(signal: NodeJS.Signals | 0): boolean {
    return this.#members().filter((pid) => kill(pid, signal)).length > 0;
  }

  /** Resolves when all of them are gone. */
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

  /** Without `/proc` there is only the process group, which a negative number names. */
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

/** Empty for a process that has just gone, or is another user's. */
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
