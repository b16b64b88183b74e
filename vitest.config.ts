import { existsSync, statfsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (name: string): string =>
  fileURLToPath(new URL(`packages/${name}/src/index.ts`, import.meta.url));

// Stores are made in memory where there is room, since no test can tell whether an fsync was real.
const memory = existsSync("/dev/shm") ? statfsSync("/dev/shm") : undefined;
if (memory && memory.bavail * memory.bsize > 2 ** 31) process.env.TMPDIR = "/dev/shm";

export default defineConfig({
  // A test's own imports run the source. The processes that it starts run the built package.
  resolve: {
    alias: {
      "foldwork/sqlite": source("store-sqlite"),
      "foldwork/postgres": source("store-postgres"),
      "foldwork/http": source("http"),
      "foldwork/client": source("client"),
      "foldwork/define": source("engine").replace(/index\.ts$/, "define.ts"),
      "foldwork/testing": source("testing"),
      foldwork: source("engine"),
    },
  },
  test: {
    include: ["packages/*/src/**/*.test.ts", "test/**/*.test.ts"],
    globalSetup: "test/support/setup.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: "100%",
    // Loading the source afresh for each file would take longer than most files' tests do.
    isolate: false,
    expect: { poll: { timeout: 15_000, interval: 10 } },
  },
});
