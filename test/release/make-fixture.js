// Usage: node test/release/make-fixture.js NAME
// Stores the story with the built package, for later releases to open. Needs PostgreSQL's programs.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { sqlite } from "foldwork/sqlite";
import { manualClock } from "foldwork/testing";
import { programs, startCluster } from "../support/cluster.js";
import { finaleAnswersOf, tellFinale, tellOverture } from "./finale.js";
import { sequelAnswersOf, tellPrelude, tellSequel } from "./sequel.js";
import { answersOf, definitions, report, tell } from "./story.js";

const folder = join(import.meta.dirname, "fixtures", process.argv[2]);
const write = (name, content) => writeFileSync(join(folder, name), content);
// Refuses a folder that exists: a released fixture never changes.
mkdirSync(folder);

const clock = manualClock();
const path = join(folder, "sqlite.db");
const open = (more = []) =>
  openEngine({
    ...definitions,
    projections: [...definitions.projections, ...more],
    store: sqlite(path),
    clock,
  });
const engine = await open();
async function lose(task) {
  const live = new Database(path);
  await live.backup(`${path}.earlier`);
  live.close();
  await task();
  const copy = new Database(`${path}.earlier`);
  await copy.backup(path);
  copy.close();
  rmSync(`${path}.earlier`);
}
await tellOverture(engine);
const before = await tellPrelude(engine, clock);
await tell(engine, clock);
await tellSequel(engine, { clock, open, before });
await tellFinale(engine, { lose });
const lines = [];
for await (const line of engine.export()) lines.push(line);
write("export.jsonl", lines.join(""));
write("answers.json", `${JSON.stringify(await answersOf(engine), null, 2)}\n`);
write("sequel.json", `${JSON.stringify(await sequelAnswersOf(engine), null, 2)}\n`);
write("finale.json", `${JSON.stringify(await finaleAnswersOf(engine), null, 2)}\n`);
await engine.close();
write("sqlite.db.gz", gzipSync(readFileSync(path)));
rmSync(path);

const cluster = await startCluster();
try {
  const store = postgres(cluster.url, { schema: "fixture_schema" });
  const copy = await openEngine({ ...definitions, store, clock });
  await copy.restore(lines);
  await copy.telemetry.report(report);
  await copy.close();
  const flags = ["--schema=fixture_schema", "--inserts", "--no-owner", cluster.url];
  const dump = execFileSync(join(programs, "pg_dump"), flags, {
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  });
  // Lines that start with a backslash are for psql.
  write("postgres.sql.gz", gzipSync(dump.replace(/^\\.*$/gm, "")));
} finally {
  await cluster.remove();
}
