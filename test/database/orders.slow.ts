import { randomUUID } from "node:crypto";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { openEngine } from "foldwork";
import { expect, onTestFinished, test } from "vitest";
import { CustomerNamed } from "../../examples/orders/board.js";
import { chromiumPath, launch } from "../support/browser.js";
import { queryOnce } from "../support/cluster.js";
import { finished, node, root } from "../support/processes.ts";
import { skipped } from "../support/skip.ts";
import { storeAt } from "../support/store-at.js";
import { postgresUrl, stores, tempFolder } from "../support/stores.ts";

async function emptyDatabase(folder, dialect) {
  if (dialect === "sqlite") return join(folder, "shop.db");
  const name = `shop_${randomUUID().replaceAll("-", "")}`;
  await queryOnce(postgresUrl, `create database ${name}`);
  return Object.assign(new URL(postgresUrl), { pathname: name }).href;
}

async function query(address, text) {
  if (address.startsWith("postgres")) return queryOnce(address, text);
  const db = new Database(address);
  const rows = db.prepare(text).all();
  db.close();
  return rows;
}

test
  .skipIf(!chromiumPath && skipped("the live page of orders", "there is no Chromium"))
  .each(stores)(
  "the live page follows the board on $name through a restart, with a token for nothing else",
  async ({ name }) => {
    const address = await emptyDatabase(tempFolder(), name === "SQLite" ? "sqlite" : "postgres");
    await finished(node(["examples/orders/service.js", address]));
    const serve = async (port) => {
      const server = node(["examples/orders/live.js", address, port]);
      await expect
        .poll(() => server.stdout || server.stderr, { timeout: 60_000 })
        .toMatch(/^http.*\n/);
      return { server, link: new URL(server.stdout) };
    };
    const { server, link } = await serve(0);
    const browser = await launch();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(link.href);
    const shows = (...rows) =>
      expect.poll(() => page.locator("li").allTextContents()).toEqual(rows);
    await shows("1: Ada Müller, 750, paid", "2: Ada Müller, 250, paid", "3: Bo, 20000, declined");

    await using engine = await openEngine({ store: storeAt(address) });
    const rename = (id, name) =>
      engine.scope({ realm: "acme" }).append(CustomerNamed.of({ id, name }));
    await rename("ada", "<b>Ada</b>");
    await shows("1: <b>Ada</b>, 750, paid", "2: <b>Ada</b>, 250, paid", "3: Bo, 20000, declined");
    await page.getByLabel("Search").fill("decl");
    await shows("3: Bo, 20000, declined");

    await server.kill();
    await rename("bo", "While down");
    await serve(link.port);
    await shows("3: While down, 20000, declined");
    await rename("bo", "Up again");
    await shows("3: Up again, 20000, declined");

    for (const path of ["events", "items", "status"]) {
      const headers = { authorization: `Bearer ${link.hash.slice(1)}` };
      expect((await fetch(`${link.origin}/foldwork/${path}`, { headers })).status, path).toBe(403);
    }
  },
  180_000,
);

test.each(stores)(
  "the order service runs on $name, and drizzle-kit leaves its store whole",
  async ({ name }) => {
    const dialect = name === "SQLite" ? "sqlite" : "postgres";
    const folder = tempFolder();
    const address = await emptyDatabase(folder, dialect);
    const { stdout, stderr } = await finished(node(["examples/orders/service.js", address]));
    expect(stdout.trimEnd().split("\n"), stderr).toEqual([
      "acme, Ada: paid",
      "acme, Ada: paid",
      "acme, Bo: declined",
      "bolt, Cy: paid",
      "bolt, Di: order 1 is paid already",
      "acme: Ada paid 1000 for 2",
      "acme: Bo paid 0 for 0",
      "bolt: Cy paid 900 for 1",
      "found: 1, 2",
      "verified: true",
    ]);

    const standing = async () => {
      await using engine = await openEngine({ store: storeAt(address) });
      const { hash, projections } = await engine.status();
      const catalog =
        dialect === "sqlite"
          ? "select name from sqlite_schema where name like 'foldwork%' order by name"
          : "select relname from pg_class where relnamespace = 'foldwork'::regnamespace order by relname";
      return {
        hash,
        projections,
        objects: await query(address, catalog),
        differences: (await engine.verify()).differences,
      };
    };
    const before = await standing();
    cpSync(join(root, "examples/orders", dialect), folder, { recursive: true });
    symlinkSync(join(root, "node_modules"), join(folder, "node_modules"), "junction");
    const kit = async (...args) => {
      const env = { ...process.env, DATABASE_URL: address };
      const ran = await finished(
        node([join(root, "node_modules/drizzle-kit/bin.cjs"), ...args], {
          cwd: folder,
          env,
          input: "",
        }),
      );
      expect(ran.code, ran.stdout + ran.stderr).toBe(0);
      return ran.stdout;
    };
    const addColumn = (column) => {
      const schema = join(folder, "schema.js");
      writeFileSync(
        schema,
        readFileSync(schema, "utf8").replace("name: text()", `${column}: text(), name: text()`),
      );
    };

    expect(await kit("generate")).toContain("No schema changes");
    addColumn("email");
    await kit("generate");
    await kit("migrate");
    addColumn("phone");
    await kit("push", "--force");

    expect(await query(address, "select email, phone from customers")).toHaveLength(3);
    expect(await standing()).toEqual({ ...before, differences: [] });
  },
  180_000,
);
