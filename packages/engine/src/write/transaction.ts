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
import { appendWork, commandWork, inTurnOnceReady, queryIn } from "./users-work.ts";
import { perform, type Work } from "./work.ts";
import type { WriteScope } from "./write-scope.ts";

/** What `append` takes. */
export interface AppendOptions extends CommandOptions {
  /** Refuse unless the events' stream ends at this `seq`; 0 for a stream with no events. */
  readonly expectedSeq?: number;
}

/** Every command and query. The engine has them, and so has the `tx` of a transaction. */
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

/** An open transaction. It sees its own writes, and stays usable after a refusal that is caught. */
export interface Tx extends Commands, Scope {
  /** Drizzle, on your own tables. What it writes commits with the events. */
  readonly db: Database;
  /** The same transaction in another scope, as far as its handle may go. */
  scope(scope: Partial<Scope>): Tx;
  /** A part of the transaction. If the callback throws, only what it did is undone. */
  transaction<T>(callback: (tx: Tx) => Awaitable<T>, options?: CommandOptions): Promise<T>;
  /** The time that all its events get. */
  readonly now: string;
  /** The last `seq`, counting its own events. */
  head(): Promise<number>;
}

/** The methods of `Commands` that are no operations. */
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

/** Without a time limit of its own, it has that of the transaction around it. */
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
  const submit: Submit = (prepare) =>
    inTurnOnceReady(
      guard,
      () => prepare(access),
      (work) => perform(writeScope, work),
    );
  const target = { submit, query: queryIn(writeScope, guard, access) };
  const own: Omit<Tx, keyof Commands | "db"> = {
    realm: access.scope.realm,
    namespace: access.scope.namespace,
    now: writeScope.now,
    head: () => guard.inTurn(() => writeScope.head),
    scope: (scope) => txOf(writeScope, guard, narrow(access, scope)),
    transaction: (code, options) => submit(() => nestedWork(access, code, options)),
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

/** Gives a handle the property `db`, which is created at its first use. */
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

/** Kept beside each `tx`, not on it, since these check no rights. */
const rescopers = new WeakMap<Tx, (scope: Scope) => Tx>();

/** Moves a transaction's handle to the scope of an event, with the reach that it had. Foldwork's own realms take no work. */
export function within(tx: Tx, { realm, namespace }: Scope): Tx {
  if (isReservedRealm(realm) || (realm === tx.realm && namespace === tx.namespace)) return tx;
  return rescopers.get(tx)?.({ realm, namespace }) ?? tx;
}
