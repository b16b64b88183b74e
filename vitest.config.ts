import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (name: string): string =>
  fileURLToPath(new URL(`packages/${name}/src/index.ts`, import.meta.url));

export default defineConfig({
  // A test's own imports run the source. The processes that it starts run the built package.
  resolve: {
    alias: {
      "foldwork/sqlite": source("store-sqlite"),
      "foldwork/postgres": source("store-postgres"),
      "foldwork/testing": source("testing"),
      foldwork: source("engine"),
    },
  },
  test: {
    include: ["packages/*/src/**/*.test.ts", "test/**/*.test.ts"],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: "100%",
    expect: { poll: { timeout: 15_000, interval: 10 } },
  },
});
