// One row that cannot be read, or that a projection cannot fold, must not stop the others.
import { hasCode, type Scope } from "@foldwork/events";
import type { RowFault } from "@foldwork/projections";
import type { CommandContext } from "./command-context.ts";

/**
 * Runs `work`. If it fails because one row is corrupt or cannot be folded, adds the cause to
 * `faults` and returns `undefined`. Work in a realm that is being erased is skipped too, without a
 * fault. Any other error is thrown.
 */
export async function skippingFaults<T>(
  faults: RowFault[],
  work: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (hasCode(error, "conflict") && error.details.erasing) return undefined;
    if (!hasCode(error, "corrupt", "projection_failed")) throw error;
    const { code, message, details } = error;
    if (code === "projection_failed") faults.push({ key: details.key, message, code });
    else if (details.key !== undefined) faults.push({ key: details.key, message });
    else throw error;
    return undefined;
  }
}

/**
 * Runs the work for one row of many, atomically and in that row's scope. On a row fault, rolls the
 * work back, adds the fault to `ctx.faults` and returns `undefined`.
 */
export function isolated<T>(
  ctx: CommandContext,
  scope: Scope,
  work: (scoped: CommandContext) => Promise<T>,
): Promise<T | undefined> {
  return skippingFaults(ctx.faults, () => ctx.attempt(() => work(ctx.within(scope))));
}
