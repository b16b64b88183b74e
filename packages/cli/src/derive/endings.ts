// Lets a person type only the ending of an item's id.

import { FoldworkError, type View } from "@foldwork/engine";
import { z } from "zod";

const naming = ["id", "itemId", "under", "parent", "blockedBy", "from", "to"];

/**
 * Replaces each id suffix in `input` with the full id. A suffix that matches nothing is left as it
 * is, so that the operation reports its own error. With `writes`, a suffix that may as well be the
 * id of a missing item is refused.
 */
export async function completeIds(
  view: Pick<View, "items">,
  operation: string,
  input: Record<string, unknown>,
  { writes }: { writes: boolean },
): Promise<void> {
  if (!/^(items|edges)\./.test(operation) || input.allNamespaces || input.allRealms) return;
  async function whole(given: unknown): Promise<unknown> {
    if (Array.isArray(given)) return Promise.all(given.map(whole));
    const id = await view.items.resolve(String(given)).catch((error: unknown) => {
      if (error instanceof FoldworkError && error.code === "conflict") throw error;
    });
    if (id && writes && splitsWord(id, String(given))) {
      const message = `there is no item ${JSON.stringify(given)}; did you mean ${JSON.stringify(id)}?`;
      throw new FoldworkError("not_found", message, { id: String(given) });
    }
    return id ?? given;
  }
  for (const field of naming) {
    const isNew = field === "id" && operation === "items.create";
    if (input[field] !== undefined && !isNew) input[field] = await whole(input[field]);
  }
}

/** Whether the suffix begins inside a word or a number, as `build` in `rebuild` or `2` in `task-12`. */
function splitsWord(id: string, suffix: string): boolean {
  if (z.uuid().safeParse(id).success) return false;
  const cut = id.length - suffix.length;
  return [...id.matchAll(/[\p{L}\p{N}]+/gu)].some(
    ({ 0: word, index }) =>
      index < cut && cut < index + word.length && /^(\p{L}+|\p{N}+)$/u.test(word),
  );
}
