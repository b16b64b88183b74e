import type { AnyProjection } from "./kernel/define.ts";
import { bindings } from "./modules/attention.ts";
import { edges } from "./modules/edges.ts";
import { evidence } from "./modules/items/evidence.ts";
import { itemNumbers, items, waits } from "./modules/items/items.ts";
import { lanes } from "./modules/items/lanes.ts";
import { claimLimits, rateUses } from "./modules/limits.ts";
import { mailboxes, signals } from "./modules/mailboxes.ts";
import { sinkRounds, stalledTasks, tasks } from "./modules/outbox.ts";
import { recordLinks } from "./modules/records.ts";
import { requests } from "./modules/requests.ts";
import { attempts, deadlines, pushedOutputs } from "./modules/runs/attempts.ts";
import { runs } from "./modules/runs/runs.ts";
import { resourceWaits, stepDefinitions, stepNeeds, stepStates } from "./modules/runs/steps.ts";
import { agendas } from "./modules/schedules/agendas.ts";
import { occurrences, receipts } from "./modules/schedules/occurrences.ts";
import { schedules } from "./modules/schedules/schedules.ts";
import { jobSignals, jobSteps } from "./modules/steps.ts";
import { tokens } from "./modules/tokens.ts";

export const builtInProjections: readonly AnyProjection[] = [
  items,
  waits,
  evidence,
  itemNumbers,
  lanes,
  claimLimits,
  rateUses,
  jobSteps,
  jobSignals,
  edges,
  requests,
  tokens,
  bindings,
  recordLinks,
  mailboxes,
  signals,
  tasks,
  sinkRounds,
  stalledTasks,
  schedules,
  agendas,
  occurrences,
  receipts,
  runs,
  stepDefinitions,
  stepNeeds,
  stepStates,
  resourceWaits,
  attempts,
  pushedOutputs,
  deadlines,
];

/**
 * Whether a projection name is reserved. Each module reserves its own name and every `name.*`, so
 * that a later release can add a projection.
 */
export function isBuiltInName(name: string): boolean {
  return /^(attention|edges|items|mailboxes|outbox|records|requests|runs|schedules|telemetry)(\.|$)/i.test(
    name,
  );
}
