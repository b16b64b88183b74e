import { fileURLToPath } from "node:url";
import license from "rollup-plugin-license";
import { defineConfig } from "tsdown";

// None of our modules acts when it is loaded. So `--help` can do without the engine's, and the
// client without those that need Node.
const treeshake = { moduleSideEffects: [{ test: /packages\/[\w-]+\/src\//, sideEffects: false }] };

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
      client: "packages/client/src/index.ts",
      define: "packages/engine/src/define.ts",
    },
    // The client runs in browsers, so the bundler's helpers may neither import Node's modules nor share a chunk that does.
    platform: "neutral",
    deps: { neverBundle: [/^node:/] },
    outputOptions: {
      codeSplitting: { groups: [{ name: "helpers", test: /rolldown[/:]runtime/ }] },
    },
    treeshake,

    dts: { eager: true },
    // The types name AsyncDisposable, which a user's `lib` may leave out.
    banner: { dts: '/// <reference lib="esnext.disposable" />' },
  },
  {
    // The command carries its own copy of its libraries: loading their hundreds of files would
    // take longer than most commands do. Only the optional peers, the SQLite driver and the loader of configs stay outside.
    ...common,
    entry: { cli: "packages/cli/src/launch.ts" },
    outputOptions: { chunkFileNames: "cli/[name]-[hash].js" },
    dts: false,
    deps: {
      // The MCP library imports OpenTelemetry whether or not the user has it, so it gets a copy.
      alwaysBundle: (name, importer) =>
        !["better-sqlite3", "jiti", "pg", "@opentelemetry/api"].includes(name) ||
        /@modelcontextprotocol/.test(importer ?? ""),
      onlyBundle: false,
    },
    // On Node, rxjs names a CommonJS build, of which nothing can be left out.
    alias: { rxjs: fileURLToPath(new URL("node_modules/rxjs/dist/esm/index.js", import.meta.url)) },
    treeshake,
    minify: true,
    plugins: [license({ thirdParty: { output: "dist/cli/LICENSES.txt" } })],
  },
]);
