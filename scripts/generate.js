// The build's first step: writes the two generated modules that the source imports.
import { buildCatalogue } from "./catalogue.js";
import { buildConsole } from "./console.js";

await buildCatalogue();
await buildConsole();
