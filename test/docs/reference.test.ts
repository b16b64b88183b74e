// The reference is written by this test: `npm run docs` brings it up to date, and any other run
// fails if it is stale. A part is what lies between `<!-- generated: NAME -->` and `<!-- end -->`.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../support/processes.ts";
import { events, flags, groups, operations, routes } from "./reference.ts";

const parts = { events, flags, groups, operations, routes };
const marked = /(<!-- generated: (\w+) ?(\w*) -->\n)[\s\S]*?(<!-- end -->)/g;

const biome = join(root, "node_modules/@biomejs/biome/bin/biome");
const formatted = (input) =>
  execFileSync(process.execPath, [biome, "format", "--stdin-file-path=page.md"], {
    input,
    cwd: root,
    encoding: "utf8",
  });

test.each(["operations", "http", "events"])(
  "docs/reference/%s.md is up to date; if not, run npm run docs",
  async (page) => {
    const path = join(root, `docs/reference/${page}.md`);
    const text = readFileSync(path, "utf8");
    expect(text).toMatch(marked);
    const fresh = text.replace(
      marked,
      (_, start, part, of, end) => `${start}\n${parts[part](of)}\n\n${end}`,
    );
    await expect(formatted(fresh)).toMatchFileSnapshot(path);
  },
);
