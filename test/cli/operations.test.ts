import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { cli, finished, node, root } from "../support/processes.ts";
import { spend, spending } from "../support/spending.js";
import { sqliteStore, stores, tempFolder } from "../support/stores.ts";

async function withSpending(store) {
  const site = await store.site();
  const engine = await site.open({ projections: [spend] });
  await engine.append(spending(3));
  return { ...site, engine, ...commandOn(site.address) };
}

describe.each(stores)("an operator's commands on $name", (store) => {
  test("status shows the head, a projection that it cannot define and a consumer's lag", async () => {
    const { engine, text } = await withSpending(store);
    const consumer = engine.consume({ name: "mailer" }, () => {});
    await consumer.waitFor();
    await consumer.stop();
    await engine.append(spending(2));

    const status = await text("status");

    expect(status).toMatch(/^head +5$/m);
    expect(status).toMatch(/^spend +1 +5 +0 +not defined here$/m);
    expect(status).toMatch(/^mailer +default\/default +3 +2$/m);
  });

  test("rebuild --drop-old drops the version that the config has left behind", async () => {
    const { json } = await withSpending(store);
    const config = join(tempFolder(), "config.mjs");
    writeFileSync(
      config,
      `import { spendWith } from "${root}test/support/spending.js";
       export default { projections: [spendWith({ version: 2 })] };`,
    );
    expect(await json("rebuild", "spend", "--config", config, "--drop-old")).toMatchObject([
      { rebuilt: [{ name: "spend", version: 2 }], dropped: [{ name: "spend", version: 1 }] },
    ]);
  });
});

describe("an operator's commands", () => {
  test("backup makes a store that opens with the same hash", async () => {
    const { engine, text } = await withSpending(sqliteStore);
    const copy = await sqliteStore.site();
    await text("backup", copy.address);
    expect((await (await copy.open()).status()).hash).toBe((await engine.status()).hash);
  });

  test("progress goes to a terminal's stderr, and stdout keeps to the result", async () => {
    const { address } = await withSpending(sqliteStore);
    const asTerminal = "--import=data:text/javascript,process.stderr.isTTY=true";
    const { stderr, lines } = await finished(
      node([asTerminal, "dist/cli.js", "rebuild", "--json", "--db", address]),
    );
    expect(stderr).toMatch(/rebuild .* \d+%/);
    expect(lines()).toMatchObject([{ seq: 3 }]);
  });

  test.each([[[]], [["claim"]]])("help for %j gives examples, and exits 0", async (command) => {
    expect(await cli([...command, "--help"])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Examples?:\n +foldwork /),
    });
  });
});
