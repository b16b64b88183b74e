// Converts between an item's evidence and the comments of its Beads line.

import { hash } from "node:crypto";
import type { Evidence } from "@foldwork/engine";
import { type Fields, instantOf, isObject, printed } from "./fields.ts";

/** The entries of a list on a line: those that were imported and remain, and those added here. */
export interface Entries {
  readonly kept: readonly unknown[];
  readonly added: readonly Fields[];
}

/**
 * The key of the hash that replaces a comment's text in an item's origin. Comments are matched by
 * this hash, since a tracker may renumber their ids.
 */
const digestKey = "~text";
const digestOf = (text: string): string => hash("sha256", text, "base64url").slice(0, 11);

export function commentId(own: unknown, index: number): string {
  return own || own === 0 ? `comment-${printed(own)}` : `comment-at-${index + 1}`;
}

export function withoutText({ text, ...rest }: Fields): Fields {
  if (typeof text === "string") return { ...rest, [digestKey]: digestOf(text) };
  return text === null ? { ...rest, text } : rest;
}

export function commentsOf(notes: readonly Evidence[], given: unknown): Entries {
  const left = new Set(notes);
  const entries = (Array.isArray(given) ? given : []).filter(isObject);
  const digests = new Map(
    notes.map((note) => [note, note.text === null ? null : digestOf(note.text)]),
  );
  const pairs = entries.map(({ [digestKey]: digest, ...entry }, index) => {
    const note = [...left].find((one) =>
      digest === undefined
        ? one.id === commentId(entry.id, index)
        : digests.get(one) === digest && one.author === (entry.author || null),
    );
    if (note) left.delete(note);
    return { entry, note, hasText: digest !== undefined };
  });
  // Evidence is immutable, so the store also holds the older text of an edited comment.
  const isOutdated = ({ id, author, createdAt, seq }: Evidence): boolean =>
    pairs.some(
      ({ entry, note }) =>
        note?.author === author &&
        note.seq > seq &&
        instantOf(entry.created_at) === instantOf(createdAt) &&
        // Comments that Foldwork exported have times in whole seconds, which two may share.
        (id === commentId(entry.id, 0) ||
          entry.issue_id === undefined ||
          !createdAt.endsWith(".000Z")),
    );
  let id = Math.max(0, ...entries.map((entry) => Number(printed(entry.id)) || 0));
  return {
    kept: pairs.flatMap(({ entry, note, hasText }) =>
      note || !hasText
        ? [{ ...entry, ...(note && note.text !== null && { text: note.text }) }]
        : [],
    ),
    added: [...left]
      .filter((note) => note.text !== null && !isOutdated(note))
      .map(({ seq, itemId, author, text, createdAt }) => {
        id = Math.max(id + 1, seq);
        // Beads keeps whole seconds, and would not recognize the comment by a more precise time.
        const created_at = createdAt.replace(/\.\d+Z$/, "Z");
        return { id, issue_id: itemId, author: author ?? "", text, created_at };
      }),
  };
}
