// Sample data that is kept beside the repository, not in it.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { root } from "./processes.ts";

export const sampleData = process.env.FOLDWORK_SAMPLES ?? join(root, "..", "shared", "data");

/** For `describe.skipIf`. It says so when the data is missing. */
export function lacksSampleData(suite) {
  if (existsSync(sampleData)) return false;
  console.warn(`skipped: ${suite}, since there is no ${sampleData}`);
  return true;
}
