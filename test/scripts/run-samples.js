// Runs compiled samples one after another, each in an empty folder. They share this process because
// loading the package takes longer than a sample does.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { basename } from "node:path";
import { pathToFileURL } from "node:url";

const patienceMs = 20_000;

globalThis.expectSample = (line, actual, expected) => {
  try {
    assert.deepEqual(actual, expected);
  } catch (error) {
    throw new Error(`line ${line} shows another value than it gives. ${error.message}`);
  }
};

const fail = (problem) => {
  console.error(problem);
  process.exit(1);
};

for (const file of process.argv.slice(2)) {
  const name = basename(file, ".js");
  mkdirSync(`${file}.cwd`);
  process.chdir(`${file}.cwd`);
  const timer = setTimeout(fail, patienceMs, `${name} did not end`);
  try {
    await import(pathToFileURL(file).href);
  } catch (error) {
    console.error(`${name}:`, error);
    process.exitCode = 1;
  }
  clearTimeout(timer);
}
setTimeout(fail, 5000, "a sample left something running").unref();
