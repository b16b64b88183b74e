// The inputs of the item commands: the public types, and the schemas that validate them.

import {
  type Completion,
  completionSchema,
  type FinishedStatus,
  field,
  isJsonObject,
  type JsonInput,
  limits,
  type Priority,
  priorities,
  type Ref,
  type RetryPolicy,
  retrySchema,
} from "@foldwork/events";
import type { Item } from "@foldwork/projections";
import { z } from "zod";
import { tokenInput } from "../../kernel/lease.ts";

/** The fields of an item that its users set. `null` stands for the default. */
export interface ItemFields {
  readonly title?: string;
  readonly description?: string | null;
  /** `medium` by default. */
  readonly priority?: Priority | null;
  readonly labels?: readonly string[] | null;
  /** The item is not ready before this time. */
  readonly notBefore?: Date | string | null;
  readonly snoozedUntil?: Date | string | null;
  /** A deadline. It does not affect whether the item is ready. */
  readonly dueAt?: Date | string | null;
  readonly refs?: readonly Ref[] | null;
  readonly data?: JsonInput;
  /** Complete the item automatically once all its children are completed. */
  readonly autoClose?: boolean | null;
  readonly retry?: Partial<RetryPolicy> | null;
  /**
   * The item's group, such as a tenant or a repository, for limits and fairness. A new child
   * without a group inherits its parent's.
   */
  readonly group?: string | null;
  /** Required skills. Only a claim whose `skills` has all of them gets the item. */
  readonly requires?: readonly string[] | null;
  /** The only owner whose claim gets the item. */
  readonly assignedTo?: string | null;
}

/** What `items.create` takes. */
export interface NewItem extends ItemFields {
  readonly title: string;
  /** A UUIDv7 by default. */
  readonly id?: string;
  /** Generates a numbered id, instead of `id`: "task" yields task-1, then task-2, and so on. */
  readonly idPrefix?: string;
  /** Items that must complete first. */
  readonly blockedBy?: readonly string[];
  readonly parent?: string | readonly string[];
  /** Who must confirm the item before it is completed. Nobody by default. */
  readonly completion?: CompletionInput;
}

/** What `items.update` takes. */
export interface ItemPatch extends ItemFields {
  readonly addLabels?: readonly string[];
  readonly removeLabels?: readonly string[];
  /** Merged into `data` recursively, as a JSON Merge Patch. `null` removes a key. */
  readonly mergeData?: Readonly<Record<string, JsonInput>>;
  /** Change the item even if it is finished. */
  readonly includeFinished?: boolean;
  /** Apply the patch's `snoozedUntil` to every live descendant too. */
  readonly cascade?: boolean;
}

/** Authorizes a change to an item that may be claimed. */
export interface HolderOptions {
  /** The lease's token. */
  readonly token?: number;
  /**
   * Act without the lease's token and, for `close`, even if the item waits for others. The event
   * records that it was forced.
   */
  readonly force?: boolean;
}

/** What `items.close` takes. */
export interface CloseOptions extends HolderOptions {
  /** `completed` by default. */
  readonly status?: FinishedStatus;
  readonly reason?: string;
  /** The item's result, which is stored as its `output`. */
  readonly output?: JsonInput;
  /** For an item that fails or is cancelled: cancel every live descendant too. */
  readonly cascade?: boolean;
}

/** A completion policy. A policy with no parameters may be given as just its kind. */
export type CompletionInput = Completion | "self" | "host" | "principal";

/** What `items.confirm` takes. */
export interface Confirmation extends Pick<NewEvidence, "text" | "refs" | "data"> {
  /**
   * Who confirms, as `kind:id`. The embedding program is responsible for verifying this identity.
   */
  readonly owner: string;
}

/** What `items.addEvidence` takes. */
export interface NewEvidence {
  /** A UUIDv7 by default. With an id of your own, adding the same evidence twice is safe. */
  readonly id?: string;
  /** `note` by default. */
  readonly kind?: string;
  readonly text?: string;
  readonly author?: string;
  readonly refs?: readonly Ref[];
  readonly data?: JsonInput;
}

const title = z.string().trim().min(1, "must not be empty").describe("its title");
/** A list of refs. The maximum length is the number of the shortest refs that fit in an event. */
const refs = field
  .listOf(field.ref, Math.floor(limits.dataBytes / '{"kind":"k","id":"i"}'.length))
  .describe("pointers to things outside, each with a kind and an id");

export const completion = z
  .preprocess((given) => (typeof given === "string" ? { kind: given } : given), completionSchema)
  .describe("who must confirm it");

const fields = z.strictObject({
  title: title.optional(),
  description: z.string().nullish().describe("its description"),
  priority: z.enum(priorities).nullish().describe("how urgent it is"),
  labels: field.labels.nullish().describe("its labels"),
  notBefore: field.time.nullish().describe("it is not ready before this"),
  snoozedUntil: field.time.nullish().describe("it is snoozed until this"),
  dueAt: field.time.nullish().describe("its deadline"),
  refs: refs.nullish(),
  data: field.json.optional().describe("your own JSON"),
  autoClose: z.boolean().nullish().describe("complete it with its last child"),
  retry: retrySchema.nullish().describe("its retry policy"),
  group: field.id.nullish().describe("whose it is, for limits and fairness"),
  requires: field.labels.nullish().describe("the skills that a claim must have"),
  assignedTo: field.id.nullish().describe("the only owner who may claim it"),
});
/** A job's `retry` stays partial, since its definition may have the other settings. */
type WithPartialRetry<Valid> = Omit<Valid, "retry"> & {
  readonly retry?: Partial<RetryPolicy> | null;
};
export type Fields = WithPartialRetry<z.output<typeof fields>>;

export const newItem = fields
  .extend({
    title,
    id: field.newId,
    idPrefix: field.id.optional().describe("number it: task gives task-1, task-2 and so on"),
    blockedBy: field
      .listOf(field.id, limits.links)
      .optional()
      .describe("items that must complete first"),
    parent: field.oneOrMany(field.id).optional().describe("its parents"),
    completion: completion.optional(),
  })
  .refine(
    (item) => item.id === undefined || item.idPrefix === undefined,
    "give id or idPrefix, not both",
  );
export type JobSettings = Pick<Item, "jobVersion" | "anyVersion" | "timeoutMs" | "scheduledFor">;
export type ValidItem = WithPartialRetry<z.output<typeof newItem>> &
  JobSettings &
  Pick<Item, "job" | "input" | "dedupeKey" | "caller"> & {
    readonly scheduleId?: string;
  };

/**
 * The schema of a batch. Its size is limited because every item is returned, and so all are in
 * memory at once.
 */
export const batchOf = <One extends z.ZodType>(one: One): z.ZodType<z.output<One>[]> =>
  field.listOf(one, 100_000);

export const output = field.value.optional().describe("its result, which the item keeps");
export const cascade = z.boolean().optional().describe("reach its live descendants too");

export const patch = fields.extend({
  addLabels: field.labels.optional().describe("labels to add"),
  removeLabels: field.labels.optional().describe("labels to remove"),
  mergeData: field.json
    .refine(isJsonObject, "must be an object")
    .optional()
    .describe("keys to set in its data; null removes one"),
  includeFinished: z.boolean().optional().describe("change it even if it is finished"),
});
export type ValidPatch = WithPartialRetry<z.output<typeof patch>>;

export const newEvidence = z.strictObject({
  id: field.newId,
  kind: field.id.default("note").describe("what it is"),
  text: z.string().nullable().default(null).describe("what it says"),
  author: field.id.nullable().default(null).describe("who says it"),
  refs: refs.default([]),
  data: field.ownJson,
});
export type ValidEvidence = z.output<typeof newEvidence>;

export const address = z.strictObject({ id: field.id, expectedRevision: field.expectedRevision });
export const holder = {
  token: tokenInput.token.optional(),
  force: z
    .boolean()
    .optional()
    .describe("do it without the token; for close, also if it waits for others"),
};
