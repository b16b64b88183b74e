// Lets a person type only the ending of an item's id.

import { FoldworkError, type View } from "@foldwork/engine";

/** The shortest suffix of a random id that a write takes. A shorter one matches some id by chance. */
const minRandomSuffix = 6;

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
  if (!/^(items|edges|jobs)\./.test(operation) || input.allNamespaces || input.allRealms) return;
  async function whole(given: unknown): Promise<unknown> {
    if (Array.isArray(given)) return Promise.all(given.map(whole));
    const id = await view.items.resolve(String(given)).catch((error: unknown) => {
      if (error instanceof FoldworkError && error.code === "conflict") throw error;
    });
    if (id && writes && splitsWord(id, String(given))) {
      const message = `there is no item ${JSON.stringify(given)}; to change ${JSON.stringify(id)}, give more of its id`;
      throw new FoldworkError("not_found", message, { id: String(given) });
    }
    return id ?? given;
  }
  for (const field of naming) {
    const isNew = field === "id" && ["items.create", "jobs.enqueue"].includes(operation);
    if (input[field] !== undefined && !isNew) input[field] = await whole(input[field]);
  }
}

/**
 * Whether the suffix begins inside a word or a number, as `build` in `rebuild` or `2` in `task-12`.
 * A long enough suffix may begin inside a random part, such as the end of a UUID.
 */
function splitsWord(id: string, suffix: string): boolean {
  const cut = id.length - suffix.length;
  const word = [...id.matchAll(/[\p{L}\p{N}]+/gu)].find(
    ({ 0: { length }, index }) => index < cut && cut < index + length,
  )?.[0];
  if (word === undefined) return false;
  const isRandom = /^[\da-f]{12}$/.test(word) || !/^(\p{L}+|\p{N}+)$/u.test(word);
  return !isRandom || suffix.length < minRandomSuffix;
}
