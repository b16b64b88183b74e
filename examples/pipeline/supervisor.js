// Runs one attempt's command, with the request on its stdin, and writes down how it ended.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, utimesSync } from "node:fs";
import { text } from "node:stream/consumers";
import { filesAt, read, writeOnce } from "./files.js";

/** EX_TEMPFAIL, by which a command says that it changed nothing and may be tried again. */
const tryAgain = 75;
const files = filesAt(process.argv[2]);

// The receipt comes before the work, and only its writer goes on. So the work begins at most once.
if (writeOnce(files.receipt, { pid: process.pid })) {
  const failed = (error) => ({ kind: "failed", reason: error.message });
  writeOnce(files.result, await perform(read(files.request)).catch(failed));
}

async function perform(request) {
  const [program, ...args] = request.input.command;
  const child = spawn(program, args);
  // A command need not read its request.
  child.stdin.on("error", () => {}).end(JSON.stringify(request));
  const heartbeat = setInterval(() => {
    utimesSync(files.receipt, new Date(), new Date());
    if (existsSync(files.cancel)) child.kill();
  }, 100);
  const [[code, signal], stdout, stderr] = await Promise.all([
    once(child, "close"),
    text(child.stdout),
    text(child.stderr),
  ]).finally(() => clearInterval(heartbeat));

  if (code === 0) return { kind: "succeeded", output: JSON.parse(stdout.trim() || "null") };
  const reason = stderr.trim() || `it ended with ${signal ?? code}`;
  if (!signal) return { kind: code === tryAgain ? "retryable_failure" : "failed", reason };
  // A command that was killed may have done any part of its work.
  if (request.effect === "mutating") return { kind: "unknown", reason };
  return { kind: child.killed ? "cancelled" : "retryable_failure", reason };
}
