// A fact is a named text that the store keeps outside the log. Most hold JSON.

import { FoldworkError } from "@foldwork/events";

/** Parses what Foldwork stored as a fact. No hash covers it, so this is where damage shows. */
export function parseFact<Value>(text: string): Value {
  try {
    return JSON.parse(text);
  } catch (cause) {
    const message =
      "a row of foldwork_facts is damaged: it is not JSON; export the store and restore it, or go back to a backup";
    throw new FoldworkError("corrupt", message, {}, { cause });
  }
}
