import license from "rollup-plugin-license";
import { defineConfig } from "tsdown";
import { buildInspector } from "./scripts/inspector.js";

await buildInspector();

const common = {
  platform: "node",
  target: "node20",
  fixedExtension: false,
  logLevel: "warn",
  checks: { pluginTimings: false },
} as const;

export default defineConfig([
  {
    ...common,
    entry: {
      index: "packages/engine/src/index.ts",
      sqlite: "packages/store-sqlite/src/index.ts",
      postgres: "packages/store-postgres/src/index.ts",
      http: "packages/http/src/index.ts",
      testing: "packages/testing/src/index.ts",
    },
    dts: { eager: true },
  },
  {
    // The command carries its own copy of its libraries: loading their hundreds of files would
    // take longer than most commands do. Only the database drivers stay outside.
    ...common,
    entry: { cli: "packages/cli/src/main.ts" },
    outputOptions: { chunkFileNames: "cli/[name]-[hash].js" },
    dts: false,
    deps: {
      alwaysBundle: (name) => !["better-sqlite3", "pg"].includes(name),
      onlyBundle: false,
    },
    inputOptions: { resolve: { conditionNames: ["es2015", "import", "default"] } },
    plugins: [license({ thirdParty: { output: "dist/cli/LICENSES.txt" } })],
  },
]);
