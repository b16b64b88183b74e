// Formats and escapes users' text for a terminal.

import type { Lease } from "@foldwork/engine";
import ms from "ms";

/** Control characters, line separators, and the marks that reorder text. */
const unsafe = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const named: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Escapes unsafe characters, so that a terminal shows the text literally and on one line. */
export function plain(text: string): string {
  return text.replace(
    unsafe,
    (char) => named[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Quotes one word of a command that is printed for a person to copy into a shell. */
export function shellWord(text: string): string {
  if (/^[\w./:@-]+$/.test(text)) return text;
  if (plain(text) === text) return `'${text.replaceAll("'", "'\\''")}'`;
  const bytes = Buffer.from(text).toString("hex");
  return `$'${bytes.replace(/../g, "\\x$&")}'`;
}

/**
 * Hides PostgreSQL URLs. A URL typed in the wrong place is quoted back in an error, and may hold a
 * password.
 */
export function withoutUrls(text: string): string {
  return text.replace(/(postgres(?:ql)?:\/\/)\S*[^\s"':]/gi, "$1…");
}

/**
 * Returns an error's whole message. The library's own `messageOf` truncates it to fit in an event.
 */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function shorten(text: string, maxLength: number): string {
  return text.length > maxLength
    ? `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, "")}…`
    : text;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function cell(value: unknown): string {
  if (value === null || value === undefined) return "";
  return plain(typeof value === "string" ? value : JSON.stringify(value));
}

export function describeLease({ owner, expiresAt, token }: Lease): string {
  return `claimed by ${owner}${expiresAt ? ` until ${expiresAt}` : ""} with token ${token}`;
}

export function noEventsIn(realm: string): string {
  return `realm ${realm} has no events; foldwork scopes --all-realms lists those that have`;
}

/** Formats a duration in the largest unit that divides it, so that 90m is not rounded to 2h. */
export function span(lengthMs: number): string {
  const unit = (["d", "h", "m", "s"] as const).find((one) => lengthMs % ms(`1${one}`) === 0);
  return unit && lengthMs > 0 ? `${lengthMs / ms(`1${unit}`)}${unit}` : `${lengthMs}ms`;
}
