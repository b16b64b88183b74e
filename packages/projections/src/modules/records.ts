import {
  type Event,
  type Frozen,
  field,
  type Json,
  type RecordAddress,
  type RecordEnd,
  type RecordEvents,
  RecordLinked,
  RecordReserved,
  RecordUnlinked,
} from "@foldwork/events";
import type { z } from "zod";
import { defineProjection, type Mutable, type Projection, remove } from "../kernel/define.ts";
import type { IndexOptions } from "../kernel/indexes.ts";
import { splitNumberedId } from "./numbered.ts";
import {
  begunBy,
  digest,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  whole,
} from "./shared.ts";

/** One record of a family. */
export interface StoredRecord<Data = Json> extends RecordAddress, Tracked {
  readonly data: Frozen<Data>;
  readonly revision: number;
}

export const recordSchema: z.ZodType<StoredRecord> = titled("StoredRecord", {
  id: text,
  parent: maybeText,
  data: field.storedJson,
  revision: whole,
  ...trackedShape,
});

type RecordKey = readonly [parent: string | null, id: string];

/** The projections of one record family. */
export interface RecordTables {
  readonly rows: Projection<StoredRecord, unknown, RecordKey>;
  /** The highest number ever used after each id prefix, by parent. */
  readonly numbers: Projection<{ last: number }, unknown, RecordKey>;
}

export const recordKey = ({ parent, id }: RecordAddress): RecordKey => [parent, id];
const key = ({ data }: Event<RecordAddress>): RecordKey => recordKey(data);

const blank: Mutable<StoredRecord> = {
  id: "",
  parent: null,
  data: null,
  revision: 1,
  ...untracked,
};

/** The name of the index that every family has. The index sorts `x-2` before `x-10`. */
export const naturalOrder = "_id";

export function recordTables(
  family: string,
  { Created, Updated, Removed }: RecordEvents,
  indexes: Record<string, IndexOptions<StoredRecord>>,
): RecordTables {
  const { version } = Created;
  const natural = ({ parent, id }: StoredRecord): [string | null, string, number | null] => {
    const numbered = splitNumberedId(id);
    return [parent, numbered?.prefix ?? id, numbered?.number ?? null];
  };
  const rows = defineProjection({
    name: `records.${family}`,
    version,
    schema: recordSchema,
    initial: () => blank,
    indexes: { ...indexes, [naturalOrder]: { by: natural, counted: 1, across: "namespaces" } },
  })
    .on(Created, {
      key,
      reduce: (record, event) => {
        Object.assign(record, begunBy(event), event.data);
      },
    })
    .on(Updated, {
      key,
      reduce: (record, event) => {
        record.data = event.data.data;
        record.revision += 1;
        record.updatedAt = event.at;
      },
    })
    .on(Removed, { key, reduce: () => remove });
  const numbers = defineProjection({
    name: `records.${family}.numbers`,
    version,
    initial: () => ({ last: 0 }),
  }).on([Created, RecordReserved], {
    key: ({ data }): RecordKey | undefined => {
      if ("family" in data && data.family !== family) return undefined;
      const prefix = splitNumberedId(data.id)?.prefix;
      return prefix === undefined ? undefined : [data.parent, prefix];
    },
    reduce: (row, { data }) => {
      row.last = Math.max(row.last, splitNumberedId(data.id)?.number ?? 0);
    },
  });
  return { rows, numbers };
}

export const endDigest = ({ family, parent, id }: RecordEnd): string =>
  digest([family, parent, id]);

const linkKey = ({ data }: Event<{ from: RecordEnd; to: RecordEnd }>) =>
  [endDigest(data.to), endDigest(data.from)] as const;
const blankEnd: RecordEnd = { family: "", parent: null, id: "" };

/**
 * The links between records. They are in one shared projection, so that a program sees them even if
 * it does not declare the referring family.
 */
export const recordLinks = defineProjection({
  name: "records",
  version: 1,
  schema: RecordLinked.schema,
  initial: () => ({ from: blankEnd, to: blankEnd }),
  indexes: { from: (link) => [endDigest(link.from)] },
})
  .on(RecordLinked, {
    key: linkKey,
    reduce: (link, { data }) => {
      Object.assign(link, data);
    },
  })
  .on(RecordUnlinked, { key: linkKey, reduce: () => remove });
