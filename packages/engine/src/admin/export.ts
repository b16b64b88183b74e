import {
  FoldworkError,
  type Scope,
  TokenAdded,
  TokenRevoked,
  throwIfAborted,
  tokenScope,
  validateNow,
} from "@foldwork/events";
import { Chain, hashOf, sha256 } from "../log/chain.ts";
import { decode } from "../log/codec.ts";
import { forgottenIn, readForgotten, requireRemembered } from "../log/forgotten.ts";
import { readEach, readPages } from "../log/read.ts";
import { removedPrefix } from "../log/removals.ts";
import { readLinks } from "../log/stubs.ts";
import { isMisplaced } from "../log/visibility.ts";
import { typedTablesOf } from "../projections/target-upkeep.ts";
import { admit, type Runtime } from "../runtime.ts";
import { casingFact } from "../store/application.ts";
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

/** The beginnings of the names of the facts that a restored store could not work out again. */
const exportedFacts = [casingFact, removedPrefix];

export const isExportedFact = (name: string): boolean =>
  exportedFacts.some((prefix) => name.startsWith(prefix));

/** What `export` takes. */
export interface ExportOptions extends LongOptions {
  /** Only the log up to this point, and the later revocations of its tokens. It must not be before the last forgetting. */
  readonly at?: Moment;
}

const exportOptions = longOptions.extend({ at: moment.optional() });

/** The log as JSON Lines: a header, the events and stubs, the consumers' checkpoints and a closing line. */
export async function* exportLog(
  runtime: Runtime,
  given: unknown = {},
): AsyncGenerator<string, void> {
  admit(runtime);
  const { signal, onProgress, at } = validateNow(exportOptions, given, "export");
  const { connection } = runtime;
  const { state, stored, facts } = await connection.read(async (snapshot) => ({
    state: snapshot.state,
    stored: await snapshot.consumers(),
    facts: (await Promise.all(exportedFacts.map((prefix) => snapshot.facts(prefix)))).flat(),
  }));
  const head = at ? ((await lastAt(connection, at, state.head))?.transactionEnd ?? 0) : state.head;
  const { seq: sealed } = forgottenIn(state);
  requireRemembered(head, sealed);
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

  // A damaged log would give a file that no store will take, and that is better learnt now.
  const chain = new Chain();
  for await (const page of readLinks(connection, 0, head)) {
    throwIfAborted(signal);
    await requireUnforgotten(connection, sealed);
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

/** The later revocations of the tokens that are good at `seq`. Going back to that point must not make one good again. */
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

/** One realm's events as JSON Lines, for its owner to keep. No store can be restored from them. */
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
    await requireUnforgotten(connection, sealed);
    for (const event of page.events)
      if (!isMisplaced(decode(event), { realm })) yield eventLine(event);
    onProgress?.({ done: page.through, total: head });
  }
}

/** The lines that were given cannot be taken back, so the caller must begin again. */
async function requireUnforgotten(log: StubbedLog, sealed: number): Promise<void> {
  if ((await readForgotten(log)).seq === sealed) return;
  throw new FoldworkError(
    "conflict",
    "something was forgotten during the export; discard it, and export again",
  );
}

export function withFact(digest: string, { name, value }: Fact): string {
  return sha256(digest + JSON.stringify([name, value]));
}

/** Covers the checkpoints and the facts too, which the chain does not. */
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

/** The stored JSON goes in as it is. */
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
    transactionEnd,
    hash,
    ...more,
  };
  const meta = event.meta === null ? "" : `,"meta":${event.meta}`;
  return `${JSON.stringify(envelope).slice(0, -1)}${meta},"data":${event.data}}\n`;
}
