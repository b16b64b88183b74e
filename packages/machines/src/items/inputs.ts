// What the item commands take: the types that users see, and the schemas that check them.
import {
  type FinishedStatus,
  field,
  type Json,
  type Priority,
  priorities,
  type Ref,
  type RetryPolicy,
  retrySchema,
} from "@foldwork/events";
import { z } from "zod";

/** The fields of an item that its users set. `null` stands for the default. */
export interface ItemFields {
  readonly title?: string;
  readonly description?: string | null;
  /** `medium` by default. */
  readonly priority?: Priority | null;
  readonly labels?: readonly string[] | null;
  /** It is not ready before this time. */
  readonly notBefore?: Date | string | null;
  readonly snoozedUntil?: Date | string | null;
  /** A deadline. It gates nothing. */
  readonly dueAt?: Date | string | null;
  readonly refs?: readonly Ref[] | null;
  readonly data?: Json;
  /** Complete it with its last child. */
  readonly autoClose?: boolean | null;
  readonly retry?: Partial<RetryPolicy> | null;
}

/** What `items.create` takes. */
export interface NewItem extends ItemFields {
  readonly title: string;
  /** A UUIDv7 by default. */
  readonly id?: string;
  /** Instead of an id: "task" gives the next of task-1, task-2 and so on. */
  readonly idPrefix?: string;
  /** Items that must complete first. */
  readonly blockedBy?: readonly string[];
  readonly parent?: string | readonly string[];
}

/** What `items.update` takes. */
export interface ItemPatch extends ItemFields {
  readonly addLabels?: readonly string[];
  readonly removeLabels?: readonly string[];
}

/** Who takes a lease, and for how long. */
export interface ClaimOptions {
  readonly owner: string;
  /** Without it the lease never runs out. */
  readonly leaseMs?: number;
}

/** The right to change an item that may be claimed. */
export interface HolderOptions {
  /** The lease's token. */
  readonly token?: number;
  /** Overrides the token and the graph. The event says so. */
  readonly force?: boolean;
}

/** What `items.close` takes. */
export interface CloseOptions extends HolderOptions {
  /** `completed` by default. */
  readonly status?: FinishedStatus;
  readonly reason?: string;
}

/** What a failed attempt reports. */
export interface FailOptions {
  readonly token: number;
  readonly reason?: string;
  /** Do not try again, whatever attempts are left. */
  readonly final?: boolean;
}

/** What `items.addEvidence` takes. */
export interface NewEvidence {
  /** A UUIDv7 by default. With an id of your own, adding it twice is safe. */
  readonly id?: string;
  /** `note` by default. */
  readonly kind?: string;
  readonly text?: string;
  readonly author?: string;
  readonly refs?: readonly Ref[];
  readonly data?: Json;
}

const title = z.string().trim().min(1, "must not be empty");
const refs = z.array(z.strictObject({ kind: field.id, id: field.id, url: z.string().optional() }));

const fields = z.strictObject({
  title: title.optional(),
  description: z.string().nullish(),
  priority: z.enum(priorities).nullish(),
  labels: field.labels.nullish(),
  notBefore: field.time.nullish(),
  snoozedUntil: field.time.nullish(),
  dueAt: field.time.nullish(),
  refs: refs.nullish(),
  data: field.json.optional(),
  autoClose: z.boolean().nullish(),
  retry: retrySchema.nullish(),
});
export type Fields = z.output<typeof fields>;

export const newItem = fields
  .extend({
    title,
    id: field.id.optional(),
    idPrefix: field.id.optional(),
    blockedBy: z.array(field.id).optional(),
    parent: z
      .preprocess((parent) => (typeof parent === "string" ? [parent] : parent), z.array(field.id))
      .optional(),
  })
  .refine(
    (item) => item.id === undefined || item.idPrefix === undefined,
    "give id or idPrefix, not both",
  );
export type ValidItem = z.output<typeof newItem>;

export const patch = fields.extend({
  addLabels: field.labels.optional(),
  removeLabels: field.labels.optional(),
});
export type ValidPatch = z.output<typeof patch>;

export const newEvidence = z.strictObject({
  id: field.id.optional(),
  kind: field.id.default("note"),
  text: z.string().nullable().default(null),
  author: field.id.nullable().default(null),
  refs: refs.default([]),
  data: field.json.default(null),
});
export type ValidEvidence = z.output<typeof newEvidence>;

export const subject = z.strictObject({ id: field.id, expectedRevision: field.seq.optional() });
export const claimer = { owner: field.id, leaseMs: field.durationMs.optional() };
export const holder = { token: field.seq.optional(), force: z.boolean().optional() };
