// What the executor and its supervisors know of an attempt lies in JSON files, named by dispatch id.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname } from "node:path";

/** Gives `undefined` if there is no such file. */
export function read(path) {
  return fs.existsSync(path) ? JSON.parse(fs.readFileSync(path, "utf8")) : undefined;
}

/** The file appears whole, and the first writer wins. Says whether that was this one. */
export function writeOnce(path, value) {
  const draft = `${path}.${randomUUID()}`;
  fs.writeFileSync(draft, JSON.stringify(value), { flush: true });
  try {
    fs.linkSync(draft, path);
  } catch (error) {
    if (error.code === "EEXIST") return false;
    throw error;
  } finally {
    fs.rmSync(draft);
  }
  const folder = fs.openSync(dirname(path), "r");
  fs.fsyncSync(folder);
  fs.closeSync(folder);
  return true;
}

/** The files of one attempt, from the path that they all start with. */
export const filesAt = (base) => ({
  request: `${base}.request`,
  receipt: `${base}.receipt`,
  cancel: `${base}.cancel`,
  result: `${base}.result`,
});
