import {
  type Awaitable,
  isReservedRealm,
  type NewEvent,
  requireFunction,
  type Scope,
} from "@foldwork/events";
import type { Appended, Command, CommandOptions, Modules } from "@foldwork/machines";
import { bindModules } from "@foldwork/machines";
import type { Access } from "@foldwork/projections";
import type { Guard } from "../async/guard.ts";
import { type Database, databaseOf } from "../read/database.ts";
import { narrow } from "../read/scope.ts";
import { streamReader } from "../read/streams.ts";
import type { InvokeTarget, Submit } from "./invoke.ts";
import { sourceOn } from "./invoke.ts";
import { readOptions } from "./options.ts";
import { appendWork, commandWork, targetIn } from "./users-work.ts";
import type { Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";

/** The options of `append`. */
export interface AppendOptions extends CommandOptions {
  /** Fail unless the events' stream ends at this `seq`. Use 0 for a stream with no events. */
  readonly expectedSeq?: number;
}

/** Every command and query. Both the engine and a transaction's `tx` have them. */
export interface Commands extends Modules {
  /** Appends one event of your own, or several together. */
  append(events: NewEvent | readonly NewEvent[], options?: AppendOptions): Promise<Appended>;
  /** Runs a command of your own. */
  execute<Input, Valid, Result>(
    command: Command<Input, Valid, Result>,
    input: NoInfer<Input>,
    options?: CommandOptions,
  ): Promise<Result>;
}

/**
 * An open transaction. It sees its own writes, and stays usable after you catch a command's error.
 */
export interface Tx extends Commands, Scope {
  /** A Drizzle database for your own tables. Its writes commit together with the events. */
  readonly db: Database;
  /**
   * Returns a handle on this transaction in another scope. A scoped handle cannot leave its realm.
   */
  scope(scope: Partial<Scope>): Tx;
  /** Runs a nested transaction. If the callback throws, only the callback's changes are undone. */
  transaction<T>(callback: (tx: Tx) => Awaitable<T>, options?: CommandOptions): Promise<T>;
  /** The timestamp that every event of this transaction gets. */
  readonly now: string;
  /** Returns the log's last `seq`, including this transaction's events. */
  head(): Promise<number>;
}

/** Returns the methods of `Commands` that are not declared as operations. */
export function usersCommands({
  query,
  submit,
}: InvokeTarget & { submit: Submit }): Pick<Commands, "events" | "append" | "execute"> {
  return {
    events: streamReader(query),
    append: (events, options) => submit((access) => appendWork(access, events, options)),
    execute: (command, input, options) =>
      submit((access) => commandWork(access, command, input, options)),
  };
}

export function transactionWork<T>(
  access: Access,
  code: (tx: Tx) => Awaitable<T>,
  given: unknown,
): Work<T> {
  const name = "transaction";
  requireFunction(code, name);
  const options = readOptions(given, name);
  const run = (writeScope: WriteScope): Promise<T> =>
    withTx(writeScope, access, options.timeoutMs, code);
  return { name, access, options, runsUserCode: true, batching: "alone", run };
}

/**
 * Creates the work for a nested transaction. Without its own `timeoutMs`, only the enclosing
 * transaction's time limit applies.
 */
function nestedWork<T>(access: Access, code: (tx: Tx) => Awaitable<T>, given: unknown): Work<T> {
  const work = transactionWork(access, code, given);
  const { timeoutMs = Number.POSITIVE_INFINITY } = work.options;
  const guarding = { what: "the nested transaction", handle: "own tx", timeoutMs };
  return {
    ...work,
    run: (outer) =>
      outer.guarded(guarding, (writeScope, guard) => code(txOf(writeScope, guard, access))),
  };
}

export function withTx<T>(
  outer: WriteScope,
  access: Access,
  timeoutMs: number | undefined,
  code: (tx: Tx) => Awaitable<T>,
): Promise<T> {
  return outer.guarded({ what: "the transaction", handle: "tx", timeoutMs }, (writeScope, guard) =>
    code(txOf(writeScope, guard, access)),
  );
}

function txOf(writeScope: WriteScope, guard: Guard, access: Access): Tx {
  writeScope.visit(access.scope, "handle");
  const target = targetIn(writeScope, guard, access);
  const own: Omit<Tx, keyof Commands | "db"> = {
    realm: access.scope.realm,
    namespace: access.scope.namespace,
    now: writeScope.now,
    head: () => guard.inTurn(() => writeScope.head),
    scope: (scope) => txOf(writeScope, guard, narrow(access, scope)),
    transaction: (code, options) => target.submit(() => nestedWork(access, code, options)),
  };
  const tx: Tx = withLazyDb(
    Object.assign(bindModules(sourceOn(target)), usersCommands(target), own),
    () =>
      databaseOf(
        writeScope.runtime.connection,
        (_, use) => guard.inTurn(() => writeScope.statement(use)),
        (use) => tx.transaction((inner) => use(inner.db)),
      ),
  );
  rescopers.set(tx, (scope) => txOf(writeScope, guard, { ...access, scope }));
  return tx;
}

/** Adds the property `db` to a handle. The database is created on first use. */
export function withLazyDb<Handle extends object>(
  handle: Handle,
  create: () => Database,
): Handle & { readonly db: Database } {
  let db: Database | undefined;
  const get = (): Database => {
    db ??= create();
    return db;
  };
  return Object.defineProperty(handle, "db", { get, enumerable: true }) as Handle & {
    db: Database;
  };
}

/**
 * For each `tx`, a function that moves it to any scope. These functions check no rights, so they
 * are not properties of the `tx`.
 */
const rescopers = new WeakMap<Tx, (scope: Scope) => Tx>();

/**
 * Moves a transaction's handle to an event's scope, keeping the handle's root access if it has any.
 * For one of Foldwork's reserved realms, which accept no work, returns the handle unchanged.
 */
export function within(tx: Tx, { realm, namespace }: Scope): Tx {
  if (isReservedRealm(realm) || (realm === tx.realm && namespace === tx.namespace)) return tx;
  return rescopers.get(tx)?.({ realm, namespace }) ?? tx;
}
