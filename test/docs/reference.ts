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

const names = (fields) => fields.map(({ name, required }) => (required ? name : `${name}?`));

/** Lists the fields, with a word in place of each of the `groups` that they have in full. */
function fieldNames(fields, groups = {}) {
  return grouped(names(fields), groups);
}

function grouped(all, groups) {
  let rest = all;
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
const flagGroups = {
  fields: "description priority not-before snooze due refs data require assigned-to"
    .split(" ")
    .map((name) => `--${name}`),
  range: ["--equals", "--gt", "--gte", "--lt", "--lte"],
  reach: ["--all-namespaces", "--all-realms"],
};
export const usualExportOf = (type) =>
  type
    .replace(/^foldwork\./, "")
    .split(/[._]/)
    .map(capital)
    .join("");
const facts = ["id", "labels", "priority", "owner", "claimedAt", "scheduleId?", "job?", "group?"];

/** The legend for the words that stand for groups of an operation's fields. */
export const groups = () =>
  Object.entries(inputGroups)
    .map(
      ([word, group]) =>
        `- _${word}_: ${codes(group)}${flagGroups[word] ? `; as flags, ${codes(flagGroups[word])}` : ""}`,
    )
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

/** Each operation with its command, by module, and then the commands that are no operation. */
export function operations() {
  const shared = sharedFlags();
  const unlisted = new Map(leafCommands(createProgram()));
  const entryOf = (one) => {
    const words = wordsOf(one).join(" ");
    const [input, result] = [fieldNames(one.fields, inputGroups), resultOf(one)];
    const command = unlisted.get(words);
    unlisted.delete(words);
    const signature = `**${code(one.name)}**(${input})${result && ` → ${result}`}, ${one.right}`;
    const usage = command ? usageOf(words, command, shared, one) : `${code(`foldwork ${words}`)}`;
    return `- ${signature}: ${one.summary}.\\\n  ${usage}`;
  };
  const all = describeOperations();
  const moduleOf = ({ name }) => name.split(".")[0];
  const modules = [...new Set(all.map(moduleOf))].map(
    (module) =>
      `## ${module}\n\n${all
        .filter((one) => moduleOf(one) === module)
        .map(entryOf)
        .join("\n")}`,
  );
  const others = [...unlisted].map(([words, command]) => `- ${usageOf(words, command, shared)}`);
  return [...modules, `## Other commands\n\n${others.join("\n")}`].join("\n\n");
}

export function routes() {
  const rows = describeOperations()
    .filter(({ route }) => route)
    .sort((a, b) => (a.route < b.route ? -1 : 1))
    .map(({ route, name }) => [code(route.replace(":id", "ID")), code(name)]);
  return rows.map(([route, name]) => `- ${route}: ${name}`).join("\n");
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

/** The rule that operations.md states. */
const usualFlagOf = ({ name, many }) =>
  `--${name.replace(many ? /(?<!statu)s$/ : /Ms$/, "").replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

const leafCommands = (parent, above = []) =>
  parent.commands.flatMap((one) => {
    const words = [...above, one.name()];
    return one.commands.length > 0 ? leafCommands(one, words) : [[words.join(" "), one]];
  });

/** A command's arguments and flags, and what its description adds to its operation's `summary`. */
function usageOf(words, command, shared, { summary, fields } = {}) {
  const parts = command.registeredArguments.map((one) => {
    const name = `${one.name().toUpperCase()}${one.variadic ? "…" : ""}`;
    return one.required ? name : `[${name}]`;
  });
  const all = flagsOf(command);
  const isShared = ({ long, line }) => shared.get(long) === line;
  const longs = (some) => some.map(({ long }) => long);
  const usage = code(
    ["foldwork", words, ...parts, ...longs(all.filter((flag) => flag.mandatory))].join(" "),
  );
  const optional = longs(all.filter((flag) => isShared(flag) && !flag.mandatory));
  const positionals = command.registeredArguments.map((one) => `--${one.name()}`);
  const usual = fields?.filter(({ name }) => name !== "after").map(usualFlagOf) ?? [];
  const isUsual =
    usual.every((flag) => [...longs(all), ...positionals].includes(flag)) &&
    optional.every((flag) => usual.includes(flag) || flag === "--limit");
  const taken = fields && isUsual ? "" : grouped(optional, flagGroups);
  const description = capital(command.description());
  const extra = description === summary ? "" : description.replace(`${summary}; `, "");
  const described = extra && `. ${capital(extra)}.`;
  const own = all.filter((flag) => !isShared(flag)).map(({ line }) => `  ${line}`);
  return [`${usage}${taken && `, ${taken}`}${described}`, ...own].join("\n");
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
      const exportedAs = name === usualExportOf(type) ? "" : `, exported as ${code(name)}`;
      const when = comment.replace(/\n \*/g, "").trim();
      return `- **${code(type)}**(${fieldNames(fields, { facts })})${exportedAs}: ${when}`;
    });
  return rows.join("\n");
}
