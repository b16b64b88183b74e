// Finds an operation by its name, for callers that have only text.

import { FoldworkError, quote } from "@foldwork/events";
import {
  modules,
  type Operation,
  projectionOperations,
  recordOperations,
} from "@foldwork/machines";
import type { Runtime } from "../runtime.ts";

export type NamedCall = (name: string, input: unknown, options?: object) => Promise<unknown>;

const builtIn = new Map(
  Object.values(modules)
    .flatMap(Object.values)
    .map((one: Operation) => [one.name, one]),
);

export function operationNamed({ families, projections }: Runtime, name: string): Operation {
  const [, module, own = "", method = ""] = /^(records|projections)\.(.+)\.(\w+)$/.exec(name) ?? [];
  const operation =
    module === "records"
      ? recordOperations(defined(families, "family of records", own))[method]
      : module === "projections"
        ? projectionOperations(defined(projections, "projection", own))[method]
        : builtIn.get(name);
  if (operation?.name === name) return operation;
  throw new FoldworkError("not_found", `there is no operation ${quote(name)} here`);
}

/** Of several versions of a projection, it gives the one that was passed last. */
function defined<Own extends { readonly name: string }>(
  all: readonly Own[],
  noun: string,
  name: string,
): Own {
  const own = all.findLast((one) => one.name === name);
  if (own) return own;
  throw new FoldworkError(
    "not_found",
    all.length > 0
      ? `there is no ${noun} ${quote(name)}; there ${all.length === 1 ? "is" : "are"}: ${all.map((one) => one.name).join(", ")}`
      : `the engine was opened with no ${noun} ${quote(name)}; the command takes yours with --config`,
  );
}
