// The one dispatcher. Every call of an operation comes through `invoke`: a method of the engine,
// of a `tx` or of a view, a subcommand, or a request over HTTP once it has been authorized.

import type { Awaitable } from "@foldwork/events";
import {
  andThen,
  FoldworkError,
  propertiesOf,
  propertyOf,
  quote,
  validateNow,
} from "@foldwork/events";
import type { Operation, OperationSource, View } from "@foldwork/machines";
import { bindModules, operationsOf } from "@foldwork/machines";
import type { Access, Query } from "@foldwork/projections";
import { z } from "zod";
import { readRows } from "../read/reads.ts";
import { streamReader } from "../read/streams.ts";
import { admit } from "../runtime.ts";
import { builtInWork } from "./built-in-work.ts";
import type { EngineOperation, Host } from "./host.ts";
import { submitTraced } from "./host.ts";
import { builtInOptions, readOptions } from "./options.ts";
import { untilClaimed } from "./waiting-claim.ts";
import type { Work } from "./work.ts";

export type AnyOperation = Operation | EngineOperation;

/**
 * Runs the work that `prepare` returns. `prepare` validates the input, before any lock is taken.
 */
export type Submit = <T>(prepare: (access: Access) => Awaitable<Work<T>>) => Promise<T>;

/** Where operations run: on the engine, in a transaction, or on a view. */
export interface InvokeTarget {
  readonly query: Query;
  /** Absent on a view, which only reads. */
  readonly submit?: Submit;
  /** Present only on the engine itself, where a call may wait or take several transactions. */
  readonly host?: Host;
  /**
   * The maximum time for which a call waits. The caller can resume the wait under the same request
   * id.
   */
  readonly maxWaitMs?: number;
}

export async function invoke(
  { query, submit, host, maxWaitMs }: InvokeTarget,
  operation: AnyOperation,
  input: unknown,
  options?: object,
): Promise<unknown> {
  const { name, waits } = operation;
  if ("onEngine" in operation) {
    if (!host) throw noSuchOperation(name);
    return runOnEngine(host, operation, withShortWait(input, waits, maxWaitMs), options);
  }
  if (operation.kind === "query") {
    const valid = validateNow(operation.input, input, name);
    if (operation.output.meta()?.title !== "Page")
      return query((rows) => operation.run(rows, valid), operation.reads?.(valid));
    return query(async (rows) => ({
      ...propertiesOf(await operation.run(rows, valid)),
      seq: rows.source.head,
    }));
  }
  if (!submit) throw new FoldworkError("forbidden", `${name} is not a query`);
  if (!waits || !propertyOf(input, waits))
    return submit((access) => builtInWork(access, operation, input, options));
  if (!host) {
    const message = `${name}: waitMs: a transaction holds the lock, so no work could come`;
    throw new FoldworkError("invalid_input", message);
  }
  admit(host.runtime);
  const work = builtInWork(host.access, { ...operation, retriesWhenEmpty: true }, input, options);
  const waiting = untilClaimed(host, operation, withShortWait(input, waits, maxWaitMs), work);
  return host.runtime.outages.watch(waiting);
}

/** The target of a handle on the engine: commands go to the writer, and queries read a snapshot. */
export function engineTarget(host: Host): InvokeTarget & { readonly submit: Submit } {
  const { runtime, access } = host;
  return {
    host,
    async submit(prepare) {
      admit(runtime);
      return runtime.outages.watch(andThen(prepare(access), (work) => submitTraced(host, work)));
    },
    async query(read, names) {
      admit(runtime);
      return runtime.outages.watch(readRows(runtime, access, read, names));
    },
  };
}

/** Returns the source that `bindModules` needs to bind methods that run on this target. */
export function sourceOn(
  target: InvokeTarget,
  onEngine: Readonly<Record<string, readonly EngineOperation[]>> = {},
): OperationSource<AnyOperation> {
  return {
    operationsOf(module, own) {
      const all = [...operationsOf(module, own), ...(onEngine[module] ?? [])];
      return target.submit ? all : all.filter(({ kind }) => kind === "query");
    },
    fieldsOf: ({ input }) => (input instanceof z.ZodObject ? Object.keys(input.shape) : undefined),
    call: (operation, input, options) => invoke(target, operation, input, options),
  };
}

/** Returns a view with every query, each of which reads through `query`. */
export function viewOf(query: Query): View {
  return Object.assign(bindModules(sourceOn({ query })), { events: streamReader(query) });
}

export function noSuchOperation(name: string): FoldworkError {
  return new FoldworkError("not_found", `there is no operation ${quote(name)} here`);
}

function runOnEngine(
  host: Host,
  operation: EngineOperation,
  input: unknown,
  options: object | undefined,
): Promise<unknown> {
  const { name, outsideLog } = operation;
  admit(host.runtime);
  // A command outside the log takes no options. Merge any into its input, so that its schema
  // rejects them.
  const given = outsideLog && options ? { ...propertiesOf(input), ...options } : input;
  const valid = validateNow(operation.input, given, name);
  return host.runtime.outages.watch(
    operation.run(host, valid, readOptions(options, name, builtInOptions)),
  );
}

function withShortWait(input: unknown, field: string | undefined, maxWaitMs?: number): unknown {
  if (!field || maxWaitMs === undefined || Number(propertyOf(input, field)) <= maxWaitMs)
    return input;
  return { ...propertiesOf(input), [field]: maxWaitMs };
}
