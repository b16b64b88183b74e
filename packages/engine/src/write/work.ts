// Runs one command or callback, and applies the options that all commands share, such as
// `requestId` and `expectedHead`.

import { type Awaitable, canonicalJson, FoldworkError, quote, toJson } from "@foldwork/events";
import { loadRequest, recordRequest } from "@foldwork/machines";
import { type Access, type RowName, Rows, requests, wideRequestScope } from "@foldwork/projections";
import { sha256 } from "../log/chain.ts";
import { prepareAll } from "../log/codec.ts";
import { type PrefetchRead, readsIn } from "../projections/prefetch.ts";
import type { ProjectionRegistry } from "../projections/registry.ts";
import { Footprint } from "./footprint.ts";
import type { Options } from "./options.ts";
import { Sources } from "./sources.ts";
import type { WriteScope } from "./write-scope.ts";

/** A command or a transaction's callback, ready for the writer to run. */
export interface Work<T> {
  readonly name: string;
  readonly access: Access;
  readonly options: Options;
  /**
   * The input's digest, which a repeat under the same `requestId` must match. Computed only when
   * there is a `requestId`. A callback has none, which is recorded as `null`.
   */
  readonly digest?: string | null;
  /** Whether the work runs user code, which may read any projection. */
  readonly runsUserCode?: boolean;
  /**
   * How the work shares a commit; by default with whatever else is waiting.
   * - `last` runs last in its batch, so that it sees the other commands' writes.
   * - `alone` has a commit to itself.
   * - `bulk` is alone and keeps no undo log. If it fails the store rolls back, so its rows need not
   *   stay in memory.
   */
  readonly batching?: "last" | "alone" | "bulk";
  /**
   * Whether this result must not be recorded under the `requestId`, so that a repeat runs again.
   */
  isUnrecorded?(result: unknown): boolean;
  /**
   * Set for work that is not the application's own, and so does not show that this engine's code is
   * deployed. Lowering the maintenance fence is also the only work that the fence lets through.
   */
  readonly purpose?: "dry run" | "lower fence";
  /** Returns the rows that the work will read, as far as they are known, for prefetching. */
  reads?(known: ProjectionRegistry): readonly RowName[];
  run(writeScope: WriteScope): Awaitable<T>;
}

export function readsOf(work: Work<unknown>, known: ProjectionRegistry): PrefetchRead[] {
  const { requestId } = work.options;
  const names = work.reads?.(known) ?? [];
  const wanted = readsIn(work.access.scope, names);
  if (requestId === undefined) return wanted;
  return wanted.concat(
    [work.access.scope, wideRequestScope(work.access)].flatMap((scope) =>
      readsIn(scope, [[requests, requestId]]),
    ),
  );
}

export function perform<T>(outer: WriteScope, work: Work<T>): Promise<T> {
  const writeScope = outer.with(work.options);
  const { requestId } = work.options;
  return writeScope.attempt(() =>
    requestId === undefined ? run(writeScope, work) : runOnce(writeScope, work, requestId),
  );
}

/**
 * Returns the input's digest, if there is a `requestId`. Pass the input as the caller gave it,
 * since a schema may fill in a different default each time.
 */
export function digestOf({ requestId }: Options, input: () => unknown): string | undefined {
  if (requestId === undefined) return undefined;
  const bounds = { bytes: Number.POSITIVE_INFINITY, nesting: 256, dates: true };
  return sha256(canonicalJson(toJson(input() ?? null, "an input with a requestId", bounds)));
}

export function requireExpectedSeq(
  what: string,
  expected: number | undefined,
  actual: number,
): void {
  if (expected === undefined || expected === actual) return;
  throw new FoldworkError(
    "stale_revision",
    `${what} ends at seq ${actual}, not ${expected}; read it again`,
    { expected, actual },
  );
}

function run<T>(writeScope: WriteScope, work: Work<T>): Awaitable<T> {
  writeScope.check();
  requireExpectedSeq("the log", work.options.expectedHead, writeScope.head);
  return work.run(writeScope);
}

/**
 * The maximum number of realms recorded with a request. The erasure of any further realm finds the
 * request by the rows in its result.
 */
const maxRecordedRealms = 100;

async function runOnce<T>(writeScope: WriteScope, work: Work<T>, id: string): Promise<T> {
  const { name: command, digest: input = null } = work;
  const rows = new Rows(writeScope, work.access);
  const first = await loadRequest(rows, id);
  if (first?.redacted) {
    const message = `requestId ${quote(id)} took effect at seq ${first.seq}, and its result has since been redacted`;
    throw new FoldworkError("conflict", message, { requestId: id, seq: first.seq, redacted: true });
  }
  if (first && (first.command !== command || first.input !== input)) {
    const use = first.command === command ? "with other input" : `for ${first.command}`;
    const message = `requestId ${quote(id)} was already used ${use}, at seq ${first.seq}; use a new id`;
    throw new FoldworkError("conflict", message, { requestId: id, seq: first.seq });
  }
  if (first) return first.result as T;

  const footprint = new Footprint(work.access.scope, work.runsUserCode ? new Sources() : undefined);
  const { footprints } = writeScope.batch;
  const depth = footprints.push(footprint);
  let value: T;
  try {
    value = await run(writeScope, work);
  } finally {
    footprints.length = Math.min(footprints.length, depth - 1);
  }
  if (work.isUnrecorded?.(value)) return value;
  if (work.runsUserCode && (await loadRequest(rows, id))) {
    const message = `requestId ${quote(id)} was given to both a ${command} and a command inside it; give each its own`;
    throw new FoldworkError("conflict", message, { requestId: id });
  }
  if (!work.access.root) footprint.realms.add(work.access.scope.realm);
  const realms = footprint.isWide ? [...footprint.realms].slice(0, maxRecordedRealms) : undefined;
  // The rows in a built-in command's result name their realms.
  const anyRealm =
    work.runsUserCode && (footprint.spansStore || footprint.realms.size > maxRecordedRealms)
      ? true
      : undefined;
  const sources = value === undefined ? undefined : footprint.sources?.noted;
  const { decision, result } = recordRequest(
    { id, command, input, realms, anyRealm, sources },
    value,
  );
  await writeScope.emit(
    realms ? wideRequestScope(work.access) : work.access.scope,
    await prepareAll(decision),
  );
  return result as T;
}
