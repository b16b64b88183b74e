import type { Scope } from "@foldwork/events";
import { defaultScope, FoldworkError, isFoldworkError, quote } from "@foldwork/events";

/**
 * Rethrows the error from opening a projection's table. If an event in another realm halted the
 * projection, the cause is hidden from every caller but the root engine.
 */
export function refuseHalted(
  { scope, root }: { readonly scope: Scope; readonly root: boolean },
  error: unknown,
): never {
  if (!isFoldworkError(error)) throw error;
  const { haltedIn, projection, seq } = error.details;
  const isRootEngine = root && scope.realm === defaultScope.realm;
  if (haltedIn === undefined || haltedIn === scope.realm || isRootEngine) throw error;
  throw new FoldworkError(
    error.code,
    `projection ${quote(projection)} is halted at event ${seq}, which is in another realm; the store's status says why`,
    { projection, seq },
  );
}
