import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Rolldown } from "tsdown";
import { afterAll } from "vitest";
import { finished, root, start } from "../support/processes.ts";

/**
 * A script and the built package as one file, which starts in half the time and may import
 * TypeScript. It lies under node_modules, so that it finds the drivers.
 */
export async function bundled(script) {
  const cache = join(root, "node_modules", ".cache");
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, "foldwork-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "script.mjs");
  await Rolldown.build({
    input: join(root, script),
    platform: "node",
    external: ["better-sqlite3", "pg"],
    resolve: {
      alias: { "@foldwork/engine": join(root, "dist", "index.js") },
      conditionNames: ["es2015", "import", "default"],
    },
    output: { file, codeSplitting: false },
  });
  return file;
}

/** Runs a script to its end, or until it has used this much heap or processor time. */
export function capped({ heapMb, cpuSeconds }, args) {
  const command = [process.execPath, `--max-old-space-size=${heapMb}`, ...args];
  return finished(start("sh", ["-c", `ulimit -t ${cpuSeconds} && exec "$@"`, "sh", ...command]));
}
