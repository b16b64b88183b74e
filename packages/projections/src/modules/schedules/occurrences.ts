import {
  type Event,
  type FailureClass,
  failureClasses,
  field,
  type Json,
  type Lease,
  leaseSchema,
  OccurrenceAccepted,
  OccurrenceAttemptFailed,
  OccurrenceClaimed,
  OccurrenceClosed,
  OccurrenceDispatched,
  type OccurrencePhase,
  OccurrencePlanned,
  OccurrenceReleased,
  OccurrenceRenewed,
  occurrencePhases,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable } from "../../kernel/define.ts";
import {
  begunBy,
  extendLease,
  leaseFrom,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  whole,
} from "../shared.ts";

/** One firing of a schedule. */
export interface Occurrence extends Tracked {
  /** `scheduleId/ordinal`. The key is the same on every attempt, and is never reused. */
  readonly key: string;
  readonly scheduleId: string;
  readonly ordinal: number;
  /** The schedule's revision when the occurrence was planned. */
  readonly revision: number;
  readonly dueAt: string;
  /** True if the occurrence was requested with `schedules.trigger`. */
  readonly manual: boolean;
  readonly phase: OccurrencePhase;
  readonly lease: Lease | null;
  /** When the occurrence was first claimed. */
  readonly startedAt: string | null;
  /** The number of attempts that failed or whose lease expired. */
  readonly attempts: number;
  readonly retryAt: string | null;
  readonly lastError: string | null;
  /** The item that the occurrence created. */
  readonly itemId: string | null;
}

/** The outcome of an occurrence, or of one attempt at it. */
export interface Receipt {
  readonly scheduleId: string;
  readonly ordinal: number;
  /** The attempt number, or 0 for an occurrence that was never claimed. */
  readonly attempt: number;
  /** The phase that the occurrence entered, or `attempt_failed`. */
  readonly stage: OccurrencePhase | "attempt_failed";
  readonly at: string;
  readonly failure: FailureClass | null;
  readonly detail: string | null;
  /** The result that was passed to `complete` or `fail`. */
  readonly result?: Json;
  /** The first and the last of the due times that were skipped. */
  readonly missed: { readonly from: string; readonly to: string } | null;
}

export const occurrenceShape = {
  key: text,
  scheduleId: text,
  ordinal: whole,
  revision: whole,
  dueAt: text,
  manual: z.boolean(),
  phase: z.enum(occurrencePhases),
  lease: leaseSchema.nullable(),
  startedAt: maybeText,
  attempts: whole,
  retryAt: maybeText,
  lastError: maybeText,
  itemId: maybeText,
  ...trackedShape,
};

export const occurrenceSchema: z.ZodType<Occurrence> = titled("Occurrence", occurrenceShape);

export const receiptSchema: z.ZodType<Receipt> = titled("Receipt", {
  scheduleId: text,
  ordinal: whole,
  attempt: whole,
  at: text,
  detail: maybeText,
  result: field.storedJson.optional(),
  stage: z.enum([...occurrencePhases, "attempt_failed"]),
  failure: z.enum(failureClasses).nullable(),
  missed: z.object({ from: text, to: text }).nullable(),
});

const blank: Mutable<Occurrence> = {
  key: "",
  scheduleId: "",
  ordinal: 0,
  revision: 0,
  dueAt: "",
  manual: false,
  phase: "pending",
  lease: null,
  startedAt: null,
  attempts: 0,
  retryAt: null,
  lastError: null,
  itemId: null,
  ...untracked,
};

type OccurrenceEvent = Event<{ scheduleId: string; ordinal: number }>;

const key = ({ data }: OccurrenceEvent): [string, number] => [data.scheduleId, data.ordinal];

function move(row: Mutable<Occurrence>, phase: OccurrencePhase, { at }: Event<unknown>): void {
  row.phase = phase;
  row.updatedAt = at;
}

export const occurrences = defineProjection({
  name: "schedules.occurrences",
  version: 1,
  schema: occurrenceSchema,
  initial: () => blank,
  indexes: {
    schedule: (row) => [row.scheduleId, row.phase, row.dueAt],
    status: { by: (row) => [row.phase, row.dueAt], across: "namespaces" },
  },
})
  .on(OccurrencePlanned, {
    key,
    reduce: (row, event) => {
      const { unplanned, ...fields } = event.data;
      Object.assign(row, fields, begunBy(event), { key: key(event).join("/") });
    },
  })
  .on(OccurrenceClaimed, {
    key,
    reduce: (row, event) => {
      move(row, "claimed", event);
      row.lease = leaseFrom(event);
      row.startedAt ??= event.at;
      row.retryAt = null;
    },
  })
  .on(OccurrenceRenewed, { key, reduce: extendLease })
  .on(OccurrenceDispatched, { key, reduce: (row, event) => move(row, "dispatching", event) })
  .on(OccurrenceAccepted, { key, reduce: (row, event) => move(row, "awaiting_completion", event) })
  .on(OccurrenceReleased, {
    key,
    reduce: (row, event) => {
      move(row, "pending", event);
      row.lease = null;
      row.retryAt = event.data.retryAt;
    },
  })
  .on(OccurrenceAttemptFailed, {
    key,
    reduce: (row, event) => {
      const { attempt: attempts, retryAt, reason: lastError } = event.data;
      move(row, "pending", event);
      Object.assign(row, { lease: null, attempts, retryAt, lastError });
    },
  })
  .on(OccurrenceClosed, {
    key,
    reduce: (row, event) => {
      move(row, event.data.phase, event);
      Object.assign(row, { lease: null, retryAt: null, itemId: event.data.itemId ?? null });
    },
  });

const blankReceipt: Mutable<Receipt> = {
  scheduleId: "",
  ordinal: 0,
  attempt: 0,
  stage: "pending",
  at: "",
  failure: null,
  detail: null,
  missed: null,
};

export const receipts = defineProjection({
  name: "schedules.receipts",
  version: 1,
  schema: receiptSchema,
  initial: () => blankReceipt,
}).on([OccurrenceAccepted, OccurrenceAttemptFailed, OccurrenceClosed], {
  key: (event) => [...key(event), event.seq],
  "~new": true,
  reduce: (receipt, event) => {
    const { scheduleId, ordinal, attempt } = event.data;
    Object.assign(receipt, { scheduleId, ordinal, attempt, at: event.at });
    if (event.type === "occurrence.accepted") {
      receipt.stage = "awaiting_completion";
      return;
    }
    receipt.stage = event.type === "occurrence.closed" ? event.data.phase : "attempt_failed";
    receipt.failure = event.data.failure ?? null;
    receipt.detail = event.data.detail ?? event.data.reason ?? null;
    receipt.result = event.data.result;
    if (event.type === "occurrence.closed") receipt.missed = event.data.missed ?? null;
  },
});
