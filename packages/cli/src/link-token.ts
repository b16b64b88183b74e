// The token in the link that `serve` prints. It is kept among the user's own files, so that the link
// outlives a restart.

import { hash, randomBytes } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { warn } from "./output.ts";
import { messageOf } from "./text.ts";

/** Each store and scope has a token of its own, so a link to one realm never comes to show more. */
export async function linkToken(
  storeId: string,
  scope: object,
  isRenewed: boolean,
): Promise<string> {
  const token = randomBytes(24).toString("base64url");
  try {
    const folder = join(
      process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"),
      "foldwork",
    );
    const path = join(folder, `link-${hash("sha256", JSON.stringify([storeId, scope]))}`);
    const kept = isRenewed ? "" : await readFile(path, "utf8").catch(() => "");
    if (kept.length === token.length) return kept;
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await writeFile(path, token, { mode: 0o600 });
  } catch (error) {
    // The old token would be back after the next restart.
    if (isRenewed) throw error;
    warn(
      `this link lasts only until a restart, since its token cannot be kept: ${messageOf(error)}`,
    );
  }
  return token;
}
