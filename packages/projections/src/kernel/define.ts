import {
  checkSchema,
  checkVersion,
  type Event,
  type EventDefinition,
  type EventOf,
  FoldworkError,
  type Frozen,
  hasProperty,
  type Json,
  type JsonOnly,
  namesOf,
  quote,
  refuseUnknownKeys,
  requireFunction,
  type Schema,
  type Scope,
} from "@foldwork/events";
import { compileIndex, type Index, type IndexOptions } from "./indexes.ts";
import type { Key, KeyPart, Tuple } from "./keys.ts";
import type { Layout } from "./layout.ts";
import { layoutOf } from "./layout.ts";
import type { Bounds } from "./ranges.ts";
import { wordIndex } from "./words.ts";

/** Return this from a reducer to delete its row. */
export const remove: unique symbol = Symbol.for("foldwork.remove");

export const replacing: unique symbol = Symbol.for("foldwork.replace");

/** The value that `replace` returns. */
export interface Replacement<Row> {
  readonly [replacing]: Row;
}

/** Return this from a reducer to put a whole new row in place of the old one. */
export function replace<Row = object>(row: NoInfer<Frozen<Row>>): Replacement<Row>;
export function replace(row: unknown): Replacement<unknown> {
  return { [replacing]: row };
}

/** The part of a Drizzle table's type that Foldwork needs. */
export interface DrizzleTable {
  readonly $inferInsert: object;
}

/**
 * Options for mirroring a projection into your own Drizzle table, in the same commit that changes
 * its rows.
 */
export interface TableOptions<Row, Target extends DrizzleTable, Given = object> {
  readonly target: Target;
  /**
   * Maps a projection row to a table row, or to `undefined` to leave it out. This function must be
   * pure, like a reducer. A key with several parts is passed as JSON text.
   */
  row(
    row: Row,
    place: Scope & { readonly key: string },
  ): (Given & NoInfer<Exactly<Target["$inferInsert"], Given>>) | undefined;
}

type Exactly<Wanted, Given> = Wanted & {
  readonly [Name in Exclude<keyof Given, keyof Wanted>]: { "the table has no such column": Name };
};

/** The options of `defineProjection`. */
export interface ProjectionOptions<
  Row,
  Indexes,
  Target extends DrizzleTable = DrizzleTable,
  Given = object,
> {
  /** The name of the projection, and of its SQL view. */
  readonly name: string;
  /**
   * Raise the version whenever a reducer, an index or `table` changes. The new version is built
   * from the log automatically.
   */
  readonly version: number;
  /** Returns a row's state before its first event. */
  initial(): Row;
  readonly indexes?: Indexes & Record<string, IndexOptions<NoInfer<Row>>>;
  /** Returns the texts that `search` finds a row by, the most important first. */
  search?(row: NoInfer<Row>): readonly (string | null | undefined)[];
  /** Validates each row as it is read. The schema must be synchronous. */
  readonly schema?: Schema;
  /** Fold after the commit rather than inside it. */
  readonly background?: boolean;
  /**
   * Let `compact` remove events that this projection has folded. The projection is then rebuilt
   * from the remaining events.
   */
  readonly followsCompaction?: boolean;
  readonly table?: TableOptions<NoInfer<Row>, Target, Given>;
}

/** Selects the rows that an event affects, and updates each of them. */
export interface Handler<Row, E, K extends Key, Indexes = unknown, Looked = Record<never, never>> {
  /**
   * Returns the row's key, or `undefined` to skip the event. The default key is the event's stream.
   */
  key?(event: E): K | undefined;
  /** Returns the keys of an event that affects several rows. Use this instead of `key`. */
  keys?(event: E): readonly K[];
  /** Selects rows by one of the projection's own indexes, or none with `undefined`. Use this instead of `key`. */
  where?(event: E): Where<keyof Indexes & string> | undefined;
  /**
   * The rows of other projections that `reduce` needs: for each name, the projection and a function
   * that gives the key. A row is in the event's scope, and as it stands after this event.
   */
  readonly lookup?: {
    readonly [Name in keyof Looked]: readonly [Looked[Name], (event: E) => Key | undefined];
  };
  /**
   * For built-in projections only. Declares that the key of a newly appended event never has a row
   * yet, which saves a read.
   */
  readonly "~new"?: true;
  /**
   * Mutates the row, or returns `remove` or `replace(row)`. A reducer must not read the clock,
   * random values or other rows.
   */
  reduce(
    row: Row,
    event: E,
    key: K,
    found: NoInfer<Found<Looked>>,
    // biome-ignore lint/suspicious/noConfusingVoidType: a reducer without a return statement gives void
  ): void | typeof remove | Replacement<Row>;
}

/** The rows whose tuple in an index starts with `equals`, and whose next part is within the bounds. */
export interface Where<Name = string> extends Bounds {
  readonly index: Name;
  readonly equals?: Tuple;
}

/** The row that each lookup has found, if any. */
type Found<Looked> = {
  readonly [Name in keyof Looked]:
    | (Looked[Name] extends { readonly "~types"?: { readonly row: infer Row } }
        ? Frozen<Row>
        : never)
    | undefined;
};

export type Mutable<T> = { -readonly [K in keyof T]: T[K] };
type OneOrMany<T> = T | readonly T[];
type Each<T> = T extends readonly (infer One)[] ? One : T;

/** A table of rows folded from the log. */
export interface Projection<Row = unknown, Indexes = unknown, K extends Key = Key> {
  readonly name: string;
  readonly version: number;
  readonly background: boolean;
  /** Returns a copy of the projection with a reducer added for one or more event types. */
  on<
    Events extends OneOrMany<EventDefinition>,
    Next extends string | readonly [KeyPart, ...KeyPart[]] = string,
    Looked extends Record<string, AnyProjection> = Record<never, never>,
  >(
    events: Events,
    handler: Handler<Row, EventOf<Each<Events>>, Next, Indexes, Looked>,
  ): Projection<Row, Indexes, K | Extract<Readonly<Next>, Key>>;
  /** Carries the type parameters for inference. Never set at runtime. */
  readonly "~types"?: { readonly row: Row; readonly indexes: Indexes; readonly key: K };
}

/** Any projection, whatever its rows. */
export type AnyProjection = Pick<Projection, "name" | "version" | "background" | "~types">;

type AnyHandler = Handler<Json, Event, Key, Record<string, unknown>, Record<string, AnyProjection>>;

export interface Reducer extends AnyHandler {
  readonly event: EventDefinition;
}

/** The runtime implementation of `Projection`, with the options, indexes and reducers exposed. */
export class Definition {
  readonly name: string;
  readonly version: number;
  readonly background: boolean;
  readonly options: ProjectionOptions<Json, unknown>;
  readonly indexes: readonly Index[];
  readonly reducers: ReadonlyMap<string, Reducer>;
  /** What its table holds: its own rows, and a copy of each projection that it looks up. */
  readonly layout: Layout;

  constructor(
    options: ProjectionOptions<Json, unknown>,
    indexes: readonly Index[],
    reducers: ReadonlyMap<string, Reducer>,
  ) {
    this.name = options.name;
    this.version = options.version;
    this.background = options.background ?? false;
    this.options = options;
    this.indexes = indexes;
    this.reducers = reducers;
    this.layout = layoutOf(this);
  }

  on(events: OneOrMany<EventDefinition>, handler: Handler<never, never, never>): Definition;
  on(events: OneOrMany<EventDefinition>, handler: AnyHandler): Definition {
    const refuse = (problem: string): FoldworkError =>
      new FoldworkError("invalid_input", `projection ${quote(this.name)} ${problem}`);
    if (typeof handler?.reduce !== "function") throw refuse("needs { reduce } for each event");
    refuseUnknownKeys(
      handler,
      ["key", "keys", "where", "lookup", "reduce", "~new"],
      `projection ${quote(this.name)}: on`,
    );
    if ([handler.key, handler.keys, handler.where].filter(Boolean).length > 1)
      throw refuse("takes only one of key, keys and where for an event");
    for (const [name, lookup] of Object.entries(handler.lookup ?? {}))
      if (!hasProperty(lookup?.[0], "reducers") || typeof lookup[1] !== "function")
        throw refuse(
          `needs [projection, (event) => key] for its lookup ${quote(name)}; the projection must be defined before it, so lookups cannot form a cycle`,
        );
    const reducers = new Map(this.reducers);
    for (const event of [events].flat()) {
      if (typeof event?.of !== "function") throw refuse("takes events made by defineEvent");
      for (const type of namesOf(event)) {
        if (reducers.has(type)) throw refuse(`has two reducers for ${quote(type)}`);
        reducers.set(type, { ...handler, event });
      }
    }
    return new Definition(this.options, this.indexes, reducers);
  }
}

/** Declares a projection. Add its reducers with `on`, and pass the result to `openEngine`. */
export function defineProjection<
  Row extends object,
  const Indexes = Record<never, never>,
  Target extends DrizzleTable = DrizzleTable,
  Given = object,
>(
  options: ProjectionOptions<Row, Indexes, Target, Given> & NoInfer<JsonOnly<Row>>,
): Projection<Row, Indexes, never>;
export function defineProjection(options: ProjectionOptions<Json, unknown>): AnyProjection {
  const what = `projection ${quote(options.name)}`;
  if (!/^(?!foldwork|sqlite_)[a-z][\w.-]{0,62}$/i.test(options.name ?? "")) {
    throw new FoldworkError(
      "invalid_input",
      `${what} needs a name of at most 63 letters, digits and the signs _ . - that starts with a letter, and not with "foldwork" or "sqlite_"`,
    );
  }
  checkVersion(options.version, what);
  if (typeof options.initial !== "function") {
    throw new FoldworkError("invalid_input", `${what} needs an initial function`);
  }
  if (options.schema) checkSchema(options.schema, `the schema of ${what}`);
  if (options.table && (!options.table.target || typeof options.table.row !== "function")) {
    throw new FoldworkError("invalid_input", `${what} needs table: { target, row }`);
  }
  const known = [
    "name",
    "version",
    "initial",
    "indexes",
    "search",
    "schema",
    "background",
    "table",
    "followsCompaction",
  ];
  refuseUnknownKeys(options, known, what);
  if (options.table) refuseUnknownKeys(options.table, ["target", "row"], `the table of ${what}`);
  const indexes = Object.entries(options.indexes ?? {}).map(([name, index]) =>
    compileIndex(name, index, what),
  );
  if (options.search) requireFunction(options.search, `the search of ${what}`);
  return new Definition(
    options,
    options.search ? [...indexes, wordIndex(options.search)] : indexes,
    new Map(),
  );
}

export function definitionOf(projection: AnyProjection): Definition {
  // Not instanceof: a config file may load its own copy of the library.
  if (typeof projection === "object" && projection !== null && "reducers" in projection) {
    return projection as Definition;
  }
  throw new FoldworkError("invalid_input", "expected a projection made by defineProjection");
}
