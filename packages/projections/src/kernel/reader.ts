// The types of the queries that users run on a projection.
import type { Frozen, Scope } from "@foldwork/events";
import type { Tuple } from "./keys.ts";
import type { Page, PageOptions } from "./paging.ts";
import type { Bounds } from "./ranges.ts";
import type { ReachOptions, RowName, Rows } from "./rows.ts";

/** Runs a read against one consistent state. Pass `names` if the read uses only those rows. */
export type Query = <T>(read: (rows: Rows) => Promise<T>, names?: readonly RowName[]) => Promise<T>;

export type TupleOf<Index> = Extract<
  Index extends { each(row: never): infer Many }
    ? Many extends readonly (infer One)[]
      ? One
      : never
    : Index extends { by(row: never): infer One } | ((row: never) => infer One)
      ? One
      : never,
  Tuple
>;

type PartsOf<Indexes, K, Name> = Name extends keyof Indexes
  ? TupleOf<Indexes[Name]>
  : K extends Tuple
    ? K
    : readonly [K];

type Prefix<Parts> = Parts extends readonly [...infer Start, unknown]
  ? Readonly<Parts> | Prefix<Start>
  : Readonly<Parts>;

type PartAfter<Parts, Equals extends Tuple> = Parts extends Tuple ? Parts[Equals["length"]] : never;

/**
 * `Given` if it extends `Wanted`, otherwise `Wanted`, so that a compile error shows the expected
 * type.
 */
type Constrained<Given, Wanted> = Given extends Wanted ? Given : Wanted;

/** Selects the rows whose tuple starts with `equals` and whose next part is within the bounds. */
export type Select<Name, Parts, Equals extends Tuple> = ReachOptions &
  Bounds<NoInfer<PartAfter<Parts, Equals>>> & {
    /** The index to use. Without an index, rows are selected and ordered by key. */
    readonly index?: Name;
    readonly equals?: Constrained<Equals, NoInfer<Prefix<Parts>>>;
  };

export interface Order extends PageOptions {
  readonly order?: "asc" | "desc";
}

/** A row in a list. `realm` and `namespace` are set when the list spans several namespaces. */
export interface KeyedRow<Row, K> extends Partial<Scope> {
  readonly key: K;
  readonly row: Frozen<Row>;
}

/** The queries on one projection. */
export interface ProjectionReader<Row, Indexes, K> {
  /** The row with this key, or `undefined`. */
  get(key: K): Promise<Frozen<Row> | undefined>;
  /** A page of rows, in the order of an index or of their keys. */
  list<Name extends keyof Indexes | undefined = undefined, const Equals extends Tuple = []>(
    query?: Select<Name, PartsOf<Indexes, K, Name>, Equals> &
      Order & {
        /** Skip unreadable rows and report them in `faults`, instead of throwing. */
        readonly skipFaults?: boolean;
      },
  ): Promise<Page<KeyedRow<Row, K>> & { readonly seq: number }>;
  /**
   * A page of the rows whose `search` texts have every word, best match first. A word matches the
   * start of a word, whatever its case and accents.
   */
  search(
    words: string,
    page?: PageOptions,
  ): Promise<Page<KeyedRow<Row, K>> & { readonly seq: number }>;
  /** Counts the matching entries. Without bounds, a `counted` index answers in one read. */
  count<Name extends keyof Indexes | undefined = undefined, const Equals extends Tuple = []>(
    query?: Select<Name, PartsOf<Indexes, K, Name>, Equals>,
  ): Promise<number>;
  /** Each value of the part after `equals` in a `counted` index, with its count. */
  groups<Name extends keyof Indexes, const Equals extends Tuple = []>(
    query: Select<Name, PartsOf<Indexes, K, Name>, Equals> & Order & { readonly index: Name },
  ): Promise<
    Page<{ readonly key: PartAfter<PartsOf<Indexes, K, Name>, Equals>; readonly count: number }>
  >;
}
