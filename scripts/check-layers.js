// Fails when an import runs against the layers that docs/contributing.md draws.
import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";

const store = ["events", "engine/port", "store-sqlite/scratch"];
const edge = [
  "engine",
  "engine/catalogue",
  "engine/tool",
  "store-sqlite",
  "store-postgres",
  "http",
];

/** What each package may import of the others. */
const packages = {
  events: [],
  projections: ["events"],
  machines: ["events", "projections"],
  engine: ["events", "projections", "machines"],
  "store-sqlite": store,
  "store-postgres": store,
  client: ["events", "engine", "engine/catalogue", "engine/portable"],
  console: [
    "http/status",
    "events",
    "projections",
    "engine",
    "engine/catalogue",
    "client",
    "client/parts",
  ],
  http: [...edge, "console"],
  cli: [...edge, "client", "client/parts"],
  testing: [...edge, "events"],
};

const modules =
  "requests projections bindings limits steps edges items jobs attention records mailboxes outbox schedules runs tokens";

/** The folders and files of a package, lowest first. Any other loose file is above them all. */
const folders = {
  events: ["kernel", "modules"],
  projections: ["kernel", "modules"],
  machines: ["kernel", ...modules.split(" ").map((name) => `modules/${name}`)],
  engine:
    "async store log projections runtime.ts read write feeds workers jobs runs outbox admin retention access api".split(
      " ",
    ),
};

/** Says what is wrong with an import in a file, whose path is within its package's `src`. */
export function problemOf(name, file, imported) {
  if (/^@?foldwork\b/.test(imported)) {
    const allowed = packages[name].includes(imported.replace("@foldwork/", ""));
    return allowed ? undefined : `${name} may not import ${imported}`;
  }
  if (!imported.startsWith(".") || imported.endsWith(".json")) return undefined;
  const target = posix.join(posix.dirname(file), imported);
  if (target.startsWith("..")) return "import another package by its name";
  const order = folders[name];
  // A module's rules are pure, so any other may use them.
  if (!order || (file.startsWith("modules/") && /^modules\/\w+\/rules\.ts$/.test(target)))
    return undefined;
  const [from, to] = [file, target].map((path) => {
    const place = order.findIndex((entry) => path === entry || path.startsWith(`${entry}/`));
    return place < 0 && !path.includes("/") ? order.length : place;
  });
  if (from < 0) return "give its folder a place in scripts/check-layers.js";
  return to > from ? `${order[from]} may not import ${target}, which is above it` : undefined;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const name of Object.keys(packages)) {
    const root = `packages/${name}/src`;
    for (const file of readdirSync(root, { recursive: true })) {
      if (!/\.tsx?$/.test(file) || file.endsWith(".test.ts")) continue;
      for (const { fileName } of ts.preProcessFile(readFileSync(`${root}/${file}`, "utf8"))
        .importedFiles) {
        const problem = problemOf(name, file, fileName);
        if (!problem) continue;
        console.error(`${root}/${file}: ${problem}`);
        process.exitCode = 1;
      }
    }
  }
}
