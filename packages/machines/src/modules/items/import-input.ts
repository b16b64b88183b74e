// The input and output types of an import, and their schemas.

import {
  field,
  type ItemStatus,
  itemStatuses,
  type JsonInput,
  type Link,
  limits,
} from "@foldwork/events";
import { text, titled, whole } from "@foldwork/projections";
import { z } from "zod";
import { linkInput } from "../edges/commands.ts";
import { type NewEvidence, type NewItem, newEvidence, newItem } from "./inputs.ts";

/** An item to import, with its own status and timestamps. */
export interface ImportedItem extends NewItem {
  /** `open` by default. An `in_progress` item gets a lease that never expires. */
  readonly status?: ItemStatus;
  /** Why the item is blocked or was closed. */
  readonly reason?: string;
  /** The lease's owner, if the item is `in_progress`. */
  readonly owner?: string;
  readonly createdAt?: Date | string;
  readonly updatedAt?: Date | string;
  readonly closedAt?: Date | string;
  readonly evidence?: readonly (NewEvidence & { readonly createdAt?: Date | string })[];
  /** Edges of any kind to import with the item. */
  readonly edges?: readonly Link[];
  /** Source data that the other fields cannot hold. `items.origin` returns it. */
  readonly origin?: JsonInput;
  /**
   * The `versions` that `items.version` returned when the item was exported. The merge uses them to
   * tell which changes the exported copy includes.
   */
  readonly versions?: Readonly<Record<string, string>>;
}

/** What an import did. */
export interface ImportReport {
  /** Items added. */
  readonly items: number;
  /** Edges added. */
  readonly edges: number;
  /**
   * Items whose id already existed. Without `update`, these items and their edges are unchanged.
   */
  readonly existing: number;
  readonly warnings: readonly string[];
  /** With `update`: the items that the import changed. */
  readonly updated?: readonly Differing[];
  /** With `update`: the conflicts between the file and the changes made in this store. */
  readonly conflicts?: readonly Conflict[];
}

/** The fields in which a stored item and its imported line differ. */
export interface Differing {
  readonly id: string;
  readonly fields: readonly string[];
  /**
   * Both values of each field except `edges` and `comments`, as display text. Long values are
   * truncated.
   */
  readonly values: readonly {
    readonly field: string;
    readonly here: string;
    readonly file: string;
  }[];
}

export interface Conflict extends Differing {
  /** `left`: unresolved. `kept`: the store's value won. `replaced`: the file's value won. */
  readonly outcome: "left" | "kept" | "replaced";
  readonly reason: string;
}

const changed = z.object({
  id: text,
  fields: z.array(text).readonly(),
  values: z.array(z.object({ field: text, here: text, file: text })).readonly(),
});

export const reportSchema: z.ZodType<ImportReport> = titled("ImportReport", {
  items: whole,
  edges: whole,
  existing: whole,
  warnings: z.array(text).readonly(),
  updated: z.array(changed).optional(),
  conflicts: z
    .array(changed.extend({ outcome: z.enum(["left", "kept", "replaced"]), reason: text }))
    .optional(),
});

const ownTime = field.time.optional();

export const importedItem = newItem.safeExtend({
  status: z.enum(itemStatuses).default("open"),
  reason: z.string().optional(),
  owner: field.id.optional(),
  createdAt: ownTime,
  updatedAt: ownTime,
  closedAt: ownTime,
  evidence: field.listOf(newEvidence.extend({ createdAt: ownTime }), limits.links).default([]),
  edges: field.listOf(linkInput, limits.links).default([]),
  origin: field.json.optional(),
  versions: z.record(field.id, field.id).optional(),
});
/** One validated item of an import. Comments call it a line, as in a JSON Lines file. */
export type ImportLine = z.output<typeof importedItem>;

export interface MergeOptions {
  /** The names (see `nameOf`) of the edges on every line of the file. */
  readonly stated: ReadonlySet<string>;
  /** Which side wins each conflict: the file (`theirs`) or the store (`ours`). */
  readonly winner?: "theirs" | "ours";
  /** Take the file's value even where only the store has changed. */
  readonly overwrite?: boolean;
}
