// Lets a person type only the ending of an item's id.

import { FoldworkError, type View } from "@foldwork/engine";

const naming = ["id", "itemId", "under", "parent", "blockedBy", "from", "to"];

/**
 * Replaces each id suffix in `input` with the full id. A suffix that matches nothing is left as it
 * is, so that the operation reports its own error.
 */
export async function completeIds(
  view: Pick<View, "items">,
  operation: string,
  input: Record<string, unknown>,
): Promise<void> {
  if (!/^(items|edges)\./.test(operation) || input.allNamespaces || input.allRealms) return;
  async function whole(given: unknown): Promise<unknown> {
    if (Array.isArray(given)) return Promise.all(given.map(whole));
    const id = await view.items.resolve(String(given)).catch((error: unknown) => {
      if (error instanceof FoldworkError && error.code === "conflict") throw error;
    });
    return id ?? given;
  }
  for (const field of naming) {
    const isNew = field === "id" && operation === "items.create";
    if (input[field] !== undefined && !isNew) input[field] = await whole(input[field]);
  }
}
