import { FoldworkError, quote } from "./errors.ts";

export const limits = {
  dataBytes: 1024 * 1024,
  /**
   * The maximum size of an input or an output. It leaves room in the event for ids, labels and a
   * reason.
   */
  valueBytes: 1_000_000,
  metaBytes: 16 * 1024,
  nesting: 64,
  idBytes: 256,
  keyBytes: 1024,
  defaultPage: 100,
  page: 1000,
  /** A page or a claim ends with the row that takes its size past this limit. */
  pageBytes: 16 * 1024 * 1024,
  /**
   * One read from a store ends with the row that takes its size past this limit. A query may have
   * several reads open at once.
   */
  readBytes: 2 * 1024 * 1024,
  labels: 100,
  confirmations: 1000,
  /**
   * The maximum number of blockers, parents, edges or pieces of evidence that one input may give an
   * item.
   */
  links: 100_000,
  typeFilters: 100,
  transactionEvents: 1_000_000,
} as const;

/**
 * Whether the text takes more than `bytes` in UTF-8. Short text, the usual case, is not measured.
 */
export function exceeds(text: string, bytes: number): boolean {
  return text.length * 3 > bytes && (text.length > bytes || Buffer.byteLength(text) > bytes);
}

/**
 * Whether every store can hold this text, such as an id. Some cannot hold a NUL or half a surrogate
 * pair.
 */
export function isStorableText(text: string): boolean {
  return !text.includes("\0") && text.isWellFormed();
}

export function checkId(value: unknown, what: string, bytes: number = limits.idBytes): string {
  if (typeof value !== "string" || value === "") {
    throw new FoldworkError("invalid_input", `${what} must be a string that is not empty`);
  }
  if (exceeds(value, bytes)) {
    throw new FoldworkError("limit_exceeded", `${what} ${quote(value)} is over ${bytes} bytes`);
  }
  if (!isStorableText(value)) {
    throw new FoldworkError(
      "invalid_input",
      `${what} ${quote(value)} holds a NUL or half a surrogate pair, which cannot be stored`,
    );
  }
  return value;
}

export function checkVersion(version: number, what: string): number {
  if (Number.isInteger(version) && version >= 1 && version <= 1_000_000) return version;
  throw new FoldworkError(
    "invalid_input",
    `the version of ${what} must be a whole number from 1 to 1,000,000`,
  );
}
