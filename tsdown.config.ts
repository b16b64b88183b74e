import { defineConfig } from "tsdown";

export default defineConfig({
  entry: {
    index: "packages/engine/src/index.ts",
    sqlite: "packages/store-sqlite/src/index.ts",
    testing: "packages/testing/src/index.ts",
    cli: "packages/cli/src/main.ts",
  },
  platform: "node",
  target: "node20",
  fixedExtension: false,
  dts: { eager: true },
  logLevel: "warn",
  checks: { pluginTimings: false },
});
