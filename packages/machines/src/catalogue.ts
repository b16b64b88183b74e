// Every built-in operation that needs only the log and its rows. Each module lists its own in
// operations.ts.

import type { AnyProjection } from "@foldwork/projections";
import type { Operation } from "./kernel/operation.ts";
import { actOperations, attentionOperations } from "./modules/attention/operations.ts";
import { edgeOperations } from "./modules/edges/operations.ts";
import { itemOperations } from "./modules/items/operations.ts";
import { jobOperations } from "./modules/jobs/operations.ts";
import { limitOperations } from "./modules/limits/operations.ts";
import { mailboxOperations } from "./modules/mailboxes/operations.ts";
import { outboxOperations } from "./modules/outbox/operations.ts";
import { projectionOperations } from "./modules/projections/queries.ts";
import { recordCommands } from "./modules/records/commands.ts";
import { type AnyFamily, type Family, familyOf } from "./modules/records/define.ts";
import { recordQueries } from "./modules/records/queries.ts";
import * as requestQueries from "./modules/requests/queries.ts";
import { runOperations } from "./modules/runs/operations.ts";
import { scheduleOperations } from "./modules/schedules/operations.ts";

export const modules = {
  items: itemOperations,
  jobs: jobOperations,
  limits: limitOperations,
  edges: edgeOperations,
  attention: attentionOperations,
  "attention.act": actOperations,
  mailboxes: mailboxOperations,
  schedules: scheduleOperations,
  outbox: outboxOperations,
  runs: runOperations,
  requests: { get: requestQueries.get },
};

const byFamily = new WeakMap<Family, Record<string, Operation>>();

/** Returns the operations of one record family, which are built once and cached. */
export function recordOperations(given: AnyFamily): Record<string, Operation> {
  const family = familyOf(given);
  const operations = byFamily.get(family) ?? {
    ...recordCommands(family),
    ...recordQueries(family),
  };
  byFamily.set(family, operations);
  return operations;
}

/**
 * The operations of one module. For `records` and `projections`, `own` is the user's definition.
 */
export function operationsOf(module: string, own?: unknown): Operation[] {
  if (module === "records") return Object.values(recordOperations(own as AnyFamily));
  if (module === "projections") return Object.values(projectionOperations(own as AnyProjection));
  const byModule: Partial<Record<string, Record<string, Operation>>> = modules;
  return Object.values(byModule[module] ?? {});
}
