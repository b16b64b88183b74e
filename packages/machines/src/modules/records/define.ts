import {
  checkId,
  checkSchema,
  FoldworkError,
  field,
  hasProperty,
  type Json,
  type JsonOnly,
  type LastUpcast,
  quote,
  type RecordEvents,
  recordEvents,
  type Schema,
  type Upcasts,
  validateNow,
} from "@foldwork/events";
import {
  type IndexOptions,
  type RecordTables,
  recordTables,
  type StoredRecord,
} from "@foldwork/projections";
import { z } from "zod";

/** What `defineRecords` takes. */
export interface FamilyOptions<Input, Data, Indexes> {
  /**
   * The family's name. Its events are `record.NAME.created` and so on, and its projection is
   * `records.NAME`.
   */
  readonly name: string;
  /**
   * Validates the data of each write. The schema must be synchronous, and for `patch` it must
   * accept its own output.
   */
  readonly schema: Schema<Input, Data>;
  /** Increase the version whenever the shape of the data or an index changes. */
  readonly version?: number;
  /** For each older version, a function that converts its data to the next version. */
  readonly upcast?: Upcasts;
  readonly indexes?: Indexes & Record<string, IndexOptions<StoredRecord<NoInfer<Data>>>>;
  /** What numbered ids start with; the name by default. */
  readonly idPrefix?: string;
  /**
   * Requires each record's `parent` to be the id of an item, or of a record of the given family
   * that has no parent itself.
   */
  readonly belongsTo?: "item" | AnyFamily;
  /**
   * Fields that hold the id, or the ids, of existing records of another family. `a.b` is a field
   * within `a`.
   */
  readonly references?: {
    readonly [Field in
      | keyof NoInfer<Data>
      | `${keyof NoInfer<Data> & string}.${string}`]?: AnyFamily;
  };
  /** If true, the family's records can never be changed or removed. */
  readonly immutable?: boolean;
  /** Returns what `engine.redact` keeps of a record's data. */
  redact?(data: NoInfer<Data>): NoInfer<Data>;
}

/** Any family of records, whatever its data. */
export interface AnyFamily {
  readonly name: string;
  /** The engine's internal definition of the family. Not part of the public API. */
  readonly "~family": unknown;
}

/** A family of records, with the definitions of its events for feeds and projections. */
export interface RecordFamily<Input = unknown, Data = Input, Indexes = unknown>
  extends AnyFamily,
    RecordEvents<Data> {
  /** For the compiler only; never set. */
  readonly "~types"?: { readonly input: Input; readonly indexes: Indexes };
}

/** The internal definition of a record family, which the commands and queries use. */
export interface Family extends RecordEvents, RecordTables {
  readonly name: string;
  readonly schema: Schema;
  readonly idPrefix: string;
  readonly belongsTo: "item" | Family | undefined;
  readonly references: readonly (readonly [field: string, family: Family])[];
  readonly immutable: boolean;
}

const familyOptions = z.strictObject({
  name: z
    .string()
    .regex(/^[a-z][\w-]{0,39}$/i, "must be a letter and then up to 39 letters, digits, _ and -"),
  schema: z.custom<Schema>(),
  version: z.number().default(1),
  upcast: z.custom<Upcasts>().default({}),
  indexes: z.record(z.string().regex(/^[^_]/), z.custom<IndexOptions<StoredRecord>>()).default({}),
  idPrefix: field.id.optional(),
  belongsTo: z
    .custom<"item" | AnyFamily>(
      (given) => given === "item" || hasProperty(given, "~family"),
      'must be "item" or a family',
    )
    .transform((given) => (given === "item" ? given : familyOf(given)))
    .refine(
      (owner) => owner === "item" || !owner.belongsTo,
      "that family belongs to something itself, so its ids are not unique",
    )
    .optional(),
  references: z
    .record(z.string(), z.custom<AnyFamily>())
    .refine(
      (given) => !Object.keys(given).some((key) => /[[\]*]|\.\d+(\.|$)/.test(key)),
      "write a path as a.b, with no index or wildcard; it goes through lists by itself",
    )
    .default({}),
  immutable: z.boolean().default(false),
  redact: field.callback<(data: Json) => Json>().optional(),
});

/** Declares a family of records. Pass it to `openEngine`, and use it with `engine.records`. */
export function defineRecords<
  Input,
  Data,
  const Indexes = Record<never, never>,
  Version extends number = number,
  Steps extends Upcasts = Upcasts,
>(
  options: FamilyOptions<Input, Data, Indexes> &
    LastUpcast<Version, Data, Steps> &
    NoInfer<JsonOnly<Data>>,
): RecordFamily<Input, Data, Indexes>;
export function defineRecords(given: object): AnyFamily {
  const options = validateNow(familyOptions, given, "defineRecords");
  const { name, schema, belongsTo, immutable } = options;
  checkSchema(schema, `the schema of the family ${quote(name)}`);
  const events = recordEvents(name, options.version, options.upcast, options.redact);
  const family: Family = {
    ...events,
    ...recordTables(name, events, options.indexes),
    name,
    schema,
    idPrefix: checkId(options.idPrefix ?? name, "idPrefix", 240),
    belongsTo,
    references: Object.entries(options.references).map(([key, other]) => [key, familyOf(other)]),
    immutable,
  };
  return Object.freeze({ ...events, name, "~family": family });
}

export function familyOf(family: AnyFamily): Family {
  if (hasProperty(family, "~family")) return family["~family"] as Family;
  throw new FoldworkError("invalid_input", "expected a family made by defineRecords");
}
