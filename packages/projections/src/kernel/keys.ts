// This file validates keys and index tuples, and encodes them as text. JavaScript, SQLite and
// PostgreSQL each order values differently, but all can order bytes, so the UTF-8 bytes of the
// encoded text sort as the keys do: null < false < true < numbers < strings, compared part by part.
// Every part marks its own end, so the tuples that share a prefix form one contiguous range.
// Encoded text never contains a NUL, which PostgreSQL cannot store. A "position" is any such text,
// whether a row's id or an index entry. Positions are stored, so the encoding must not change.

import {
  exceeds,
  FoldworkError,
  ignoreRejection,
  limits,
  quote,
  type Scope,
} from "@foldwork/events";

/** One part of a key or of an index entry. */
export type KeyPart = null | boolean | number | string;
/** A list of key parts. Tuples are compared part by part. */
export type Tuple = readonly KeyPart[];
/** The key that identifies a row within its projection and scope. */
export type Key = string | Tuple;

/** How far a query reaches: its own namespace, its realm, or every realm. */
export type Reach = "namespace" | "realm" | "store";

/**
 * Terminates an encoded tuple. This character sorts before every part, so a tuple sorts before the
 * longer tuples that start with it.
 */
export const tupleEnd = "!";
/** A lower bound that sorts at or before every encoded part, and after `tupleEnd`. */
export const beforeParts = "a";
/** An upper bound that sorts after every encoded part. */
export const afterParts = "~";

/** Returns the smallest position greater than `position`, given that no position contains a NUL. */
export const successor = (position: string): string => `${position}\x01`;

export function encodeTuple(tuple: Tuple): string {
  let text = "";
  for (const part of tuple) text += encodePart(part);
  return text;
}

export function encodeKey(key: Key): string {
  return typeof key === "string" ? encodePart(key) : encodeTuple(key) + tupleEnd;
}

export function encodePart(part: KeyPart): string {
  if (typeof part === "string") return `s${escapeText(part)}\x01`;
  if (typeof part === "number") return `d${encodeNumber(part)}.`;
  return part === null ? "a" : part ? "c" : "b";
}

/** Encodes the part of the scope that is fixed for a query of this reach. */
export function scopePrefix(scope: Scope, reach: Reach): string {
  if (reach === "store") return "";
  const realm = encodeScopeName(scope.realm);
  return reach === "realm" ? realm : realm + encodeScopeName(scope.namespace);
}

export function rowId(scope: Scope, key: Key): string {
  return scopePrefix(scope, "namespace") + encodeKey(key);
}

/**
 * Compares positions by UTF-8 bytes, as the stores do. JavaScript's `<` compares UTF-16 code units,
 * and would put an emoji before U+FFFD.
 */
export function comparePositions(a: string, b: string): number {
  if (a === b) return 0;
  // The two orders can differ only if the string that `<` puts first contains a surrogate.
  const order = a < b ? -1 : 1;
  return surrogate.test(order < 0 ? a : b) ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : order;
}

const surrogate = /[\ud800-\udfff]/;

/**
 * Validates a key. A lookup allows longer parts, because the key may be a built-in event's stream,
 * which is a prefix plus an id.
 */
export function checkKey(key: unknown, what: string, use?: "lookup"): Key {
  if (typeof key !== "string" && !Array.isArray(key)) {
    ignoreRejection(key);
    throw new FoldworkError(
      "invalid_input",
      `${what} must be a string or an array, not ${quote(key)}`,
    );
  }
  checkTuple(typeof key === "string" ? [key] : key, what, use ? limits.keyBytes : limits.idBytes);
  return key;
}

export function checkTuple(
  tuple: unknown,
  what: string,
  partBytes: number = limits.idBytes,
): Tuple {
  if (!Array.isArray(tuple)) {
    ignoreRejection(tuple);
    throw new FoldworkError("invalid_input", `${what} must be an array, not ${quote(tuple)}`);
  }
  let maxEncodedBytes = 0;
  for (const part of tuple) {
    if (typeof part === "string") {
      if (exceeds(part, partBytes)) {
        throw new FoldworkError("limit_exceeded", `${what} has a part over ${partBytes} bytes`);
      }
      if (!part.isWellFormed()) {
        throw new FoldworkError("invalid_input", `${what} holds half a surrogate pair`);
      }
      maxEncodedBytes += part.length * 3 + 2;
    } else if (part === null || typeof part === "boolean" || Number.isFinite(part)) {
      maxEncodedBytes += 18;
    } else {
      const found = typeof part === "object" ? "an object" : String(part);
      throw new FoldworkError(
        "invalid_input",
        `${what} holds ${found}; a part is a string, a finite number, a boolean or null`,
      );
    }
  }
  if (maxEncodedBytes > limits.keyBytes && exceeds(encodeTuple(tuple), limits.keyBytes)) {
    throw new FoldworkError("limit_exceeded", `${what} is over ${limits.keyBytes} bytes`);
  }
  return tuple;
}

/**
 * Encodes a realm or a namespace. Nearly every id starts with `default` twice, so `default` is
 * encoded as the empty string, which is never a valid name.
 */
function encodeScopeName(name: string): string {
  return name === "default" ? "s\x01" : encodePart(name);
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to escape
const escapedChars = /[\x00-\x02]/g;

const anyEscapedChar = new RegExp(escapedChars.source);

/**
 * Escapes U+0000 to U+0002 in an order-preserving way, so that the result has no NUL and U+0001 can
 * terminate a string.
 */
function escapeText(text: string): string {
  if (!anyEscapedChar.test(text)) return text;
  return text.replace(escapedChars, (low) => `\x02${String.fromCharCode(low.charCodeAt(0) + 2)}`);
}

const bits = new DataView(new ArrayBuffer(8));
const hex = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

/**
 * Encodes a number as hex that sorts numerically: its IEEE 754 bits with the sign bit flipped, or
 * with all bits flipped if it is negative. Trailing zero bytes are dropped.
 */
function encodeNumber(value: number): string {
  bits.setFloat64(0, Math.abs(value));
  if (value < 0) {
    bits.setUint32(0, ~bits.getUint32(0) & 0x7fffffff);
    bits.setUint32(4, ~bits.getUint32(4));
  } else {
    bits.setUint8(0, bits.getUint8(0) | 0x80);
  }
  let length = 8;
  while (length > 1 && bits.getUint8(length - 1) === 0) length--;
  let text = "";
  for (let index = 0; index < length; index++) text += hex[bits.getUint8(index)];
  return text;
}
