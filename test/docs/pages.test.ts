// Checks README.md and every page under docs/.
//
// A `ts` sample that starts with an import begins a program, and any other continues the one above.
// A line `console.log(value); // => literal` is checked against what it gives. A program with a
// sample fenced as `ts no-run`, such as one that needs a server, is only compiled.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as foldwork from "foldwork";
import { expect, test } from "vitest";
import { createProgram } from "../../packages/cli/src/program.ts";
import { commandOn } from "../support/cli.ts";
import { compile } from "../support/compile.ts";
import { finished, node, root } from "../support/processes.ts";
import { sqliteStore } from "../support/stores.ts";
import { usualExportOf } from "./reference.ts";

const read = (page) => readFileSync(join(root, page), "utf8");
const docs = readdirSync(join(root, "docs"), { recursive: true })
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);
const pages = ["README.md", "CHANGELOG.md", ...docs];
const fences = /^```(.*)\n([\s\S]*?)^```$/gm;
const proseOf = (page) => read(page).replace(fences, "");

/** Prose becomes blank lines, so the compiler's line numbers are those of the page. */
function programsOf(page) {
  const text = read(page);
  const programs = [];
  for (const { 1: info, 2: code, index } of text.matchAll(fences)) {
    const [language, ...flags] = info.split(" ");
    if (language !== "ts" && language !== "typescript") continue;
    const start = text.slice(0, index).split("\n").length;
    if (code.startsWith("import ") || programs.length === 0) {
      programs.push({ name: `${page.replaceAll("/", "-")}-${start}`, lines: [], runs: true });
    }
    const program = programs.at(-1);
    if (flags.includes("no-run")) program.runs = false;
    for (const [offset, line] of code.split("\n").entries()) {
      program.lines[start + offset] = line.replace(
        /console\.log\((.+)\); \/\/ => (.+)$/,
        (_, value, shown) => `expectSample(${start + offset + 1}, ${value}, ${shown});`,
      );
    }
  }
  return programs;
}

function linksOf(page) {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, "");
  const targets = [...prose.matchAll(/\]\(([^)\s]+)[^)]*\)/g)].map(([, target]) => target);
  return targets.filter((target) => !/^[a-z]+:/.test(target));
}

function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("every sample compiles, runs and gives the values that it shows", async () => {
  const programs = pages.flatMap(programsOf);
  expect(programs).not.toEqual([]);
  const { errors, out } = await compile({
    "expect.d.ts": "declare function expectSample(line: number, a: unknown, b: unknown): void;",
    ...Object.fromEntries(programs.map(({ name, lines }) => [`${name}.ts`, lines.join("\n")])),
  });
  expect(errors).toBe("");

  const files = programs.filter(({ runs }) => runs).map(({ name }) => join(out, `${name}.js`));
  const { code, stderr } = await finished(node(["test/scripts/run-samples.js", ...files]));
  expect(code, stderr).toBe(0);
}, 120_000);

test("every relative link leads to a file, and to a heading that it has", () => {
  const broken = pages.flatMap((page) =>
    linksOf(page)
      .filter((link) => {
        const [path, anchor] = link.split("#");
        const target = path === "" ? page : join(dirname(page), path);
        if (!existsSync(join(root, target))) return true;
        return anchor !== undefined && !anchorsOf(target).includes(anchor);
      })
      .map((link) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test("every command that a page names exists, with its flags", () => {
  const program = createProgram();
  const mentions = pages.flatMap((page) =>
    [...read(page).matchAll(/(?:^|[`(|&] ?|npx )foldwork ([a-z][^`|&#>)\n]*)/gm)].map(
      ([, line]) => ({
        page,
        words: line.split(" -- ")[0].trim().split(/\s+/),
      }),
    ),
  );
  const unknown = mentions.flatMap(({ page, words }) => {
    let command = program;
    for (const word of words) {
      if (command.commands.length === 0 || !/^[a-z]/.test(word)) break;
      command = command.commands.find((one) => one.name() === word);
      if (!command) return [`${page}: ${words.join(" ")}`];
    }
    const known = [...program.options, ...command.options].map(({ long }) => long);
    return words
      .filter((word) => /^--[a-z]/.test(word) && !known.includes(word))
      .map((flag) => `${page}: ${command.name()} ${flag}`);
  });

  expect(mentions.length).toBeGreaterThan(100);
  expect(unknown).toEqual([]);
});

test("the manual's contents link to every page", () => {
  const links = linksOf("docs/README.md").map((link) => `docs/${link}`);
  expect(docs.filter((page) => !links.includes(page))).toEqual(["docs/README.md"]);
});

test("the catalogue has a row for each built-in event that is exported, and for no other", () => {
  const exported = Object.entries(foldwork)
    .filter(([, value]) => "upcast" in Object(value))
    .map(([name, { type }]) => `${type} ${name}`);
  const rows = read("docs/reference/events.md").matchAll(
    /^- \*\*`([\w.]+)`\*\*\(.*?\)(?:, exported as `(\w+)`)?:/gm,
  );
  expect([...rows].map(([, type, name = usualExportOf(type)]) => `${type} ${name}`).sort()).toEqual(
    exported.sort(),
  );
});

test("the walk through the command, in its help and on its page, works as typed", async () => {
  const { text } = commandOn((await sqliteStore.site()).address);
  const walkIn = (source) =>
    [...source.matchAll(/^ *foldwork (\w.*?)(?: +#.*)?$/gm)].map(([, line]) => line);
  const walk = walkIn(await text("--help"));
  expect(walkIn(read("docs/reference/cli.md").split("\n## ")[0])).toEqual(walk);
  for (const line of walk.filter((line) => !line.includes("--follow"))) {
    await text(...line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', "")));
  }
  expect(await text("ready")).toContain("Build");
});
