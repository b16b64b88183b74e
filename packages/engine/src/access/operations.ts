import {
  type Declaration,
  defineRecords,
  modules,
  type Operation,
  projectionOperations,
  recordOperations,
} from "@foldwork/machines";
import { defineProjection } from "@foldwork/projections";
import { z } from "zod";
import { scopeOperations } from "../admin/scopes.ts";
import { consumerOperations } from "../feeds/checkpoints.ts";
import { resultOperation } from "../jobs/api.ts";
import { manyOperations } from "../jobs/many.ts";
import { outboxOperations } from "../outbox/api.ts";
import type { Recorder } from "../workers/report-recorder.ts";
import { telemetryOperations } from "../workers/telemetry.ts";
import type { Host, HostOperation } from "../write/host.ts";
import { tokenOperations } from "./tokens.ts";

export type OnEngine = HostOperation<Host & { readonly recorder: Recorder }>;

export const hostOperations: readonly OnEngine[] = [
  manyOperations,
  { resultOperation },
  outboxOperations,
  consumerOperations,
  scopeOperations,
  telemetryOperations,
  tokenOperations,
].flatMap(Object.values);

/** Every operation. Those of a family of records or a projection have `{name}` in place of its name. */
export function allOperations(): Declaration[] {
  const own = "any";
  const family = defineRecords({ name: own, schema: z.unknown() });
  const projection = defineProjection({ name: own, version: 1, initial: () => ({}) });
  const users = [recordOperations(family), projectionOperations(projection)]
    .flatMap(Object.values)
    .map((one: Operation) => ({ ...one, name: one.name.replace(`.${own}.`, ".{name}.") }));
  return [...Object.values(modules).flatMap(Object.values), ...users, ...hostOperations];
}
