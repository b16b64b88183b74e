// What an import takes and gives.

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

/** An item that comes from elsewhere, with its own status and times. */
export interface ImportedItem extends NewItem {
  /** `open` by default. An `in_progress` item gets a lease that never runs out. */
  readonly status?: ItemStatus;
  /** Why it is blocked or was closed. */
  readonly reason?: string;
  /** Who holds it, if it is `in_progress`. */
  readonly owner?: string;
  readonly createdAt?: Date | string;
  readonly updatedAt?: Date | string;
  readonly closedAt?: Date | string;
  readonly evidence?: readonly (NewEvidence & { readonly createdAt?: Date | string })[];
  /** Edges of any kind that come with it. */
  readonly edges?: readonly Link[];
  /** What the source said that these fields cannot. `items.origin` gives it back. */
  readonly origin?: JsonInput;
  /** What `items.version` gave when it was exported. It tells which changes the line has seen. */
  readonly versions?: Readonly<Record<string, string>>;
}

/** What an import did. */
export interface ImportReport {
  /** Items added. */
  readonly items: number;
  /** Edges added. */
  readonly edges: number;
  /** Items whose id was already there. Without `update`, they and their edges were left alone. */
  readonly existing: number;
  readonly warnings: readonly string[];
  /** With `update`: the items that it changed. */
  readonly updated?: readonly Differing[];
  /** With `update`: where the file and the changes made here disagree. */
  readonly conflicts?: readonly Conflict[];
}

/** Where an item and its line differ. */
export interface Differing {
  readonly id: string;
  readonly fields: readonly string[];
  /** Both sides of each field but `edges` and `comments`, as text for people. Long ones are cut. */
  readonly values: readonly {
    readonly field: string;
    readonly here: string;
    readonly file: string;
  }[];
}

export interface Conflict extends Differing {
  /** The conflict was `left` unresolved; or the value here was `kept` against the file's, or `replaced` by it. */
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
export type Given = z.output<typeof importedItem>;

export interface MergeOptions {
  /** The names of the edges on any line of the file. */
  readonly stated: ReadonlySet<string>;
  /** Who wins each conflict. */
  readonly winner?: "theirs" | "ours";
  /** The file also wins where only this side has changed. */
  readonly overwrite?: boolean;
}
