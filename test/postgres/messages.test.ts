import { inspect } from "node:util";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { expect, test } from "vitest";
import { cli, finished, node } from "../support/processes.ts";
import { spent } from "../support/spending.js";
import { postgresStore, postgresUrl, sqliteStore } from "../support/stores.ts";
import { failureOf, holdLog, onPostgres, proxyTo } from "./support.ts";

const shown = (value) => inspect(value, { depth: null, showHidden: true });
const openAt = async (address, options?) => openEngine({ store: postgres(address, options) });

/** The throw-away server takes any password. */
async function withPassword() {
  const site = await postgresStore.site();
  const url = new URL(site.address);
  url.password ||= "hunter2secret";
  const changed = (parts) => Object.assign(new URL(url), parts).href;
  return { site, address: url.href, password: url.password, changed };
}

onPostgres("the password of a PostgreSQL URL", () => {
  test("is in no error, cause, status or inspected engine", async () => {
    const { site, address, password, changed } = await withPassword();
    const proxy = await proxyTo(address);
    proxy.refuse();
    const unopened = [
      await failureOf(openAt(address, { create: false })),
      await failureOf(openAt(address, { schema: "1" })),
      await failureOf(openAt(changed({ pathname: "/foldwork_missing" }))),
      await failureOf(openAt(changed({ username: "foldwork_nobody" }))),
      await failureOf(openAt(proxy.address)),
    ];
    const store = postgres(address, { lockTimeoutMs: 1 });
    const engine = await site.open({ store });
    const status = await engine.status();
    await holdLog(await site.open());

    const errors = [...unopened, await failureOf(engine.append(spent("core")))];

    expect(errors.map(({ code }) => code).join(" ")).toBe(
      "not_found invalid_input not_found storage storage busy",
    );
    expect(shown([errors, status, store, engine])).not.toContain(password);
  });

  // The driver would take the user for the host, and the rest of the password for the database.
  test.each([
    "SERVER/hunter2@SERVER",
    "SERVER?hunter2@SERVER",
    "SERVER#hunter2@SERVER",
    "user:at@SERVER/hunter2@SERVER",
    "user:hunter2@SERVERx",
  ])("is not shown when the URL is malformed: %s", async (start) => {
    const { host } = new URL((await proxyTo(postgresUrl)).address);

    const error = await failureOf(openAt(`postgres://${start.replaceAll("SERVER", host)}/work`));

    expect(error.code).toBe("invalid_input");
    expect(shown(error)).not.toContain("hunter2");
  });

  test("is in nothing that the command prints, even where the URL is misplaced", async () => {
    const { site, address, password, changed } = await withPassword();
    await site.open();

    const results = await Promise.all([
      cli(["status", "--db", address]),
      cli(["list", "--db", changed({ pathname: "/foldwork_missing" })]),
      cli(["status", `--bd=${address}`]),
      cli(["restore", address, "--db", address]),
    ]);

    expect(results.map(({ code }) => code)).toEqual([0, 1, 2, 1]);
    expect(results.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain(password);
  });
});

onPostgres("without the pg package", () => {
  const hooks = new URL("without-pg.js", import.meta.url);
  const register = `import { register } from "node:module"; register(${JSON.stringify(hooks)});`;
  const flag = `--import=data:text/javascript,${encodeURIComponent(register)}`;
  const addTo = async (store) =>
    finished(node([flag, "dist/cli.js", "add", "Design", "--db", (await store.site()).address]));

  test("the command works on SQLite, and on PostgreSQL says how to add it", async () => {
    expect(await Promise.all([addTo(sqliteStore), addTo(postgresStore)])).toMatchObject([
      { code: 0 },
      { code: 1, stderr: expect.stringMatching(/^foldwork: storage: .*npm install pg\n$/) },
    ]);
  });
});
