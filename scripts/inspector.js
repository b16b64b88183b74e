// Builds the inspector into one module, so that it needs no file beside it wherever the handler is bundled.
import { hash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import license from "rollup-plugin-license";
import { Rolldown } from "tsdown";

const folder = "packages/http/inspector";

export async function buildInspector() {
  let notices = "";
  const keep = (libraries) => {
    notices = libraries.map((library) => library.text()).join("\n\n");
  };
  const { output } = await Rolldown.build({
    input: `${folder}/main.tsx`,
    platform: "browser",
    tsconfig: `${folder}/tsconfig.json`,
    plugins: [license({ thirdParty: { output: keep } })],
    checks: { pluginTimings: false },
    output: { format: "iife", minify: true, comments: false },
    write: false,
  });
  const script = `${output[0].code}\n/*\n${notices.replaceAll("*/", "")}\n*/`.replaceAll("\r", "");
  if (/<\/script|<!--/i.test(script))
    throw new Error("the inspector's script would end its element");
  const style = readFileSync(`${folder}/style.css`, "utf8").replaceAll("\r", "");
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
  writeFileSync("packages/http/src/page.js", exported.join(""));
}
