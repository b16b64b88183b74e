import * as foldwork from "foldwork";
import { expect, test } from "vitest";
import { z } from "zod";
import { createProgram } from "../../packages/cli/src/program.ts";
import { routesOf } from "../support/http.ts";
import { sqliteStore } from "../support/stores.ts";

const expectSnapshot = (name, lines) =>
  expect(`${lines.join("\n")}\n`).toMatchFileSnapshot(`api/${name}.txt`);

const withoutHelp = (key, value) =>
  key === "description" && typeof value === "string" ? undefined : value;

test("the events have the schemas that were promised", async () => {
  const lines = Object.entries(foldwork)
    .filter(([, one]) => "upcast" in Object(one))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([name, { type, version, schema }]) => {
      const { properties, required = [] } = z.toJSONSchema(schema, { unrepresentable: "any" });
      const fields = Object.entries(properties).map(
        ([field, shape]) =>
          `  ${field}${required.includes(field) ? "" : "?"}: ${JSON.stringify(shape, withoutHelp)}`,
      );
      return [`${name}: ${type}, version ${version}`, ...fields];
    });
  await expectSnapshot("events", lines);
});

test("the command has the subcommands and flags that were promised", async () => {
  const describe = (command, above) => {
    const words = [...above, command.name()];
    const parts = command.registeredArguments.map((argument) => {
      const name = `${argument.name()}${argument.variadic ? "..." : ""}`;
      return argument.required ? `<${name}>` : `[${name}]`;
    });
    const flags = command.options.map(({ flags, mandatory, defaultValue }) => {
      const fallback = defaultValue === undefined ? "" : ` = ${JSON.stringify(defaultValue)}`;
      return `  ${flags}${mandatory ? " (required)" : ""}${fallback}`;
    });
    const below = command.commands.flatMap((one) => describe(one, words));
    return [[...words, ...parts].join(" "), ...flags, ...below];
  };
  await expectSnapshot("commands", describe(createProgram(), []));
});

test("the routes are those that were promised", async () => {
  await expectSnapshot("routes", routesOf(await (await sqliteStore.site()).open()).sort());
});
