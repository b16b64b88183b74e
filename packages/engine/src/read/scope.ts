// Moves a handle to another realm or namespace.

import {
  defaultScope,
  FoldworkError,
  field,
  isReservedRealm,
  quote,
  validateNow,
} from "@foldwork/events";
import type { Access } from "@foldwork/projections";
import { z } from "zod";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to refuse
const scopeName = field.id.regex(/^[^\x00-\x1f]*$/, "must not hold control characters").optional();
const scopeInput = z.strictObject({ realm: scopeName, namespace: scopeName });

export const rootAccess: Access = { scope: defaultScope, root: true };

export function narrow({ scope, root }: Access, given: unknown): Access {
  const { realm = scope.realm, namespace = scope.namespace } = validateNow(
    scopeInput,
    given,
    "scope",
  );
  if (isReservedRealm(realm))
    throw new FoldworkError(
      "forbidden",
      `realm ${quote(realm)} is Foldwork's own; read its events on the root engine, with allRealms`,
    );
  if (root || realm === scope.realm) return { scope: { realm, namespace }, root: false };
  throw new FoldworkError(
    "forbidden",
    `this handle belongs to realm ${quote(scope.realm)}; scope the root engine instead`,
  );
}
