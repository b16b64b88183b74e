// Writes the catalogue of operations as data, so that `--help` need not load the engine.
import { writeFileSync } from "node:fs";
import { importSource } from "./import-source.js";

const folder = "packages/engine/src/api/catalogue";

export async function buildCatalogue() {
  const { describeOperations } = await importSource(`${folder}/describe.ts`);
  const text = JSON.stringify(JSON.stringify(describeOperations()));
  writeFileSync(`${folder}/data.js`, `export const operations = JSON.parse(${text});\n`);
}
