// The public API. Whatever is exported here is promised for good.
export {
  defineEvent,
  type EdgeKind,
  EdgeLinked,
  EdgeUnlinked,
  type ErrorCode,
  type Event,
  type EventDefinition,
  type EventOf,
  FoldworkError,
  ItemAttemptFailed,
  ItemBlocked,
  ItemClaimed,
  ItemClosed,
  ItemCreated,
  ItemEvidenceAdded,
  ItemLeaseExpired,
  ItemReady,
  ItemRejected,
  ItemReleased,
  ItemRenewed,
  ItemReopened,
  type ItemStatus,
  ItemSubmitted,
  ItemUnblocked,
  ItemUpdated,
  ItemWaitEnded,
  ItemWaitStarted,
  type Json,
  type Lease,
  type Link,
  type LoggedEvent,
  type NewEvent,
  type Priority,
  type Ref,
  RequestRecorded,
  type RetryPolicy,
  type Scope,
} from "@foldwork/events";
export {
  type Command,
  type CommandOptions,
  type Context,
  defineCommand,
  type Explanation,
  type ImportedItem,
  type ImportReport,
  type ItemPatch,
  type NewItem,
  type Progress,
  type Snapshot,
  type View,
} from "@foldwork/machines";
export {
  type ClaimedItem,
  defineProjection,
  type Edge,
  type Evidence,
  type Item,
  type Key,
  type Page,
  type Projection,
  remove,
} from "@foldwork/projections";
export { type Engine, type EngineOptions, openEngine } from "./engine.ts";
export type { Consumer } from "./feeds/consume.ts";
export type { ScopedEngine } from "./handle.ts";
export type { Difference } from "./operations/compare.ts";
export type { Past } from "./operations/past.ts";
export type { Status } from "./operations/status.ts";
export type { Store } from "./port.ts";
export type { Clock } from "./time.ts";
export type { Tx } from "./write/transaction.ts";
