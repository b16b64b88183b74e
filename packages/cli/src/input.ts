import { createReadStream } from "node:fs";
import { FoldworkError } from "@foldwork/engine";

/** The bytes of a file, or of standard input for `-`. */
export async function* bytesOf(path: string): AsyncGenerator<Uint8Array, void> {
  try {
    yield* path === "-" ? process.stdin : createReadStream(path);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const problem = `cannot read ${JSON.stringify(path)}: ${message}`;
    throw new FoldworkError(code === "ENOENT" ? "not_found" : "invalid_input", problem);
  }
}
