// The command's part in a deploy, and one source file as several tools build it.
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "rolldown";
import ts from "typescript";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { finished, node, root } from "../support/processes.ts";
import { stores, tempFolder } from "../support/stores.ts";

const definitions = (factor) => `
import { defineEvent, defineJob, defineProjection } from "foldwork";
import { z } from "zod";
enum Rate { Factor = ${factor} }
export const Spent = defineEvent({ type: "cost.spent", schema: z.object({ cents: z.int() }), stream: () => "core" });
export const spend = defineProjection({ name: "spend", version: 1, initial: (): { cents: number } => ({ cents: 0 }) }).on(Spent, {
  reduce(row, event) {
    const amount: number = event.data.cents * ${factor};
    row.cents += amount;
  },
});
const mail = defineJob({ name: "mail", run: () => Rate.Factor });
export default { projections: [spend], jobs: [mail] };
`;

const application = `${definitions(1)}
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { sqlite } from "foldwork/sqlite";
const address = process.argv[2];
const engine = await openEngine({ store: address.startsWith("postgres") ? postgres(address) : sqlite(address), projections: [spend] });
await engine.append(Spent.of({ cents: 1 }));
console.log(JSON.stringify(await engine.projection(spend).get("core")));
await engine.close();
`;

/** A project that has Foldwork installed. Returns a function that writes a file into it. */
function project() {
  const folder = tempFolder();
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/foldwork"));
  symlinkSync(`${root}node_modules/zod`, join(folder, "node_modules/zod"));
  const write = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  write("package.json", '{"type":"module"}');
  return write;
}

describe.each(stores)("on $name", (store) => {
  test("the same definitions through tsx, tsc and a minifier cause no rebuild", async () => {
    const [site, write] = [await store.site(), project()];
    const source = write("app.ts", application);
    const compiled = write(
      "tsc.js",
      ts.transpileModule(application, { compilerOptions: { target: "es2022", module: "esnext" } })
        .outputText,
    );
    const { output } = await build({
      input: source,
      external: [/^foldwork/, "zod"],
      write: false,
      output: { minify: true },
    });
    const builds = [["--import", "tsx", source], [compiled], [write("min.js", output[0].code)]];
    const [tables, fingerprints] = [new Set(), new Set()];
    for (const [place, args] of [...builds, ...builds].entries()) {
      const { stdout, stderr } = await finished(node([...args, site.address], { cwd: root }));
      expect(stderr).toBe("");
      expect(JSON.parse(stdout)).toEqual({ cents: place + 1 });
      tables.add(await site.table("spend"));
      const [{ value }] = await site.sql(
        "select value from foldwork_facts where name = 'fingerprints'",
      );
      fingerprints.add(JSON.parse(value.slice(value.indexOf("{")))["spend@1"].code);
    }
    expect(fingerprints.size).toBe(3);
    expect(tables.size).toBe(1);
  });

  test("the command rehearses a TypeScript config, and rebuilds only when it is asked", async () => {
    const [site, write] = [await store.site(), project()];
    await finished(
      node(["--import", "tsx", write("app.ts", application), site.address], { cwd: root }),
    );
    const { run, text, json } = commandOn(site.address);
    const [same, next] = [1, 3].map((factor) => [
      "--config",
      write(`${factor}.config.ts`, definitions(factor)),
    ]);
    expect(await text("rehearse", ...same)).toBe(
      "Rehearsed 1 event and 0 live jobs: no problems, and no row changes.\n",
    );
    const difference = "spend: 1 row changed\n  ~ core  cents: 1 -> 3  (event 1)\n";
    expect(await text("rehearse", ...next)).toContain(difference);
    expect(await text("rebuild", "spend", "--dry-run", ...next)).toContain(difference);
    expect(await text("rebuild", "--dry-run", ...next)).toContain(difference);

    const read = await run(["projection", "show", "spend", "core", "--json", ...next]);
    expect(read.stdout).toContain('"cents":1');
    expect(read.stderr).toContain("has rows that this code does not give");
    await text("rebuild", "spend", ...next);
    expect(await json("rehearse", ...next)).toMatchObject([{ ok: true, projections: [] }]);

    await text("job", "enqueue", "resize", "--id", "r");
    expect(await run(["rehearse", ...next])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/! no_definition in resize\n.*\n {2}at r\n/),
    });
    expect((await run(["rehearse"])).stderr).toContain("pass it with --config");
  });
});
