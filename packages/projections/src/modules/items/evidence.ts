import {
  evidenceFields,
  ItemConfirmed,
  ItemEvidenceAdded,
  type Json,
  type Ref,
} from "@foldwork/events";
import type { z } from "zod";
import { defineProjection, type Mutable } from "../../kernel/define.ts";
import { text, titled, whole } from "../shared.ts";

/** A note recorded on an item, such as a comment or a test result. */
export interface Evidence {
  readonly id: string;
  readonly itemId: string;
  readonly kind: string;
  readonly text: string | null;
  readonly author: string | null;
  readonly refs: readonly Ref[];
  readonly data: Json;
  readonly createdAt: string;
  /** The `seq` of the event that added the evidence. */
  readonly seq: number;
}

export const evidenceSchema: z.ZodType<Evidence> = titled("Evidence", {
  ...evidenceFields.shape,
  itemId: text,
  createdAt: text,
  seq: whole,
});

export const evidence = defineProjection({
  name: "items.evidence",
  version: 1,
  schema: evidenceSchema,
  initial: (): Mutable<Evidence> => ({
    id: "",
    itemId: "",
    kind: "",
    text: null,
    author: null,
    refs: [],
    data: null,
    createdAt: "",
    seq: 0,
  }),
  indexes: { item: (row) => [row.itemId, row.seq] },
}).on([ItemEvidenceAdded, ItemConfirmed], {
  key: ({ data }) => [data.id, data.evidence.id],
  reduce: (row, event) => {
    Object.assign(row, event.data.evidence);
    row.itemId = event.data.id;
    row.createdAt = ("createdAt" in event.data && event.data.createdAt) || event.at;
    row.seq = event.seq;
  },
});
