// The generated parts of the manual, as Markdown.

import { readFileSync } from "node:fs";
import { z } from "zod";
import { wordsOf } from "../../packages/cli/src/derive/flags.ts";
import { createProgram } from "../../packages/cli/src/program.ts";
import { describeOperations } from "../../packages/engine/src/api/catalogue/describe.ts";
import * as exported from "../../packages/events/src/index.ts";
import { root } from "../support/processes.ts";

const definitions = { ...exported };
const code = (text) => `\`${text}\``;
const codes = (texts) => texts.map(code).join(", ");
const capital = (text) => text.replace(/^./, (letter) => letter.toUpperCase());

function table(heads, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [heads, heads.map(() => "---"), ...rows].map(line).join("\n");
}

const fieldNames = (fields) =>
  codes(fields.map(({ name, required }) => (required ? name : `${name}?`)));

function resultOf({ gives: { title, as, optional } }) {
  if (!title) return as === "one" ? "" : `A ${as}`;
  return as === "one"
    ? `${code(title)}${optional ? " or nothing" : ""}`
    : `A ${as} of ${code(title)}`;
}

export function operations() {
  const all = describeOperations();
  const moduleOf = ({ name }) => name.split(".")[0];
  return [...new Set(all.map(moduleOf))]
    .map((module) => {
      const rows = all
        .filter((one) => moduleOf(one) === module)
        .map((one) => [
          code(one.name),
          one.summary,
          one.right,
          fieldNames(one.fields),
          resultOf(one),
          code(wordsOf(one).join(" ")),
        ]);
      return `## ${module}\n\n${table(["Operation", "Does", "Right", "Input", "Gives", "Command"], rows)}`;
    })
    .join("\n\n");
}

export function routes() {
  const rows = describeOperations()
    .filter(({ route }) => route)
    .sort((a, b) => (a.route < b.route ? -1 : 1))
    .map(({ route, name, summary, fields, args }) => [
      code(route.replace(":id", "ID")),
      code(name),
      summary,
      codes(
        fields
          .map((field) => field.name)
          .filter((one) => !route.includes(":id") || one !== args[0]),
      ),
    ]);
  return table(["Route", "Query", "Does", "Parameters"], rows);
}

/** Flags that many commands have, which the page explains once. */
const common = new Set(["--actor", "--request-id", "--at"]);

export function commands(_, parent = createProgram(), above = []) {
  return parent.commands
    .map((command) => {
      const words = [...above, command.name()];
      const parts = command.registeredArguments.map((one) => {
        const name = `${one.name().toUpperCase()}${one.variadic ? "…" : ""}`;
        return one.required ? name : `[${name}]`;
      });
      const help = command.createHelp();
      const flags = command.options
        .filter(({ long, hidden }) => !hidden && !common.has(long))
        .map((option) => {
          const said = [help.optionDescription(option), option.mandatory && "(required)"]
            .filter(Boolean)
            .join(" ");
          return `- ${code(option.flags)}${said && `: ${said}`}`;
        });
      const heading = `${"#".repeat(words.length + 1)} ${code([...words, ...parts].join(" "))}`;
      return [
        heading,
        `${capital(command.description())}.`,
        flags.join("\n"),
        commands(_, command, words),
      ]
        .filter(Boolean)
        .join("\n\n");
    })
    .join("\n\n");
}

/** The events of one module. Each one's doc comment says when it is appended. */
export function events(module) {
  const source = readFileSync(`${root}packages/events/src/modules/${module}.ts`, "utf8");
  const rows = [...source.matchAll(/\/\*\*((?:(?!\*\/)[\s\S])*)\*\/\nexport const (\w+)/g)]
    .filter(([, , name]) => "upcast" in Object(definitions[name]))
    .map(([, comment, name]) => {
      const { type, schema } = definitions[name];
      const { properties, required = [] } = z.toJSONSchema(schema, { unrepresentable: "any" });
      const fields = Object.keys(properties).map((name) => ({
        name,
        required: required.includes(name),
      }));
      return [code(type), code(name), comment.replace(/\n \*/g, "").trim(), fieldNames(fields)];
    });
  return table(["Type", "Export", "When", "Data"], rows);
}
