// Runs each step's `input.command` as a process that outlives the coordinator.
// It keeps nothing in memory, so any coordinator on this host can take over from another.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { filesAt, read, writeOnce } from "./files.js";

const supervisor = fileURLToPath(new URL("supervisor.js", import.meta.url));
/** A supervisor keeps touching its receipt. Its pid would prove less, since pids are used again. */
const silenceMs = 10_000;

/** @returns {import("foldwork").Executor} */
export function processExecutor(folder) {
  mkdirSync(folder, { recursive: true });
  const baseOf = ({ dispatchId }) => join(folder, dispatchId);
  const filesOf = (request) => filesAt(baseOf(request));
  return {
    async dispatch(request) {
      const files = filesOf(request);
      writeOnce(files.request, request);
      const child = spawn(process.execPath, [supervisor, baseOf(request)], {
        detached: true,
        stdio: "ignore",
      });
      await once(child, "spawn");
      child.unref();
      for (;;) {
        const receipt = read(files.receipt);
        if (receipt) return receipt;
        if (child.exitCode !== null || child.signalCode) throw new Error("its supervisor ended");
        await sleep(10);
      }
    },

    // No receipt may only mean that a supervisor is still starting. Writing one first shuts it
    // out, and so turns "it has not begun yet" into "it never will".
    recover(request) {
      const { receipt } = filesOf(request);
      writeOnce(receipt, { pid: null });
      return read(receipt);
    },

    observe(request) {
      const files = filesOf(request);
      const result = read(files.result);
      if (result) return result;
      const receipt = read(files.receipt);
      if (receipt?.pid === null) return { kind: "retryable_failure", reason: "it never began" };
      if (receipt && Date.now() - statSync(files.receipt).mtimeMs < silenceMs) {
        return { kind: "running" };
      }
      const kind = request.effect === "mutating" ? "unknown" : "retryable_failure";
      return { kind, reason: "its supervisor is gone, and left no result" };
    },

    cancel(request) {
      writeOnce(filesOf(request).cancel, true);
    },
  };
}
