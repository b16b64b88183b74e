// An item's evidence as the comments of its line, and the other way round.

import { hash } from "node:crypto";
import type { Evidence } from "@foldwork/engine";
import { type Fields, instantOf, isObject } from "./fields.ts";

/** A list on a line: the entries that it came with and still has, and those that were made here. */
export interface Entries {
  readonly kept: readonly unknown[];
  readonly added: readonly Fields[];
}

/** Stands for a comment's text in an origin. A tracker numbers comments anew, so their ids say little. */
const digestKey = "~text";
const digestOf = (text: string): string => hash("sha256", text, "base64url").slice(0, 11);

export function commentId(own: unknown, index: number): string {
  return own || own === 0 ? `comment-${own}` : `comment-at-${index + 1}`;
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
  // Evidence never changes, so a comment that was edited is here in its older words too.
  const isOutdated = ({ id, author, createdAt, seq }: Evidence): boolean =>
    pairs.some(
      ({ entry, note }) =>
        note?.author === author &&
        note.seq > seq &&
        instantOf(entry.created_at) === instantOf(createdAt) &&
        // Our own comments have whole seconds, which two may share.
        (id === commentId(entry.id, 0) ||
          entry.issue_id === undefined ||
          !createdAt.endsWith(".000Z")),
    );
  let id = Math.max(0, ...entries.map((entry) => Number(entry.id) || 0));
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
        // Beads keeps whole seconds, and would not know the comment again by any other time.
        const created_at = createdAt.replace(/\.\d+Z$/, "Z");
        return { id, issue_id: itemId, author: author ?? "", text, created_at };
      }),
  };
}
