import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { range } from "../support/observe.ts";
import { root, startCli } from "../support/processes.ts";
import { Spent, spend } from "../support/spending.js";
import { collect, stores, tempFolder } from "../support/stores.ts";

const lineOf = (cents) =>
  JSON.stringify({ type: Spent.type, data: { team: "core", cents }, at: "2019-03-01T09:30:00Z" });

describe.each(stores)("foldwork import-events on $name", (store) => {
  async function setUp(text) {
    const [site, folder] = [await store.site(), tempFolder()];
    const [file, config] = ["legacy.jsonl", "config.mjs"].map((name) => join(folder, name));
    writeFileSync(file, text);
    writeFileSync(
      config,
      `import { spend } from ${JSON.stringify(`${root}test/support/spending.js`)}; export default { projections: [spend] };`,
    );
    const engine = await site.open({ projections: [spend] });
    return {
      site,
      engine,
      file,
      args: ["import-events", file, "--config", config],
      ...commandOn(site.address),
    };
  }

  test("killed at random points, it ends with each event once and in order", async () => {
    const count = 30_000;
    const { site, engine, args, json } = await setUp(range(1, count).map(lineOf).join("\n"));
    for (const delayMs of fc.sample(fc.nat(60), { seed: 1, numRuns: 5 })) {
      const head = await engine.head();
      if (head >= count) break;
      const running = startCli([...args, "--db", site.address]);
      await expect.poll(engine.head, { timeout: 60_000, interval: 2 }).toBeGreaterThan(head);
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      await running.kill();
    }
    const [{ imported, skipped }] = await json(...args);
    expect([imported + skipped, skipped > 0]).toEqual([count, true]);
    expect(
      (await collect(engine.events({ types: [Spent] }))).map(({ data }) => data.cents),
    ).toEqual(range(1, count));
    expect((await engine.verify()).ok).toBe(true);
  }, 180_000);

  test("names a bad line, in a file as Windows saves it", async () => {
    const textWith = (third) => `\uFEFF${[lineOf(1), "", third].join("\r\n")}\r\n`;
    const { engine, file, args, run, text } = await setUp(textWith(lineOf("two")));
    expect((await run(args)).stderr).toMatch(/line 3: .*cents/);
    writeFileSync(file, textWith("{oops"));
    expect((await run(args)).stderr).toMatch(/line 3: it is not JSON/);
    writeFileSync(file, textWith(lineOf(2)));
    expect(await text(...args, "--realm", "acme")).toBe("Imported 2 events; 0 already there.\n");
    expect(await engine.scope({ realm: "acme" }).projection(spend).get("core")).toEqual({
      cents: 3,
    });
  });
});
