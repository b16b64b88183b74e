#!/usr/bin/env node
// From Node 22 on, the compile cache saves later runs from compiling the command again. It covers
// only the modules that load after this call, so everything else is imported dynamically.
import module from "node:module";

(module as { enableCompileCache?(): unknown }).enableCompileCache?.();

const { main } = await import("./main.ts");
await main();
