// Turns a query string into the library's options. What the library checks is left to the library.
import { FoldworkError } from "@foldwork/engine";

const numbers = new Set(["limit", "ordinal", "at"]);
const flags = new Set([
  "allNamespaces",
  "allRealms",
  "includeFinished",
  "overdue",
  "needRepair",
  "skipFaults",
]);
/** Lists of words, which may also be joined by commas. A label may itself hold one. */
const words = new Set(["types", "status", "phase"]);
const longestQuery = 16 * 1024;

export class Parameters {
  readonly #values = new Map<string, unknown>();

  constructor({ search, searchParams }: URL) {
    if (search.length > longestQuery) {
      throw new FoldworkError("limit_exceeded", `a query may be at most ${longestQuery} bytes`);
    }
    for (const name of new Set(searchParams.keys())) {
      // That one is for `authorize`.
      if (name !== "access_token") this.#values.set(name, read(name, searchParams.getAll(name)));
    }
  }

  /** Those that nothing has taken. The library refuses any that it does not know. */
  get rest(): Record<string, unknown> {
    return Object.fromEntries(this.#values);
  }

  text(name: string): string | undefined {
    const value = this.#take(name);
    return typeof value === "string" ? value : undefined;
  }

  number(name: string): number | undefined {
    const value = this.#take(name);
    return typeof value === "number" ? value : undefined;
  }

  /** For a route that takes no more. */
  end(): void {
    const [name] = this.#values.keys();
    if (name !== undefined) throw refuse(name, "is not a parameter of this route");
  }

  #take(name: string): unknown {
    const value = this.#values.get(name);
    this.#values.delete(name);
    return value;
  }
}

export function wholeNumber(name: string, text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw refuse(name, "must be a whole number");
}

export function refuse(name: string, problem: string): FoldworkError {
  return new FoldworkError("invalid_input", `${JSON.stringify(name.slice(0, 60))} ${problem}`);
}

function read(name: string, texts: readonly string[]): unknown {
  if (name === "labels") return texts;
  if (words.has(name)) return texts.flatMap((text) => text.split(","));
  const [text = "", again] = texts;
  if (again !== undefined) throw refuse(name, "is given twice");
  if (numbers.has(name)) return wholeNumber(name, text);
  if (!flags.has(name)) return text;
  if (text === "true" || text === "false" || text === "") return text !== "false";
  throw refuse(name, "must be true or false");
}
