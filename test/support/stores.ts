// Real stores for tests. A suite that loops over `stores` runs on each kind.
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { openEngine } from "foldwork";
import { manualClock } from "foldwork/testing";
import { inject, onTestFinished } from "vitest";
import { queryOnce } from "./cluster.js";
import { storeAt } from "./store-at.js";

/** A folder that is removed when the test ends. */
export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), "foldwork-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A place for one store. Engines opened on it share its clock, and close when the test ends. */
function site(address, sql) {
  const clock = manualClock();
  return {
    /** What `--db` and `storeAt` take. */
    address,
    clock,
    /** Runs one statement behind the engine's back, and returns its rows. */
    sql,
    store: (options?) => storeAt(address, options),
    /** Pass `clock: undefined` for the store's own clock. */
    async open(options = {}) {
      const engine = await openEngine({ store: storeAt(address), clock, onError() {}, ...options });
      onTestFinished(() => engine.close());
      return engine;
    },
    /** The quoted name of a projection's live table of "rows", "entries" or "counts". */
    async table(name, part = "rows", version = "version") {
      const [{ id }] = await sql(
        `select id from foldwork_catalog where name = '${name}' and not shadow and version = ${version} order by version desc`,
      );
      return `"foldwork_${id}_${name.slice(0, 24)}_${part}"`;
    },
  };
}

/** An engine of this thread may hold the lock for its upkeep, so a wait for it must not block. */
async function runOnFile(path, text) {
  for (let waited = 0; ; waited += 10) {
    const db = new Database(path, { timeout: 0 });
    try {
      const statement = db.prepare(text);
      if (statement.reader) return statement.all();
      statement.run();
      return [];
    } catch (error) {
      if (!error.code?.startsWith("SQLITE_BUSY") || waited >= 10_000) throw error;
    } finally {
      db.close();
    }
    await sleep(10);
  }
}

export const sqliteStore = {
  name: "SQLite",
  async site() {
    const path = join(tempFolder(), "work.db");
    return site(path, (text) => runOnFile(path, text));
  },
};

/** The server that `setup.ts` found or started, if any. */
export const postgresUrl = inject("postgresUrl");

/** A schema of its own, on the shared server unless another's URL is given. */
export const postgresStore = {
  name: "PostgreSQL",
  async site(url = postgresUrl) {
    const schema = `test_${randomUUID().replaceAll("-", "")}`;
    const sql = (text) => queryOnce(url, `set search_path = ${schema}; ${text}`);
    if (url === postgresUrl && process.env.FOLDWORK_TEST_POSTGRES_URL)
      onTestFinished(() => sql(`drop schema if exists ${schema} cascade`));
    const made = site(`${url}${url.includes("?") ? "&" : "?"}schema=${schema}`, sql);
    return {
      ...made,
      schema,
      /** Projections share their tables here, so a view stands in for one's own. */
      async table(name, part = "rows", version?) {
        const view = await made.table(name, part, version);
        const id = /\d+/.exec(view)[0];
        await sql(`create or replace view ${view} as select * from foldwork_${part} where table_id = ${id};
          alter view ${view} alter table_id set default ${id}`);
        return view;
      },
    };
  },
};

const only = process.env.FOLDWORK_TEST_STORE?.toLowerCase();

export const stores = [sqliteStore, ...(postgresUrl ? [postgresStore] : [])].filter(
  ({ name }) => !only || only === "both" || name.toLowerCase().startsWith(only),
);

export async function collect(iterable) {
  const all = [];
  for await (const one of iterable) all.push(one);
  return all;
}

/** Every row of a list, a page at a time. */
export async function allRows(list, options = {}) {
  const rows = [];
  for (let page = await list(options); ; page = await list({ ...options, after: page.next })) {
    rows.push(...page.rows);
    if (page.next === undefined) return rows;
  }
}

export const allItems = (view) => allRows(view.items.list, { includeFinished: true });

/** An export without its header, which names the tables that other tests add to the database. */
export const exportBody = async (engine) => (await collect(engine.export())).slice(1);
