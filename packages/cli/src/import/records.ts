// Reads a file as JSON Lines or as one JSON array.
import { getHeapStatistics } from "node:v8";
import { FoldworkError } from "@foldwork/engine";

/** A JSON value and its position in the file, such as "line 7". */
export interface Placed<Value> {
  readonly place: string;
  readonly value: Value;
}

const mebibyte = 1024 * 1024;
const maxMebibytes = 256;
/**
 * The heap that an import needs per byte of the file. The text, its records and their events are
 * all in memory at once.
 */
const heapPerByte = 8;

export async function readRecords(bytes: AsyncIterable<Uint8Array>): Promise<Placed<unknown>[]> {
  const text = await readText(bytes);
  if (/^\s*\[/.test(text)) {
    const entries = parse(text, (message) => lineOf(text, message)) as unknown[];
    return entries.map((value, index) => ({ place: `entry ${index + 1}`, value }));
  }
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    const place = `line ${index + 1}`;
    return line.trim() === "" ? [] : [{ place, value: parse(line.trim(), () => place) }];
  });
}

export function refusal(
  place: string,
  problem: string,
  code: FoldworkError["code"] = "invalid_input",
): FoldworkError {
  return new FoldworkError(code, `${place}: ${problem}; nothing was imported`);
}

async function readText(bytes: AsyncIterable<Uint8Array>): Promise<string> {
  const fitting = Math.floor(getHeapStatistics().heap_size_limit / heapPerByte / mebibyte);
  const limit = Math.min(maxMebibytes, fitting);
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of bytes) {
    size += piece.length;
    if (size > limit * mebibyte) {
      const advice = limit < maxMebibytes ? " or raise Node's --max-old-space-size" : "";
      throw refusal("the file", `it is over ${limit} MiB, so split it${advice}`, "limit_exceeded");
    }
    pieces.push(piece);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(pieces));
  } catch {
    throw refusal("the file", "it is not UTF-8 text; save it as UTF-8");
  }
}

function parse(text: string, place: (message: string) => string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const { message } = error as SyntaxError;
    if (/^<{7}( |$)/m.test(text))
      throw refusal(
        place(message),
        "git has marked a conflict here; delete its marks, and keep both sides' lines",
      );
    const shapes = "a file holds one object on each line, or one array of them";
    throw refusal(place(message), `it is not JSON (${message}); ${shapes}`);
  }
}

function lineOf(text: string, message: string): string {
  const position = /at position (\d+)/.exec(message)?.[1];
  if (position === undefined) return "the array";
  return `line ${text.slice(0, Number(position)).split("\n").length}`;
}
