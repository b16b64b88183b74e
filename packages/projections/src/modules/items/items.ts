// This file folds events into the row of each item, including jobs, and into two helper
// projections, `waits` and `itemNumbers`. The reducers only apply events: the commands that append
// them have already checked the rules. An optional field is absent unless it is set. A change to the
// item itself calls `touch`, which raises `revision`; bookkeeping, such as the counts of waits,
// edges and bindings, does not.
// `readySince` is set by `item.ready`, and is cleared once the item is leased or stops being ready,
// because the indexes that claims read depend on it.

import type { ItemHold } from "@foldwork/events";
import {
  AttentionBound,
  AttentionStopped,
  AttentionSuperseded,
  defaultRetry,
  EdgeLinked,
  EdgeUnlinked,
  type Event,
  ItemAttemptFailed,
  ItemBlocked,
  ItemClaimed,
  ItemClosed,
  ItemConfirmationsVoided,
  ItemConfirmed,
  ItemCreated,
  ItemEscalated,
  ItemHoldsChanged,
  ItemLeaseExpired,
  ItemReady,
  ItemRejected,
  ItemReleased,
  ItemRenewed,
  ItemReopened,
  ItemSlotFreed,
  ItemSlotKept,
  ItemSubmitted,
  ItemUnblocked,
  ItemUpdated,
  ItemWaitEnded,
  ItemWaitStarted,
  JobDeclined,
  JobPrepared,
  JobReplaced,
  JobRestated,
  JobRewound,
  JobStepAmended,
  JobStepRecorded,
  JobStepsDropped,
  JobUnwinding,
  JobWoken,
  jobSettings,
  NumbersRestated,
  timeAfter,
  type WaitKind,
} from "@foldwork/events";
import { defineProjection, type Mutable, remove, replace } from "../../kernel/define.ts";
import { splitNumberedId } from "../numbered.ts";
import { extendLease, leaseFrom } from "../shared.ts";
import { hasEnded } from "../steps.ts";
import { itemIndexes } from "./indexes.ts";
import { type Item, isReady, itemSchema } from "./item.ts";

type Draft = Mutable<Item>;

const key = (event: Event<{ id: string }>): string => event.data.id;
const waitCounts = { blocker: "blockers", parent: "parents", child: "children" } as const;

/**
 * The default of each field. `create` uses it for an omitted field, and `null` in a patch resets to
 * it.
 */
export const itemDefaults = {
  description: null,
  priority: "medium",
  labels: [],
  notBefore: null,
  snoozedUntil: null,
  dueAt: null,
  refs: [],
  data: null,
  autoClose: false,
  retry: defaultRetry,
} as const satisfies Partial<Item>;

const blank: Draft = {
  id: "",
  title: "",
  status: "open",
  reason: null,
  ...itemDefaults,
  completion: { kind: "self" },
  confirmedBy: [],
  rejection: null,
  claimedBy: [],
  bindings: 0,
  scheduleId: null,
  attempts: 0,
  retryAt: null,
  lease: null,
  owner: null,
  claimedAt: null,
  waitingOn: { blockers: 0, parents: 0, children: 0 },
  dependents: 0,
  readySince: null,
  revision: 0,
  createdAt: "",
  updatedAt: "",
  closedAt: null,
  realm: "",
  namespace: "",
};

/** Records a change to the item, and clears `readySince` if the item is leased or not ready. */
function touch(item: Draft, event: Event<{ id: string; updatedAt?: string }>): void {
  item.revision += 1;
  item.updatedAt = event.data.updatedAt ?? event.at;
  if (item.readySince !== null && (item.lease || !isReady(item, event.at))) item.readySince = null;
}

/** Clears the item's lease and owner, and sets its next status. */
function unclaim(item: Draft, status: "open" | "blocked", reason: string | null = null): void {
  item.status = status;
  item.reason = reason;
  item.lease = null;
  item.owner = null;
  item.claimedAt = null;
}

/** The maximum time that a holder takes to notice that someone else has ended its lease. */
const noticeMs = 2500;

/**
 * Keeps the item's concurrency slot while its handler stops. Call this before clearing the lease.
 * Only a lease with `graceMs` gets a slot, since only its holder reports when it has stopped.
 */
function keepSlot(item: Draft, { at }: Event<unknown>): void {
  const { token = 0, graceMs } = item.lease ?? {};
  if (graceMs !== undefined) item.slot = { token, until: timeAfter(at, graceMs + noticeMs) };
}

function resetAttempts(item: Draft): void {
  item.attempts = 0;
  delete item.expiries;
  delete item.error;
}

function unpark(item: Draft): void {
  delete item.parkedUntil;
  delete item.declined;
}

/** Removes the item's holds of one kind. A command on the item itself overrides cascaded holds. */
function dropHolds(item: Draft, kind: "blocks" | "snoozes"): void {
  if (!item.holds) return;
  setHolds(
    item,
    item.holds.filter(({ until }) => (until === null) !== (kind === "blocks")),
  );
}

function countWait(item: Draft, as: WaitKind, by: 1 | -1): void {
  const count = waitCounts[as];
  item.waitingOn = { ...item.waitingOn, [count]: item.waitingOn[count] + by };
}

function setOrDelete<Name extends keyof Draft>(item: Draft, name: Name, value: Draft[Name]): void {
  if (value === undefined) delete item[name];
  else item[name] = value;
}

/** The fields that `JobRestated` leaves out when the job has none. */
const restatedOptions = [
  "parkedUntil",
  "jobVersion",
  "anyVersion",
  "declined",
  "defaults",
  "error",
  "expiries",
  "slot",
] as const;

function setHolds(item: Draft, holds: readonly ItemHold[]): void {
  if (holds.length > 0) item.holds = holds;
  else delete item.holds;
}

export const items = defineProjection({
  name: "items",
  version: 3,
  schema: itemSchema,
  initial: (): Draft => blank,
  indexes: itemIndexes,
})
  .on(ItemCreated, {
    key,
    reduce: (item, event) => {
      Object.assign(item, event.data);
      item.realm = event.realm;
      item.namespace = event.namespace;
      item.createdAt = event.data.createdAt ?? event.at;
      touch(item, event);
    },
  })
  .on(ItemUpdated, {
    key,
    reduce: (item, event) => {
      const { changes } = event.data;
      Object.assign(item, changes);
      if (event.data.inputCleared) delete item.input;
      if (changes.group === null) delete item.group;
      if (changes.requires === null) delete item.requires;
      if (changes.assignedTo === null) delete item.assignedTo;
      if (changes.ownRetry === null) delete item.ownRetry;
      if (changes.snoozedUntil !== undefined) dropHolds(item, "snoozes");
      touch(item, event);
    },
  })
  .on(ItemReady, {
    key,
    reduce: (item, event) => {
      item.readySince = event.at;
    },
  })
  .on(ItemClaimed, {
    key,
    reduce: (item, event) => {
      const { owner, claimedAt, graceMs } = event.data;
      item.status = "in_progress";
      item.reason = null;
      item.retryAt = null;
      unpark(item);
      item.lease = Object.assign(leaseFrom(event), graceMs !== undefined && { graceMs });
      if (!item.claimedBy.includes(owner)) item.claimedBy = [...item.claimedBy, owner];
      item.owner = owner;
      item.claimedAt = claimedAt;
      touch(item, event);
    },
  })
  .on(ItemRenewed, {
    key,
    reduce: (item, event) => {
      extendLease(item, event);
      // A process keeps renewing even if its handler hangs, so a renewal does not change
      // `updatedAt`.
      item.revision += 1;
    },
  })
  .on(ItemReleased, {
    key,
    reduce: (item, event) => {
      if (event.data.forced) keepSlot(item, event);
      unclaim(item, "open");
      const { retryAt, parkedUntil } = event.data;
      if (retryAt) item.retryAt = retryAt;
      if (parkedUntil !== undefined) item.parkedUntil = parkedUntil;
      touch(item, event);
    },
  })
  .on(ItemUnblocked, {
    key,
    reduce: (item, event) => {
      unclaim(item, "open");
      delete item.submitted;
      dropHolds(item, "blocks");
      touch(item, event);
    },
  })
  .on(ItemSlotKept, { key, reduce: keepSlot })
  .on(ItemSlotFreed, {
    key,
    reduce: (item) => {
      delete item.slot;
    },
  })
  .on(ItemHoldsChanged, { key, reduce: (item, { data }) => setHolds(item, data.holds) })
  .on(ItemAttemptFailed, {
    key,
    reduce: (item, event) => {
      unclaim(item, "open", event.data.reason);
      item.attempts = event.data.attempt;
      item.retryAt = event.data.retryAt;
      if (!item.unwinding) setOrDelete(item, "error", event.data.error);
      touch(item, event);
    },
  })
  .on(ItemLeaseExpired, {
    key,
    reduce: (item, event) => {
      unclaim(item, "open");
      item.attempts = event.data.attempt;
      setOrDelete(item, "expiries", event.data.expiries);
      if (!item.unwinding) delete item.error;
      touch(item, event);
    },
  })
  .on(ItemSubmitted, {
    key,
    reduce: (item, event) => {
      item.status = "in_review";
      item.owner = event.data.owner;
      item.claimedAt = event.data.claimedAt;
      if (event.data.output !== undefined) item.output = event.data.output;
      item.lease = null;
      touch(item, event);
    },
  })
  .on(ItemConfirmed, {
    key,
    reduce: (item, event) => {
      item.confirmedBy = [...item.confirmedBy, event.data.evidence.author];
      touch(item, event);
    },
  })
  .on(ItemEscalated, {
    key,
    reduce: (item, event) => {
      item.completion = event.data.completion;
      touch(item, event);
    },
  })
  .on(ItemConfirmationsVoided, {
    key,
    reduce: (item) => {
      item.confirmedBy = [];
    },
  })
  .on(ItemRejected, {
    key,
    reduce: (item, event) => {
      item.confirmedBy = [];
      delete item.output;
      item.rejection = { reason: event.data.reason, count: (item.rejection?.count ?? 0) + 1 };
      unclaim(item, "open", event.data.reason);
      touch(item, event);
    },
  })
  .on(ItemBlocked, {
    key,
    reduce: (item, event) => {
      if (event.data.forced) keepSlot(item, event);
      if (item.status === "in_review")
        item.submitted = { owner: item.owner, claimedAt: item.claimedAt };
      unclaim(item, "blocked", event.data.reason);
      const blocks = item.holds?.filter(({ until }) => until === null) ?? [];
      if (blocks.length > 0 && !blocks.some(({ by }) => by === item.id)) {
        item.holds = [...(item.holds ?? []), { by: item.id, until: null }];
      }
      touch(item, event);
    },
  })
  .on(ItemClosed, {
    key,
    reduce: (item, event) => {
      if (event.data.forced) keepSlot(item, event);
      if (event.data.status !== "failed") delete item.error;
      item.status = event.data.status;
      item.reason = event.data.reason ?? null;
      item.lease = null;
      item.owner = event.data.owner;
      item.claimedAt = event.data.claimedAt;
      item.retryAt = null;
      item.closedAt = event.data.closedAt ?? event.at;
      if (event.data.output !== undefined) item.output = event.data.output;
      delete item.holds;
      delete item.submitted;
      unpark(item);
      delete item.unwinding;
      touch(item, event);
    },
  })
  .on(ItemReopened, {
    key,
    reduce: (item, event) => {
      unclaim(item, "open");
      resetAttempts(item);
      item.confirmedBy = [];
      item.closedAt = null;
      delete item.output;
      touch(item, event);
    },
  })
  .on([JobStepRecorded, JobStepAmended, JobStepsDropped], {
    key,
    reduce: (item, { data, seq }) => {
      item.journal = { ...data.journal, seq: "step" in data ? seq : (item.journal?.seq ?? 0) };
      // Progress resets the attempt count, so that rare crashes do not exhaust a long job's
      // attempts.
      const isProgress =
        "step" in data ? hasEnded(data.step) : "names" in data || data.amendment.undo === "done";
      if (!isProgress) return;
      item.attempts = 0;
      delete item.expiries;
      if (item.lease && item.lease.attempt > 1) item.lease = { ...item.lease, attempt: 1 };
    },
  })
  .on(JobRestated, {
    key,
    reduce: (item, { data }) => {
      for (const name of restatedOptions) delete item[name];
      Object.assign(item, data);
    },
  })
  .on(JobPrepared, {
    key,
    reduce: (item, { data }) => {
      if (item.declined !== undefined) item.reason = null;
      unpark(item);
      delete item.anyVersion;
      setOrDelete(item, "jobVersion", data.jobVersion);
      setOrDelete(item, "defaults", data.defaults);
    },
  })
  .on(JobDeclined, {
    key,
    reduce: (item, { data, seq }) => {
      item.reason = data.reason;
      item.declined = seq;
    },
  })
  .on(JobReplaced, {
    key,
    reduce: (item, event) => {
      const { data } = event;
      resetAttempts(item);
      unpark(item);
      item.retryAt = null;
      if (item.status === "open") item.reason = null;
      delete item.defaults;
      for (const name of jobSettings.keyof().options) setOrDelete(item, name, data[name]);
      touch(item, event);
    },
  })
  .on(JobRewound, {
    key,
    reduce: (item, event) => {
      resetAttempts(item);
      unpark(item);
      item.retryAt = null;
      delete item.unwinding;
      touch(item, event);
    },
  })
  .on(JobWoken, {
    key,
    reduce: (item, { at }) => {
      item.parkedUntil = at;
    },
  })
  .on(JobUnwinding, {
    key,
    reduce: (item, event) => {
      const { id, ...unwinding } = event.data;
      if (item.lease) item.lease = { ...item.lease, attempt: 1 };
      else unclaim(item, "open", unwinding.reason);
      Object.assign(item, {
        unwinding: { ...unwinding, seq: event.seq },
        attempts: 0,
        retryAt: null,
      });
      delete item.parkedUntil;
      touch(item, event);
    },
  })
  .on([AttentionBound, AttentionStopped, AttentionSuperseded], {
    key: (event) => event.data.itemId,
    reduce: (item, event) => {
      item.bindings += event.type === "attention.bound" ? 1 : -1;
    },
  })
  .on([EdgeLinked, EdgeUnlinked], {
    key: ({ data }) => (data.kind === "blocks" || data.kind === "parent" ? data.from : undefined),
    reduce: (item, event) => {
      item.dependents += event.type === "edge.linked" ? 1 : -1;
    },
  })
  .on(ItemWaitStarted, {
    key,
    reduce: (item, event) => {
      countWait(item, event.data.as, 1);
      item.readySince = null;
    },
  })
  .on(ItemWaitEnded, { key, reduce: (item, event) => countWait(item, event.data.as, -1) });

const waitKey = ({ data }: Event<{ id: string; as: WaitKind; on: string }>) =>
  [data.id, data.as, data.on] as const;

/**
 * One row for each thing that an item is waiting on, so that neither `explain` nor a command has to
 * read finished neighbours.
 */
export const waits = defineProjection({ name: "items.waits", version: 1, initial: () => ({}) })
  .on(ItemWaitStarted, { key: waitKey, reduce: () => {} })
  .on(ItemWaitEnded, { key: waitKey, reduce: () => remove });

/** The highest number used after each id prefix, whether the id was generated or supplied. */
export const itemNumbers = defineProjection({
  name: "items.numbers",
  version: 1,
  initial: () => ({ last: 0 }),
})
  .on(ItemCreated, {
    key: ({ data }) => splitNumberedId(data.id)?.prefix,
    reduce: (row, { data }) => {
      row.last = Math.max(row.last, splitNumberedId(data.id)?.number ?? 0);
    },
  })
  .on(NumbersRestated, {
    key: ({ data }) => data.prefix,
    reduce: (_, { data: { last } }) => replace({ last }),
  });
