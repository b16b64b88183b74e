// Turns a query string into the engine's options. Validation that the engine does is not repeated.

import type { Json } from "@foldwork/engine";
import { FoldworkError } from "@foldwork/engine";
import { type FieldDescription, readText } from "@foldwork/engine/catalogue";

type Kind = Pick<FieldDescription, "name" | "form" | "many">;

/**
 * The parameters that every route takes, and those of the routes that are not catalogue queries.
 */
const general: readonly Kind[] = [
  { name: "at", form: "whole", many: false },
  { name: "limit", form: "whole", many: false },
  { name: "last", form: "whole", many: false },
  { name: "through", form: "whole", many: false },
  { name: "expectedHead", form: "whole", many: false },
  { name: "maxWaitMs", form: "whole", many: false },
  { name: "meta", form: "json", many: false },
  { name: "allNamespaces", form: "switch", many: false },
  { name: "allRealms", form: "switch", many: false },
  { name: "acceptGaps", form: "switch", many: false },
  { name: "types", form: "choice", many: true },
  { name: "topics", form: "choice", many: true },
];

const maxQueryLength = 16 * 1024;

export class Parameters {
  readonly #values = new Map<string, unknown>();

  constructor({ search, searchParams }: URL, fields: readonly Kind[] = []) {
    if (search.length > maxQueryLength) {
      throw new FoldworkError("limit_exceeded", `a query may be at most ${maxQueryLength} bytes`);
    }
    for (const name of new Set(searchParams.keys())) {
      // `access_token` is only for `authorize` to read.
      if (name === "access_token") continue;
      const kind = [...fields, ...general].find((one) => one.name === name);
      this.#values.set(
        name,
        read(kind ?? { name, form: "text", many: false }, searchParams.getAll(name)),
      );
    }
  }

  /** The parameters that have not been taken yet. The engine rejects any that it does not know. */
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

  list(name: string): string[] {
    const value = this.#take(name);
    return Array.isArray(value) ? value.map(String) : [];
  }

  json(name: string): Json | undefined {
    return this.#take(name) as Json | undefined;
  }

  /** Throws if any parameter has not been taken. */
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

function read({ name, form, many }: Kind, texts: readonly string[]): unknown {
  // Choices may also be joined by commas. Other text, such as a label, may contain a comma.
  if (many) return form === "choice" ? texts.flatMap((text) => text.split(",")) : texts;
  const [text = "", again] = texts;
  if (again !== undefined) throw refuse(name, "is given twice");
  if (form === "whole" || form === "duration") return wholeNumber(name, text);
  if (form === "switch") {
    if (text === "true" || text === "false" || text === "") return text !== "false";
    throw refuse(name, "must be true or false");
  }
  try {
    return readText(form, text);
  } catch {
    throw refuse(name, "must be JSON");
  }
}
