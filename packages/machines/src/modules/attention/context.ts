import { type Binding, bindingSchema, type Rows, titled } from "@foldwork/projections";
import { z } from "zod";
import type { ItemContext } from "../items/context.ts";
import { contextShape, linesOf, loadContext, notice } from "../items/context.ts";
import { type Right, rights, rightsOf } from "./rights.ts";

/**
 * What a target needs in order to act on its item. The binding's policy may leave the parents out.
 */
export interface BindingContext extends ItemContext {
  readonly binding: Binding;
  readonly rights: readonly Right[];
  /** Whether the text was truncated to `maxChars` code points. */
  readonly truncated: boolean;
}

export const contextSchema: z.ZodType<BindingContext> = titled("BindingContext", {
  ...contextShape,
  binding: bindingSchema,
  rights: z.array(z.enum(rights)),
  truncated: z.boolean(),
});

const truncationMarker = "\n[text was cut]";

export async function contextOf(rows: Rows, binding: Binding): Promise<BindingContext> {
  const parts = await loadContext(rows, binding.itemId, binding.context.includeParents);
  const rights = rightsOf(binding);
  const lines = [
    notice,
    `Mode: ${binding.mode}. You may use: ${rights.join(", ") || "nothing"}.`,
    ...linesOf(parts),
  ];
  return { binding, ...parts, rights, ...truncate(lines.join("\n"), binding.context.maxChars) };
}

function truncate(text: string, maxChars: number): { text: string; truncated: boolean } {
  // A code point is at most two UTF-16 units, so this slice is enough to detect an overlong text.
  const points = [...text.slice(0, 2 * maxChars + 1)];
  if (points.length <= maxChars) return { text, truncated: false };
  return {
    text: points.slice(0, maxChars - truncationMarker.length).join("") + truncationMarker,
    truncated: true,
  };
}
