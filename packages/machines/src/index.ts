export { extendLeasesAfterMaintenance, releaseLeasesOf } from "./all-leases.ts";
export * from "./api.ts";
export * from "./bind.ts";
export * from "./catalogue.ts";
export * from "./command.ts";
export * from "./kernel/checks.ts";
export * from "./kernel/command-context.ts";
export { first } from "./kernel/due.ts";
export { isolated } from "./kernel/faults.ts";
export * from "./kernel/lease.ts";
export * from "./kernel/operation.ts";
export { type Affected, affected } from "./kernel/prune.ts";
export { listRows, loggedEventSchema, order, pageOf } from "./kernel/query.ts";
export * from "./kernel/queue.ts";
export * from "./kernel/retry.ts";
export type * from "./kernel/traits.ts";
export { mayRepeat, truncateReason } from "./kernel/uncertain.ts";
export type { BindingHandle } from "./modules/attention/act.ts";
export { bindingOf, withinBindings } from "./modules/attention/bound.ts";
export type { BindingContext } from "./modules/attention/context.ts";
export type { Activity } from "./modules/items/activity.ts";
export type { ItemFilter, Items, Snapshot } from "./modules/items/api.ts";
export type { ItemContext, Setback } from "./modules/items/context.ts";
export type { Explanation } from "./modules/items/explain.ts";
export type { Graph } from "./modules/items/graph.ts";
export type { Origin, Version } from "./modules/items/import-base.ts";
export type { ImportedItem, ImportReport } from "./modules/items/import-input.ts";
export type * from "./modules/items/inputs.ts";
export { newItem } from "./modules/items/inputs.ts";
export * as itemBatches from "./modules/items/many.ts";
export { itemQueue } from "./modules/items/queue.ts";
export { descendants } from "./modules/items/ranges.ts";
export type { ClaimFilter, ReadyFilter, Search } from "./modules/items/ready.ts";
export type { Changes } from "./modules/items/recent.ts";
export type { Tree } from "./modules/items/tree.ts";
export type { Jobs } from "./modules/jobs/api.ts";
export { jobFilter } from "./modules/jobs/commands.ts";
export type { JobOptions } from "./modules/jobs/inputs.ts";
export { jobKind, newJob } from "./modules/jobs/inputs.ts";
export * as passCommands from "./modules/jobs/pass.ts";
export { type JobSummary, jobNames, longestWaiting, waitingSince } from "./modules/jobs/summary.ts";
export * as versionCommands from "./modules/jobs/versions.ts";
export { limitsOn } from "./modules/limits/restraints.ts";
export type { MailboxFilter } from "./modules/mailboxes/api.ts";
export { mailboxQueue } from "./modules/mailboxes/queue.ts";
export type { Backlog, DeadLetters, NewTask, Outbox, TaskFilter } from "./modules/outbox/api.ts";
export { abandonTask, outboxQueue } from "./modules/outbox/queue.ts";
export { projectionOperations } from "./modules/projections/queries.ts";
export * from "./modules/records/define.ts";
export * from "./modules/requests/results.ts";
export type { Runs, Step, Unsettled } from "./modules/runs/api.ts";
export { changesAttempt, mayDispatchAgain } from "./modules/runs/attempt-rules.ts";
export type { Observed } from "./modules/runs/commands.ts";
export * as runCommands from "./modules/runs/commands.ts";
export {
  checkReceipt,
  type NewRun,
  type NewStep,
  type Observation,
  observation,
  type StepRequest,
} from "./modules/runs/inputs.ts";
export { loadAttempt, requestOf } from "./modules/runs/load.ts";
export {
  executingRuns,
  leaveToExecutor,
  pageInput,
  type RunFilter,
  runQueue,
  type Turn,
  takePage,
  takeTurn,
} from "./modules/runs/queue.ts";
export type { HandlerFilter } from "./modules/schedules/api.ts";
export type { NewSchedule, SchedulePatch } from "./modules/schedules/inputs.ts";
export type { Schedule } from "./modules/schedules/load.ts";
export type { TargetState } from "./modules/schedules/occurrence-rules.ts";
export * as occurrenceCommands from "./modules/schedules/queue.ts";
export {
  type ClaimedOccurrence,
  scheduleQueue,
  type TickReport,
} from "./modules/schedules/queue.ts";
export {
  awaitsUndo,
  isOwed,
  isUnresolved,
  needsRepair,
  requireRoomInJournal,
  stepsSince,
} from "./modules/steps/journal.ts";
export { isIrreversible, owedSteps } from "./modules/steps/rules.ts";
