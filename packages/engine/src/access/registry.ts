// The one registry of operations: the modules' operations, the operations that need an engine, and
// the operations of each of the user's record families and projections.

import { FoldworkError, quote } from "@foldwork/events";
import { defineRecords, modules, operationsOf } from "@foldwork/machines";
import { defineProjection } from "@foldwork/projections";
import { z } from "zod";
import { scopeOperations } from "../admin/scopes.ts";
import { whyOperation } from "../admin/why.ts";
import { consumerOperations } from "../feeds/checkpoints.ts";
import { resultOperation } from "../jobs/api.ts";
import { manyOperations } from "../jobs/many.ts";
import { progressOperation } from "../jobs/progress.ts";
import { outboxOperations } from "../outbox/api.ts";
import { retentionOperations } from "../retention/policy.ts";
import type { Runtime } from "../runtime.ts";
import { workerOperations } from "../workers/operations.ts";
import { telemetryOperations } from "../workers/telemetry.ts";
import type { EngineOperation } from "../write/host.ts";
import type { AnyOperation } from "../write/invoke.ts";
import { noSuchOperation } from "../write/invoke.ts";
import { tokenOperations } from "./tokens.ts";

/** The operations that need an engine, by module. */
export const engineOperations: Readonly<Record<string, readonly EngineOperation[]>> = {
  items: Object.values(manyOperations),
  jobs: [resultOperation, progressOperation],
  log: [whyOperation],
  workers: Object.values(workerOperations),
  retention: Object.values(retentionOperations),
  outbox: Object.values(outboxOperations),
  consumers: Object.values(consumerOperations),
  scopes: Object.values(scopeOperations),
  telemetry: Object.values(telemetryOperations),
  tokens: Object.values(tokenOperations),
};

/** Every operation of an engine that has these families and projections. */
export function listOperations({ families, projections }: UsersDefinitions): AnyOperation[] {
  return [
    ...Object.keys(modules).flatMap((module) => operationsOf(module)),
    ...families.flatMap((family) => operationsOf("records", family)),
    ...projections.flatMap((projection) => operationsOf("projections", projection)),
    ...Object.values(engineOperations).flat(),
  ];
}

/** Every operation, with `{name}` in place of the name of a family of records or a projection. */
export function allOperations(): AnyOperation[] {
  const name = "any";
  return listOperations({
    families: [defineRecords({ name, schema: z.unknown() })],
    projections: [defineProjection({ name, version: 1, initial: () => ({}) })],
  }).map((one) => ({ ...one, name: one.name.replace(`.${name}.`, ".{name}.") }));
}

type UsersDefinitions = Pick<Runtime, "families" | "projections">;

const builtIn = new Map(
  listOperations({ families: [], projections: [] }).map((one) => [one.name, one]),
);

/** Finds an operation. The queries of a projection that is not `visible` are treated as missing. */
export function operationNamed(
  { families, projections }: UsersDefinitions,
  name: string,
  visible: (projection: string) => boolean = () => true,
): AnyOperation {
  const operation = builtIn.get(name);
  if (operation) return operation;
  const [, module, own = ""] = /^(records|projections)\.(.+)\.\w+$/.exec(name) ?? [];
  if (module === "projections" && !visible(own)) throw noSuchOperation(name);
  const definition =
    module === "records"
      ? definitionNamed(families, "family of records", own)
      : module && definitionNamed(projections, "projection", own);
  const usersOwn = module && operationsOf(module, definition).find((one) => one.name === name);
  if (usersOwn) return usersOwn;
  throw noSuchOperation(name);
}

/**
 * Finds a record family or a projection by name. Of several versions of a projection, returns the
 * one that was passed last.
 */
function definitionNamed<Own extends { readonly name: string }>(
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
