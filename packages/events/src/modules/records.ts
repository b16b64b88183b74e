import { z } from "zod";
import { defineEvent, type EventDefinition, type Upcasts } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import type { Json } from "../kernel/json.ts";

/** Identifies a record within its family. */
export interface RecordAddress {
  readonly id: string;
  /** The item or other thing that the record belongs to. Ids are unique within a parent. */
  readonly parent: string | null;
}

type Written<Data> = RecordAddress & { readonly data: Data };

/** The data of a `Created` event. A record migrated from elsewhere may keep its own timestamps. */
type CreatedData<Data> = Written<Data> & {
  readonly createdAt?: string;
  readonly updatedAt?: string;
};

/** The events of one family: `record.NAME.created`, `.updated` and `.removed`. */
export interface RecordEvents<Data = Json> {
  readonly Created: EventDefinition<string, CreatedData<Data>, CreatedData<Data>>;
  /**
   * The update event, which carries the record's complete data so that an upcast sees all of it.
   */
  readonly Updated: EventDefinition<string, Written<Data>, Written<Data>>;
  readonly Removed: EventDefinition<string, RecordAddress, RecordAddress>;
}

const address = z.object({ id: z.string(), parent: z.string().nullable() });
const written = address.extend({ data: storedJson });

const created = written.extend({
  createdAt: z.string().optional(),
  updatedAt: z.string().optional(),
});

export function recordStream(family: string, { id, parent }: RecordAddress): string {
  const escaped = (text: string): string => text.replace(/[/\\]/g, "\\$&");
  return `record/${family}/${parent === null ? "" : `${escaped(parent)}/`}${escaped(id)}`;
}

export function recordEvents(
  family: string,
  version: number,
  steps: Upcasts,
  blank?: (data: Json) => Json,
): RecordEvents {
  const stream = (record: RecordAddress): string => recordStream(family, record);
  const upcast = Object.fromEntries(
    Object.entries(steps).map(([from, step]) => [
      from,
      (old: Written<never>) => ({ ...old, data: step(old.data) }),
    ]),
  );
  const redact =
    blank &&
    (<Event extends Written<Json>>(event: Event): Event => ({ ...event, data: blank(event.data) }));
  const common = { schema: written, stream, version, upcast, redact };
  return {
    Created: defineEvent({ type: `record.${family}.created`, ...common, schema: created }),
    Updated: defineEvent({ type: `record.${family}.updated`, ...common }),
    Removed: defineEvent({ type: `record.${family}.removed`, schema: address, stream }),
  };
}

const end = address.extend({ family: z.string() });
export type RecordEnd = z.output<typeof end>;

/** A numbered id was reserved, and will not be assigned again. */
export const RecordReserved = defineEvent({
  type: "foldwork.record_reserved",
  schema: end,
  stream: ({ family }) => `record/${family}`,
});

const reference = {
  schema: z.object({ from: end, to: end }),
  stream: ({ from }: { from: RecordEnd }): string => `record/${from.family}`,
};

/** A record began to refer to another record, which cannot be removed while the link exists. */
export const RecordLinked = defineEvent({ type: "record.linked", ...reference });

/** A record no longer refers to another. */
export const RecordUnlinked = defineEvent({ type: "record.unlinked", ...reference });
