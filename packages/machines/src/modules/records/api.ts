import type { LoggedEvent } from "@foldwork/events";
import type {
  Order,
  Page,
  PageOptions,
  Select,
  StoredRecord,
  Tuple,
  TupleOf,
} from "@foldwork/projections";
import type { RevisionOptions } from "../../kernel/checks.ts";
import type { CommandOptions } from "../../kernel/command-context.ts";

/** Names a record's parent. Ids are unique, and numbered, within one parent. */
export interface ParentOptions {
  readonly parent?: string | null;
}

type Options = ParentOptions & RevisionOptions & CommandOptions;

/** The original timestamps of a record that is imported from another system. */
interface Times {
  readonly createdAt?: Date | string;
  /** `createdAt` by default. */
  readonly updatedAt?: Date | string;
}

type Filter<Indexes, Name, Equals extends Tuple> = ParentOptions &
  Select<Name, Name extends keyof Indexes ? TupleOf<Indexes[Name]> : [], Equals>;

/** The queries on one family of records. */
export interface RecordQueries<Data, Indexes> {
  /** The record, or `undefined`. */
  get(id: string, options?: ParentOptions): Promise<StoredRecord<Data> | undefined>;
  /** Records in the order of an index, or by parent and id, with `x-2` before `x-10`. */
  list<Name extends keyof Indexes | undefined = undefined, const Equals extends Tuple = []>(
    filter?: Filter<Indexes, Name, Equals> & Order & { readonly skipFaults?: boolean },
  ): Promise<Page<StoredRecord<Data>>>;
  /** Counts records: all of them, those of one parent, or those in a range of an index. */
  count<Name extends keyof Indexes | undefined = undefined, const Equals extends Tuple = []>(
    filter?: Filter<Indexes, Name, Equals>,
  ): Promise<number>;
  /** The id that `create` would assign next. */
  peekId(options?: ParentOptions): Promise<string>;
  /** A record's events, oldest first, even after the record was removed. */
  history(id: string, options?: ParentOptions & PageOptions): Promise<Page<LoggedEvent>>;
}

/** One family of records. An `expectedRevision` of 0 means that the record must not exist. */
export interface Records<Input, Data, Indexes> extends RecordQueries<Data, Indexes> {
  /** Creates a record, with your id or the next numbered id. */
  create(data: Input, options?: { id?: string } & Times & Options): Promise<StoredRecord<Data>>;
  /** Creates a record, or returns the existing record unchanged. */
  createIfAbsent(
    id: string,
    data: Input,
    options?: Times & Options,
  ): Promise<{ readonly record: StoredRecord<Data>; readonly created: boolean }>;
  /** Reserves the next numbered id, for a record that you create later. */
  reserveId(options?: ParentOptions & CommandOptions): Promise<string>;
  /** Creates a record, or replaces its data. */
  put(id: string, data: Input, options?: Options): Promise<StoredRecord<Data>>;
  /** Replaces some top-level fields. If nothing changes, nothing is appended. */
  patch(
    id: string,
    changes: Partial<Input>,
    options?: Options,
  ): Promise<{ readonly record: StoredRecord<Data>; readonly unchanged: boolean }>;
  /** Removes a record that no other refers to, and returns it. Its number is never reused. */
  remove(id: string, options?: Options): Promise<StoredRecord<Data>>;
}
