import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compile } from "../support/compile.ts";
import { root } from "../support/processes.ts";

const sourcesIn = (folder) =>
  readdirSync(join(root, folder))
    .filter((name) => /(?<!\.test|\.slow)\.[jt]s$/.test(name))
    .map((name) => [name, readFileSync(join(root, folder, name), "utf8")]);

test("the published types refuse each marked mistake, and accept the examples", async () => {
  const files = [...sourcesIn("test/types"), ...sourcesIn("examples")];
  expect((await compile(Object.fromEntries(files))).errors).toBe("");
}, 120_000);

test("with exactOptionalPropertyTypes, zod's schemas fit, and an error names what an index takes", async () => {
  const program = `
    import { defineCommand, defineEvent, defineJob, defineProjection, defineRecords, type Engine } from "foldwork";
    import { z } from "zod";
    declare const engine: Engine;
    const schema = z.object({ team: z.string(), note: z.string().optional() });
    const Noted = defineEvent({ type: "noted", schema, stream: ({ team }) => team });
    const job = defineJob({ name: "job", input: schema, output: schema, run: (input) => input });
    engine.jobs.enqueue(job, { team: "a" });
    engine.workers.jobs({ owner: "w" }, [job]);
    engine.execute(defineCommand({ name: "note", input: schema, run: ({ emit }, input) => emit(Noted.of(input)) }), { team: "a" });
    engine.records(defineRecords({ name: "note", schema })).create({ team: "a" });
    engine.items.create({ title: "a", data: schema.parse({}) });
    const notes = defineProjection({ name: "notes", version: 1, initial: () => ({ n: 0 }), indexes: { byN: (row) => [row.n] } });
    engine.projection(notes.on(Noted, { reduce() {} })).list({ index: "byN", equals: ["one"] });`;
  const { errors } = await compile({ "exact.ts": program }, { exactOptionalPropertyTypes: true });
  expect(errors.match(/^exact\.ts\(\d+/gm), errors).toEqual(["exact.ts(14"]);
  expect(errors).toMatch(/not assignable to type '(number|readonly \[)/);
  expect(errors).not.toContain("never");
}, 120_000);
