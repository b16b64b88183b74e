// Runs one program for one item.

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { FoldworkError, type Json } from "@foldwork/engine";
import { messageOf } from "../text.ts";
import { ProcessTree } from "./process-tree.ts";

export const maxOutputBytes = 1_000_000;
const reasonChars = 2000;
/** How long to wait for the rest of the output, in case an untracked process holds a pipe open. */
const drainMs = 500;

export class SpawnError extends FoldworkError {}

/** How a program ended. Neither the program nor anything that it started is still running. */
export interface ProgramExit {
  /** True if the signal aborted before the program exited. */
  readonly wasStopped: boolean;
  /** Why the program failed. Absent if it exited with 0. */
  readonly failure?: string;
  /** The program's standard output. Absent if it was too long. */
  readonly text?: string;
}

type Started = { child: ChildProcess; stdout: Readable; stderr: Readable };

/** Runs a program, without a shell, and passes it `input` as JSON on standard input. */
export async function runProgram(
  words: readonly string[],
  input: object,
  signal: AbortSignal,
): Promise<ProgramExit> {
  if (signal.aborted) return { wasStopped: true };
  const tree = new ProcessTree();
  const { child, stdout, stderr } = await start(words, `${JSON.stringify(input)}\n`, tree).catch(
    (error: unknown) => {
      throw new SpawnError("invalid_input", `the program cannot be started: ${messageOf(error)}`);
    },
  );
  const chunks: Buffer[] = [];
  let [bytes, errors] = [0, ""];
  stdout.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= maxOutputBytes) chunks.push(chunk);
  });
  stderr.setEncoding("utf8").on("data", (text: string) => {
    errors = (errors + text).slice(-reasonChars);
  });

  const stop = (): void => void tree.end();
  signal.addEventListener("abort", stop);
  if (signal.aborted) stop();
  const [code, killedBy] = await once(child, "exit");
  const wasStopped = signal.aborted;
  signal.removeEventListener("abort", stop);
  await tree.end();
  const drained = Promise.allSettled([finished(stdout), finished(stderr)]);
  await Promise.race([drained, sleep(drainMs, undefined, { ref: false })]);
  for (const stream of [stdout, stderr]) stream.destroy();

  const how = killedBy ? `was ended by ${killedBy}` : `exited with ${code}`;
  const text = Buffer.concat(chunks).toString();
  return {
    wasStopped,
    failure: code === 0 ? undefined : errors.toWellFormed().trim() || `the program ${how}`,
    text: bytes > maxOutputBytes ? undefined : text.replace(/\r?\n$/, ""),
  };
}

/**
 * Spawns the program. Node's own pipes are sockets, which Linux cannot open as /dev/stdin or
 * /dev/stderr. So the input is a file, and the outputs are named pipes. All three are unlinked once
 * the program has started.
 */
async function start(
  [program = "", ...args]: readonly string[],
  input: string,
  tree: ProcessTree,
): Promise<Started> {
  const folder = mkdtempSync(join(tmpdir(), "foldwork-"));
  const [given = "", ...pipes] = ["in", "out", "err"].map((name) => join(folder, name));
  const theirs: number[] = [];
  const ours: Readable[] = [];
  try {
    writeFileSync(given, input);
    theirs.push(openSync(given, "r"));
    const named = process.platform === "win32" ? [] : pipes;
    if (named.length > 0) await promisify(execFile)("mkfifo", named);
    for (const pipe of named) {
      const fd = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
      ours.push(new Socket({ fd, writable: false }));
      theirs.push(openSync(pipe, "w"));
    }
    // `detached` puts the program in its own session, so Ctrl-C does not cut its grace period
    // short.
    const env = { ...process.env, [tree.mark]: "1" };
    const child = spawn(program, args, { detached: true, stdio: [...theirs], env });
    await once(child, "spawn");
    tree.begin(child.pid);
    const [stdout = child.stdout, stderr = child.stderr] = ours;
    if (!stdout || !stderr) throw new Error("it has no pipes");
    return { child, stdout, stderr };
  } catch (error) {
    for (const stream of ours) stream.destroy();
    throw error;
  } finally {
    for (const fd of theirs) closeSync(fd);
    rmSync(folder, { recursive: true });
  }
}

/** Converts standard output to a result: parsed if it is JSON, and otherwise as text. */
export function resultOf(text: string): Json | undefined {
  try {
    const value: Json = JSON.parse(text);
    // Keep as text a number that parsing would alter, such as a long id or the version 1.10.
    return typeof value === "number" && String(value) !== text.trim() ? text : value;
  } catch {
    return text === "" ? undefined : text;
  }
}
