// Reads the JSON bodies of requests, with limits on the size of each and on their total size.

import { FairLimit, FairSemaphore } from "./capacity.ts";
import { Refused } from "./errors.ts";

/** The maximum time for a whole body to arrive. */
const bodyTimeoutMs = 5000;
/** The limit on the total size of unparsed bodies, as a multiple of the maximum body size. */
const maxBufferedBodies = 16;
/**
 * A body up to this size is not counted, since the connection limit bounds such bodies well enough.
 */
const smallBytes = 4096;

export class Bodies {
  readonly #maxBytes: number;
  readonly #unparsed: FairLimit;
  /**
   * Limits the bodies that are parsed and in use to one maximum body size in total, because parsed
   * JSON can take twenty times the memory of its text.
   */
  readonly #parsed: FairSemaphore;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
    this.#unparsed = new FairLimit(maxBufferedBodies * maxBytes);
    this.#parsed = new FairSemaphore(maxBytes);
  }

  /**
   * Calls `use` with the parsed body, or `undefined` for an empty one. Before a long wait, `use`
   * should call its second argument, which releases the body's share of the limits.
   */
  async read<T>(
    { headers, body }: Request,
    realm: string,
    use: (body: unknown, releaseAll: () => void) => Promise<T>,
  ): Promise<T> {
    // Prevents CSRF: a form on another site can send the user's cookies, but neither of these
    // headers.
    const isJson = /^application\/json\s*(;|$)/i.test(headers.get("content-type") ?? "");
    if (!isJson && !/^bearer /i.test(headers.get("authorization") ?? "")) {
      throw new Refused(415, "invalid_input", "the Content-Type must be application/json");
    }
    if (Number(headers.get("content-length")) > this.#maxBytes) throw this.#tooLarge();
    const taken: (() => void)[] = [];
    const releaseAll = (): void => {
      for (const release of taken.splice(0)) release();
    };
    const reserve = (bytes: number): void => {
      const release = this.#unparsed.take(realm, bytes);
      if (!release) throw new Refused(503, "busy", "too many large bodies are arriving; try again");
      taken.push(release);
    };
    try {
      const bytes = body ? await this.#gather(body.getReader(), reserve) : new Uint8Array();
      if (bytes.length > smallBytes) taken.push(await this.#parsed.take(realm, bytes.length));
      return await use(parse(bytes), releaseAll);
    } finally {
      releaseAll();
    }
  }

  async #gather(
    reader: ReadableStreamDefaultReader<Uint8Array>,
    reserve: (bytes: number) => void,
  ): Promise<Uint8Array> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      reader.releaseLock();
    }, bodyTimeoutMs);
    const cutShort = (): never => {
      throw isLate
        ? new Refused(408, "aborted", `the body took over ${bodyTimeoutMs} ms to arrive`)
        : new Refused(400, "invalid_input", "the body was cut short");
    };
    try {
      for (;;) {
        const { done, value } = await reader.read().catch(cutShort);
        if (done) return Buffer.concat(chunks);
        chunks.push(value);
        size += value.length;

        if (size > this.#maxBytes) throw this.#tooLarge();
        if (size > smallBytes) reserve(value.length);
      }
    } finally {
      clearTimeout(timer);
    }
  }

  #tooLarge(): Refused {
    return new Refused(413, "limit_exceeded", `a body may have at most ${this.#maxBytes} bytes`);
  }
}

/**
 * The maximum number of objects and arrays in a body. Each takes about 60 bytes of heap for 3 bytes
 * of text. The largest value that an event can hold has fewer.
 */
const maxContainers = 400_000;

/** Counts the objects and arrays in JSON text, without parsing it. */
function containersIn(bytes: Uint8Array): number {
  const [quote, backslash, brace, bracket] = Buffer.from('"\\{[');
  let count = 0;
  for (let at = 0, isInString = false; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === quote) isInString = !isInString;
    else if (byte === backslash) at++;
    else if (!isInString && (byte === brace || byte === bracket)) count++;
  }
  return count;
}

function parse(bytes: Uint8Array): unknown {
  if (bytes.length > maxContainers && containersIn(bytes) > maxContainers)
    throw new Refused(
      413,
      "limit_exceeded",
      `a body may hold at most ${maxContainers.toLocaleString("en")} objects and lists`,
    );
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return text.trim() === "" ? undefined : JSON.parse(text);
  } catch (error) {
    throw new Refused(
      400,
      "invalid_input",
      `the body is not JSON in UTF-8: ${(error as Error).message}`,
    );
  }
}
