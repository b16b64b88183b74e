// Builds the console into one module, so that it needs no file beside it wherever the handler is bundled.
import { hash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import license from "rollup-plugin-license";
import { Rolldown } from "tsdown";

const folder = "packages/console/src";
const styles = [
  "node_modules/uplot/dist/uPlot.min.css",
  ...["base", "shell", "parts", "graph"].map((name) => `${folder}/styles/${name}.css`),
];

export async function buildConsole() {
  let notices = "";
  const keep = (libraries) => {
    notices = libraries.map((library) => library.text()).join("\n\n");
  };
  const { output } = await Rolldown.build({
    input: `${folder}/main.tsx`,
    platform: "browser",
    tsconfig: "packages/console/tsconfig.json",
    plugins: [license({ thirdParty: { output: keep } })],
    // The client's modules lead to some that need Node. None of that code may be left in the page.
    external: [/^node:/, "@opentelemetry/api"],
    treeshake: {
      moduleSideEffects: (id, isExternal) => !isExternal && id.includes("/console/src/main"),
    },
    checks: { pluginTimings: false },
    output: { format: "iife", minify: true, comments: false },
    write: false,
  });
  const needed = output[0].imports.find((name) => name.startsWith("node:"));
  if (needed) throw new Error(`the console would need ${needed}`);
  const script = `${output[0].code}\n/*\n${notices.replaceAll("*/", "")}\n*/`.replaceAll("\r", "");
  if (/<\/script|<!--/i.test(script)) throw new Error("the console's script would end its element");
  const style = styles.map((path) => readFileSync(path, "utf8").replaceAll("\r", "")).join("\n");
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>Foldwork</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body><script>${script}</script></body>
</html>`;
  const only = (text) => `'sha256-${hash("sha256", text, "base64")}'`;
  const policy = `default-src 'none'; script-src ${only(script)}; style-src ${only(style)}; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'`;
  const exported = Object.entries({ html, policy }).map(
    ([name, text]) => `export const ${name} = ${JSON.stringify(text)};\n`,
  );
  writeFileSync("packages/console/page.js", exported.join(""));
}
