import { FoldworkError } from "@foldwork/events";

/** Text or UTF-8 bytes in chunks of any size, such as a file's stream. */
export type TextSource = AsyncIterable<string | Uint8Array> | Iterable<string | Uint8Array>;

/**
 * Yields the lines that are not blank, with their line numbers. `readline` is not used, because it
 * buffers a line of any length and hides invalid UTF-8.
 */
export async function* linesOf(
  source: TextSource,
  maxChars: number,
): AsyncGenerator<{ text: string; number: number }, void> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let open = "";
  let number = 0;
  const decode = (bytes?: Uint8Array): string => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      const isDatabase =
        String.fromCharCode(...(bytes?.subarray(0, 15) ?? [])) === "SQLite format 3";
      throw new FoldworkError(
        "invalid_input",
        isDatabase
          ? "this is a SQLite file; a backup is itself a store, so open it as one"
          : `the text after line ${number} is not UTF-8; save the file as UTF-8`,
      );
    }
  };
  for await (const piece of typeof source === "string" ? [source] : source) {
    const texts = (typeof piece === "string" ? piece : decode(piece)).split("\n");
    for (const [index, part] of texts.entries()) {
      open += part;
      if (open.length > maxChars) {
        throw new FoldworkError(
          "limit_exceeded",
          `line ${number + 1} is over ${maxChars.toLocaleString("en")} characters`,
        );
      }
      if (index === texts.length - 1) break;
      const text = open.trim();
      open = "";
      number++;
      if (text !== "") yield { text, number };
    }
  }
  const text = (open + decode()).trim();
  if (text !== "") yield { text, number: number + 1 };
}
