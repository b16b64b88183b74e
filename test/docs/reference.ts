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

const names = (fields) => fields.map(({ name, required }) => (required ? name : `${name}?`));

/** Lists the fields, with a word in place of each of the `groups` that they have in full. */
function fieldNames(fields, groups = {}) {
  let rest = names(fields);
  const found = Object.entries(groups).filter(([, group]) => {
    if (!group.every((name) => rest.includes(name))) return false;
    rest = rest.filter((name) => !group.includes(name));
    return true;
  });
  return [...found.map(([word]) => `_${word}_`), ...rest.map(code)].join(", ");
}

const itemFields =
  "description priority labels notBefore snoozedUntil dueAt refs data retry requires assignedTo";
const inputGroups = {
  fields: itemFields.split(" ").map((name) => `${name}?`),
  range: ["equals?", "gt?", "gte?", "lt?", "lte?"],
  page: ["limit?", "after?"],
  reach: ["allNamespaces?", "allRealms?"],
};
const facts = ["id", "labels", "priority", "owner", "claimedAt", "scheduleId?", "job?", "group?"];

/** The legend for the words that stand for groups of an operation's fields. */
export const groups = () =>
  Object.entries(inputGroups)
    .map(([word, group]) => `- _${word}_: ${codes(group)}`)
    .join("\n");

function resultOf({ gives: { title, as, optional } }) {
  if (!title) return as === "one" ? "" : capital(as);
  const forms = {
    one: `${title}${optional ? "?" : ""}`,
    list: `${title}[]`,
    page: `Page<${title}>`,
  };
  return code(forms[as]);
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
          fieldNames(one.fields, inputGroups),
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
    .map(({ route, name }) => [code(route.replace(":id", "ID")), code(name)]);
  return table(["Route", "Query"], rows);
}

/** Flags that cli.md explains. */
const common = new Set(["--actor", "--request-id", "--at"]);

function flagsOf(command) {
  const help = command.createHelp();
  return command.options
    .filter(({ long, hidden }) => !hidden && !common.has(long))
    .map((option) => {
      const said = help.optionDescription(option).replace("; may be repeated", "");
      const repeats = said === help.optionDescription(option) ? "" : "…";
      const line = `- ${code(option.flags + repeats)}${said && `: ${said}`}`;
      return { line, long: option.long, mandatory: option.mandatory };
    });
}

const allCommands = (parent) => parent.commands.flatMap((one) => [one, ...allCommands(one)]);

/** For each flag that several commands describe alike, its most frequent description. */
function sharedFlags() {
  const flags = allCommands(createProgram()).flatMap(flagsOf);
  const uses = (line) => flags.filter((flag) => flag.line === line).length;
  const shared = new Map();
  for (const { long, line } of flags)
    if (uses(line) > Math.max(1, uses(shared.get(long)))) shared.set(long, line);
  return shared;
}

export const flags = () => [...sharedFlags().values()].sort().join("\n");

export function commands(_, parent = createProgram(), above = [], shared = sharedFlags()) {
  return parent.commands
    .map((command) => {
      const words = [...above, command.name()];
      const parts = command.registeredArguments.map((one) => {
        const name = `${one.name().toUpperCase()}${one.variadic ? "…" : ""}`;
        return one.required ? name : `[${name}]`;
      });
      const all = flagsOf(command);
      const isShared = ({ long, line }) => shared.get(long) === line;
      const sentence = (verb, some) =>
        some.length > 0 ? ` ${verb} ${codes(some.map(({ long }) => long))}.` : "";
      const needed = all.filter(({ mandatory }) => mandatory);
      const taken = all.filter((flag) => isShared(flag) && !flag.mandatory);
      const own = all.filter((flag) => !isShared(flag));
      return [
        `${"#".repeat(words.length + 1)} ${code([...words, ...parts].join(" "))}`,
        `${capital(command.description())}.${sentence("Needs", needed)}${sentence("Takes", taken)}`,
        own.map(({ line }) => line).join("\n"),
        commands(_, command, words, shared),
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
      return [
        code(type),
        code(name),
        comment.replace(/\n \*/g, "").trim(),
        fieldNames(fields, { facts }),
      ];
    });
  return table(["Type", "Export", "When", "Data"], rows);
}
