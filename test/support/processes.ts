// Real processes, running the built package.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const root = fileURLToPath(new URL("../..", import.meta.url));

// Node would parse these certificates at every start, and no test uses them.
const { NODE_EXTRA_CA_CERTS: _, ...env } = process.env;

/** Starts a program, which is killed when the test ends. `stdout` and `stderr` grow as it runs. */
export function start(program, args, { input = undefined, ...options } = {}) {
  const child = spawn(program, args.map(String), { cwd: root, ...options });
  const running = {
    child,
    stdout: "",
    stderr: "",
    /** The whole lines of stdout so far, each read as JSON. */
    lines: () =>
      running.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    /** Resolves with the exit code, or the signal's name, once it has ended. */
    exited: once(child, "close").then(([code, signal]) => code ?? signal),
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return running.exited;
    },
  };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    running.stdout += text;
  });
  child.stderr.setEncoding("utf8").on("data", (text) => {
    running.stderr += text;
  });
  child.stdin.on("error", () => {});
  if (input !== undefined) child.stdin.end(input);
  onTestFinished(() => running.kill());
  return running;
}

/** Starts Node; a path is from the repository's root. */
export const node = (args, options?) => start(process.execPath, args, { env, ...options });

/** Waits for the end. */
export async function finished(running) {
  const code = await running.exited;
  return { ...running, code };
}

export const startCli = (args, options?) => node([`${root}dist/cli.js`, ...args], options);

export const cli = (args, options?) => finished(startCli(args, { input: "", ...options }));
