import { once } from "node:events";
import type { Progress } from "@foldwork/engine";
import { cell, plain, shorten } from "./text.ts";

/** A table's columns, each under its heading. */
export type Columns<Row> = Readonly<Record<string, (row: Row) => unknown>>;

/** The maximum width of a table cell, which is enough for any id. */
const maxCellWidth = 256;

/** Standard output: the library's values with `--json`, and otherwise text for people. */
export class Output {
  /** Set once a write has failed, as when the reader has gone. */
  static isLost = false;
  readonly json: boolean;

  constructor(json: boolean) {
    this.json = json;
  }

  /** Writes text, and waits for a slow reader so that memory stays bounded. */
  async write(text: string): Promise<void> {
    if (Output.isLost || process.stdout.write(text)) return;
    await once(process.stdout, "drain").catch(() => {});
  }

  /** Prints the value with `--json`, and otherwise the lines. */
  value(value: unknown, ...lines: readonly string[]): Promise<void> {
    return this.json ? this.write(`${JSON.stringify(value)}\n`) : this.say(...lines);
  }

  /** Prints lines of text, or nothing with `--json`. */
  async say(...lines: readonly string[]): Promise<void> {
    if (!this.json) await this.write(lines.map((line) => `${plain(line)}\n`).join(""));
  }

  /** Prints rows as a table without its empty columns, or as one JSON line each with `--json`. */
  async table<Row extends object>(
    rows: AsyncIterable<Row> | Iterable<Row>,
    columns: Columns<Row>,
    whenEmpty?: string,
  ): Promise<void> {
    const body: string[][] = [];
    for await (const row of rows) {
      if (this.json) await this.value(row);
      else body.push(Object.values(columns).map((of) => shorten(cell(of(row)), maxCellWidth)));
    }
    if (body.length === 0) return whenEmpty === undefined ? undefined : this.say(whenEmpty);
    const used = Object.keys(columns).map((_, at) => body.some((cells) => cells[at] !== ""));
    const lines = [Object.keys(columns).map((heading) => heading.toUpperCase()), ...body];
    const laidOut = await layOut(lines.map((cells) => cells.filter((_, at) => used[at])));
    // A title in the last column may be cut to the terminal's width, since `show` prints it whole.
    const isCut = Object.keys(columns).at(-1) === "title";
    await this.write(isCut ? laidOut.split("\n").map(fitted).join("\n") : laidOut);
  }

  /** Prints the value with `--json`, and otherwise the non-empty `fields`, one to a line. */
  fields(value: object, fields: Readonly<Record<string, unknown>>): Promise<void> {
    const set = Object.entries(fields).filter(([, field]) => cell(field) !== "");
    const width = Math.max(...set.map(([name]) => name.length)) + 2;
    return this.value(value, ...set.map(([name, field]) => name.padEnd(width) + cell(field)));
  }
}

/** Truncates a line to the terminal's width, if the output is a terminal. */
export function fitted(line: string): string {
  return shorten(line, process.stdout.columns || Number.POSITIVE_INFINITY);
}

/** Wraps a line between words at the terminal's width, if the output is a terminal. */
export function wrapped(line: string): string[] {
  const { columns } = process.stdout;
  if (!columns) return [line];
  const parts = line.match(new RegExp(`.{1,${columns}}(?:\\s|$)|.{1,${columns}}`, "gsu"));
  return parts?.map((part) => part.trimEnd()) ?? [line];
}

export function warn(message: string): void {
  process.stderr.write(`foldwork: warning: ${plain(message)}\n`);
}

/** Shows a bar on standard error while the work runs, if that is a terminal. */
export async function withProgress<T>(
  label: string,
  work: (onProgress?: (progress: Progress) => void) => Promise<T>,
): Promise<T> {
  if (!process.stderr.isTTY) return work();
  const { SingleBar } = await import("cli-progress");
  const bar = new SingleBar({ format: `${label} {bar} {percentage}%`, clearOnComplete: true });
  bar.start(1, 0);
  try {
    return await work(({ done, total }) => bar.update(total > 0 ? done / total : 1));
  } finally {
    bar.stop();
  }
}

async function layOut(lines: readonly string[][]): Promise<string> {
  const { default: widthOf } = await import("string-width");
  const cells = lines.map((line) => line.map((text) => ({ text, width: widthOf(text) })));
  const widest = (column: number): number =>
    cells.reduce((max, line) => Math.max(max, line[column]?.width ?? 0), 0);
  const widths = (lines[0] ?? []).map((_, column) => widest(column) + 2);
  return cells
    .map((line) => line.map(({ text, width }, at) => text + " ".repeat((widths[at] ?? 0) - width)))
    .map((line) => `${line.join("").trimEnd()}\n`)
    .join("");
}
