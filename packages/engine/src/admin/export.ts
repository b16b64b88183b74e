import {
  FoldworkError,
  type Scope,
  TokenAdded,
  TokenRevoked,
  throwIfAborted,
  tokenScope,
  validateNow,
} from "@foldwork/events";
import { keySamplesPrefix } from "../feeds/key-samples.ts";
import { Chain, hashOf, sha256 } from "../log/chain.ts";
import { decode } from "../log/codec.ts";
import { forgottenIn, readForgotten, requireHistoryAt } from "../log/forgotten.ts";
import { readEach, readPages } from "../log/read.ts";
import { removedPrefix } from "../log/removals.ts";
import { readLinks } from "../log/stubs.ts";
import { isMisplaced } from "../log/visibility.ts";
import { typedTablesOf } from "../projections/target-writers.ts";
import { admit, type Runtime } from "../runtime.ts";
import { casingFact } from "../store/application.ts";
import { requireUndamaged } from "../store/consumer-row.ts";
import type { Log, StoredEvent, StubbedLog } from "../store/port.ts";
import { type LongOptions, longOptions } from "./long.ts";
import { lastAt, type Moment, moment } from "./past.ts";

export interface Checkpoint extends Scope {
  readonly name: string;
  readonly checkpoint: number;
}

export interface Fact {
  readonly name: string;
  readonly value: string;
}

/**
 * The name prefixes of the facts that are exported, because a restored store cannot recompute them.
 */
const exportedFacts = [casingFact, keySamplesPrefix, removedPrefix];

export const isExportedFact = (name: string): boolean =>
  exportedFacts.some((prefix) => name.startsWith(prefix));

/** The options of `export`. */
export interface ExportOptions extends LongOptions {
  /**
   * Export only the log up to this point, plus the later revocations of its tokens. The point must
   * not be before the last redaction, compaction or erasure.
   */
  readonly at?: Moment;
}

const exportOptions = longOptions.extend({ at: moment.optional() });

/**
 * Yields the log as JSON Lines: a header, the events and stubs, the consumers' checkpoints, the
 * exported facts and a closing line.
 */
export async function* exportLog(
  runtime: Runtime,
  given: unknown = {},
): AsyncGenerator<string, void> {
  admit(runtime);
  const { signal, onProgress, at } = validateNow(exportOptions, given, "export");
  const { connection } = runtime;
  const { state, stored, facts } = await connection.read(async (snapshot) => ({
    state: snapshot.state,
    stored: requireUndamaged(await snapshot.consumers()),
    facts: (await Promise.all(exportedFacts.map((prefix) => snapshot.facts(prefix)))).flat(),
  }));
  const head = at ? ((await lastAt(connection, at, state.head))?.transactionEnd ?? 0) : state.head;
  const { seq: sealed } = forgottenIn(state);
  requireHistoryAt(head, sealed);
  const consumers = stored.map((row) => ({ ...row, checkpoint: Math.min(row.checkpoint, head) }));
  const revocations = head < state.head ? await revocationsAfter(connection, head, state.head) : [];
  const typed = typedTablesOf(state);
  const others = (await connection.otherTables()).filter((name) => !typed.includes(name));
  yield line({
    foldwork: "export",
    format: state.format,
    storeId: connection.id,
    head: head + revocations.length,
    omittedTables: others.length > 0 ? others : undefined,
  });

  // Verify the chain while exporting, since no store could restore the export of a damaged log.
  const chain = new Chain();
  for await (const page of readLinks(connection, 0, head)) {
    throwIfAborted(signal);
    await requireSameSeal(connection, sealed);
    for (const link of page.links) {
      requireSound(chain.add(link), chain.head);
      yield "seq" in link ? eventLine(link) : line({ stub: link });
    }
    onProgress?.({ done: page.through, total: head });
  }
  for (const revocation of revocations) {
    const seq = chain.head + 1;
    const moved = { ...revocation, seq, transactionEnd: seq };
    const event = { ...moved, hash: hashOf(chain.hash, moved) };
    requireSound(chain.add(event), seq);
    yield eventLine(event);
  }
  requireSound(chain.end(), chain.head);
  for (const { realm, namespace, name, checkpoint } of consumers) {
    yield line({ consumer: { realm, namespace, name, checkpoint } });
  }
  for (const { name, value } of facts) yield line({ fact: { name, value } });
  yield line({ end: sealOf(chain, consumers, facts.reduce(withFact, "")) });
}

/**
 * Returns the later revocations of the access tokens that are valid at `seq`. Restoring to that
 * point must not make a revoked token valid again.
 */
async function revocationsAfter(log: Log, seq: number, head: number): Promise<StoredEvent[]> {
  const good = new Set<string>();
  const revocations: StoredEvent[] = [];
  const types = [TokenAdded.type, TokenRevoked.type];
  for await (const event of readEach(log, { ...tokenScope, types, after: 0, through: head })) {
    if (event.type === TokenRevoked.type) {
      if (good.delete(event.stream) && event.seq > seq) revocations.push(event);
    } else if (event.seq <= seq) good.add(event.stream);
  }
  return revocations;
}

/**
 * Yields one realm's events as JSON Lines, for its owner to keep. They cannot be restored to a
 * store.
 */
export async function* exportRealm(
  runtime: Runtime,
  realm: string,
  given: unknown = {},
): AsyncGenerator<string, void> {
  admit(runtime);
  const { signal, onProgress } = validateNow(longOptions, given, "export");
  const { connection } = runtime;
  const { seq: sealed } = await readForgotten(connection);
  const head = await connection.head();
  for await (const page of readPages(connection, {
    realm,
    after: 0,
    through: head,
    hashes: true,
  })) {
    throwIfAborted(signal);
    await requireSameSeal(connection, sealed);
    for (const event of page.events)
      if (!isMisplaced(decode(event), { realm })) yield eventLine(event);
    onProgress?.({ done: page.through, total: head });
  }
}

/**
 * Throws if events were removed or redacted since the export began. The lines already yielded
 * cannot be retracted, so the caller must start again.
 */
async function requireSameSeal(log: StubbedLog, sealed: number): Promise<void> {
  if ((await readForgotten(log)).seq === sealed) return;
  throw new FoldworkError(
    "conflict",
    "something was forgotten during the export; discard it, and export again",
  );
}

export function withFact(digest: string, { name, value }: Fact): string {
  return sha256(digest + JSON.stringify([name, value]));
}

/**
 * Returns the hash in an export's closing line. Unlike the chain's hash, it also covers the
 * checkpoints and the facts.
 */
export function sealOf(
  { hash }: Chain,
  consumers: readonly Checkpoint[],
  factsDigest: string,
): string {
  const checkpoints = consumers.map(({ realm, namespace, name, checkpoint }) => [
    realm,
    namespace,
    name,
    checkpoint,
  ]);
  return sha256(hash + JSON.stringify(checkpoints) + factsDigest);
}

function requireSound(problem: string | undefined, seq: number): void {
  if (problem) throw new FoldworkError("corrupt", `the log is damaged: ${problem}`, { seq });
}

function line(value: object): string {
  return `${JSON.stringify(value)}\n`;
}

/**
 * Formats an event as a line of an export. The stored JSON of `data` and `meta` is copied verbatim.
 */
export function eventLine(event: StoredEvent, more?: object): string {
  const { seq, at, realm, namespace, stream, type, version, actor, transactionEnd, hash } = event;
  const envelope = {
    seq,
    at,
    realm,
    namespace,
    stream,
    type,
    version,
    actor: actor ?? undefined,
    cause: event.cause ?? undefined,
    occurredAt: event.occurredAt ?? undefined,
    transactionEnd,
    hash,
    ...more,
  };
  const meta = event.meta === null ? "" : `,"meta":${event.meta}`;
  return `${JSON.stringify(envelope).slice(0, -1)}${meta},"data":${event.data}}\n`;
}
