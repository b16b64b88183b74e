import { describe, expect, test } from "vitest";
import { z } from "zod";
import { wordsOf } from "../../packages/cli/src/derive/flags.ts";
import { createProgram } from "../../packages/cli/src/program.ts";
import { allOperations } from "../../packages/engine/src/access/registry.ts";
import { describeOperations } from "../../packages/engine/src/api/catalogue/describe.ts";
import { modules } from "../../packages/machines/src/index.ts";
import { problemOf } from "../../scripts/check-layers.js";
import { served } from "../support/http.ts";
import { sqliteStore } from "../support/stores.ts";

test("every operation has a name of its own, a summary, a right, and schemas that convert", () => {
  const all = allOperations();
  expect(new Set(all.map(({ name }) => name)).size).toBe(all.length);
  for (const { name, kind, right, summary, input, output } of all) {
    expect(summary, name).toMatch(/^[A-Z].+[^.]$/);
    expect(
      kind === "query" ? ["read", "admin"] : ["comment", "work", "hold", "review", "admin"],
      name,
    ).toContain(right);
    expect(() => z.toJSONSchema(input, { io: "input" }), name).not.toThrow();
    expect(() => z.toJSONSchema(output), name).not.toThrow();
  }
});

test("an operation is named for its module and its method", () => {
  for (const [module, operations] of Object.entries(modules)) {
    for (const [method, { name }] of Object.entries(operations)) {
      expect(name).toBe(`${module}.${method}`);
    }
  }
});

test("an operation declares the traits that its input calls for", () => {
  const subjects = { items: "item", jobs: "item", runs: "run", "attention.act": "binding" };
  for (const [module, operations] of Object.entries(modules)) {
    for (const { name, kind, args, input, hasWork, ...traits } of Object.values(operations)) {
      if (kind === "query") continue;
      const fields = Object.keys(input.shape ?? {});
      if (["id", "dispatchId", "bindingId"].includes(args?.[0]))
        expect(traits.subject, name).toBe(subjects[module]);
      if (subjects[module] === "item" && fields.includes("parent"))
        expect(traits.createsItems, name).toBe(true);
      expect(traits.waits === "waitMs", name).toBe(fields.includes("waitMs"));
      expect(traits.waits === "waitMs", name).toBe(hasWork !== undefined);
      expect(traits.claims ?? false, name).toBe(/\.claim/.test(name));
      expect(traits.repeatable ?? false, name).toBe(name.endsWith(".renew"));
    }
  }
});

test("every operation has a subcommand, whose flags say what they are for", () => {
  const program = createProgram();
  const unexplained = describeOperations().flatMap((operation) => {
    const command = wordsOf(operation).reduce(
      (parent, word) => parent?.commands.find((one) => one.name() === word),
      program,
    );
    if (!command) return [operation.name];
    return command.options
      .filter(({ description }) => !description)
      .map(({ long }) => `${operation.name} ${long}`);
  });
  expect(unexplained).toEqual([]);
});

test("every query answers over HTTP, and no command does", async () => {
  const { get } = await served(sqliteStore, {
    authorize: () => ({ allRealms: true, name: "op", role: "admin" }),
  });
  for (const { name, kind, fields } of describeOperations()) {
    if (name.includes("{name}") || /^(tokens|retention)\./.test(name)) continue;
    const { status, body } = await get(`/operations/${name}`);
    if (kind === "command") expect(body.error.message, name).toContain("there is no query");
    else {
      // Without its required fields, a query must name the first of them. This one needs one of two.
      const needed =
        name === "schedules.preview" ? "trigger" : fields.find(({ required }) => required)?.name;
      expect(status, name).toBe(needed ? 400 : 200);
      if (needed) expect(body.error.message, name).toContain(needed);
    }
  }
});

describe("lint", () => {
  test.each([
    ["machines", "modules/items/change.ts", "../attention/commands.ts"],
    ["machines", "kernel/due.ts", "../modules/items/rules.ts"],
    ["engine", "feeds/consumer.ts", "../workers/running-worker.ts"],
    ["engine", "workers/running-worker.ts", "../runs/api.ts"],
    ["engine", "attic/old.ts", "../async/time.ts"],
    ["projections", "kernel/fold.ts", "@foldwork/machines"],
    ["cli", "program.ts", "../../engine/src/index.ts"],
  ])("refuses in %s/%s an import of %s", (name, file, imported) => {
    expect(problemOf(name, file, imported)).toEqual(expect.any(String));
  });

  test.each([
    ["machines", "modules/attention/commands.ts", "../items/commands.ts"],
    ["machines", "modules/edges/propagator.ts", "../items/rules.ts"],
    ["engine", "runs/api.ts", "../workers/running-worker.ts"],
  ])("allows in %s/%s an import of %s", (name, file, imported) => {
    expect(problemOf(name, file, imported)).toBeUndefined();
  });
});
