// Erases a realm. First the realm's writes are blocked. Its events are then removed from newest to
// oldest, so that what remains is always a history that every projection can fold.

import { defaultScope, TokenRevoked, tokenScope, validateNow } from "@foldwork/events";
import { reports, tokens } from "@foldwork/projections";
import { z } from "zod";
import { runLong } from "../admin/long.ts";
import { roundFact } from "../admin/retention-round.ts";
import { deleteConsumer, followsAllRealms } from "../feeds/checkpoints.ts";
import { readForgotten } from "../log/forgotten.ts";
import { findLast, only, readPage, searchWindow } from "../log/read.ts";
import { noteRemovals } from "../log/removals.ts";
import { isForgettingRecord } from "../log/visibility.ts";
import { rosterPrefix } from "../read/roster.ts";
import { narrow, rootAccess } from "../read/scope.ts";
import type {
  Log,
  StoredConsumer,
  StoredEvent,
  StoreSnapshot,
  Transaction,
} from "../store/port.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { dropSomeReports } from "../write/report-recorder.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { RemainingData } from "./forgetting.ts";
import {
  type ForgetOptions,
  Forgetting,
  forgetOptions,
  noRewrite,
  restartConsumers,
  sliceBounds,
} from "./forgetting.ts";
import { redactAll } from "./replace.ts";
import { planRemoval } from "./rewrite.ts";
import { findTraces } from "./traces.ts";

/** The options of `eraseRealm`. */
export interface EraseOptions extends ForgetOptions {
  /** With `false`, the old bytes stay in a SQLite file until you call `scrub`. */
  readonly scrub?: boolean;
}

/** What an erasure did, or would do. */
export interface EraseReport extends RemainingData {
  /** How many events were removed. */
  readonly events: number;
  /** How many consumers were removed. */
  readonly consumers: number;

  /** The projections whose tables were dropped, since this engine lacks their code. */
  readonly dropped: readonly string[];
}

const eraseOptions = forgetOptions.extend({ realm: z.string(), scrub: z.boolean().default(true) });

export async function eraseRealm(
  host: Host,
  name: unknown,
  given: object | undefined,
): Promise<EraseReport> {
  const { runtime } = host;
  const { connection } = runtime;
  const { reason, actor, dryRun, scrub, ...options } = validateNow(
    eraseOptions,
    { ...given, realm: name },
    "eraseRealm",
  );
  const { realm } = narrow(rootAccess, { ...defaultScope, realm: options.realm }).scope;
  return runLong(runtime, options.signal, async (signal) => {
    const head = await connection.head();
    const consumers = (await connection.read((snapshot) => consumersOf(snapshot, realm))).length;
    const lastUpTo = (through: number): Promise<StoredEvent | undefined> =>
      findLast(connection, { realm }, through, (event) => !isForgettingRecord(event));
    let events = 0;
    if (dryRun) {
      for (let after = 0; after < head; signal.throwIfAborted()) {
        const page = await readPage(connection, { realm, after, through: head });
        [after, events] = [
          page.through,
          events + page.events.filter((event) => !isForgettingRecord(event)).length,
        ];
      }
      return { events, consumers, dropped: [] };
    }

    const forgetting = new Forgetting(host, { kind: "erasure", reason, realm }, { actor, signal });
    const dropped: string[] = [];
    await forgetting.slice((writeScope) => revokeTokens(writeScope, realm));
    // A realm whose own events have all been compacted may still be named elsewhere.
    const isThere =
      (await readForgotten(connection)).erasing.includes(realm) ||
      (await lastUpTo(head)) ||
      (await findTraces(connection, realm)).isNamed;
    if (isThere) {
      const begun = await forgetting.slice((writeScope) => begin(forgetting, writeScope, realm));
      for (let last = await lastUpTo(begun); last; last = await lastUpTo(last.seq)) {
        const { seq } = last;
        events += await forgetting.slice((writeScope) =>
          removeSome(forgetting, writeScope, realm, seq),
        );
        options.onProgress?.({ done: begun - seq, total: begun });
      }
      const { own, shared } = await findTraces(connection, realm);
      while (own.length > 0)
        await forgetting.slice(async (writeScope) =>
          remove(forgetting, writeScope, await takeSome(writeScope.batch.transaction, own)),
        );
      dropped.push(...(await forgetting.refold("drop")));
      await redactAll(forgetting, shared);
      dropped.push(...(await forgetting.refold("drop")));
      await forgetting.slice((writeScope) =>
        forgetting.seal(writeScope, {
          rewrite: noRewrite,
          stale: [],
          changes: ({ erasing }) => ({ erasing: erasing.filter((one) => one !== realm) }),
        }),
      );
    }
    await forgetting.slice(({ batch }) => dropConsumers(batch.transaction, realm));
    while (await forgetting.slice(({ batch }) => dropSomeReports(batch.transaction, realm)));
    const scrubbed = await forgetting.endErasing({ scrub });
    return { events, consumers, dropped: [...new Set(dropped)], ...scrubbed };
  });
}

async function revokeTokens(writeScope: WriteScope, realm: string): Promise<void> {
  const ctx = commandContextOf(writeScope, rootAccess).within(tokenScope);
  for await (const { row } of ctx.rows.scan(tokens))
    if (row.token.realm === realm) await ctx.emit([TokenRevoked.of({ name: row.token.name })]);
}

/**
 * Marks the realm as being erased, which blocks its writes, and drops its consumers. Returns the
 * head, after which the realm has no events.
 */
async function begin(
  forgetting: Forgetting,
  writeScope: WriteScope,
  realm: string,
): Promise<number> {
  const { transaction } = writeScope.batch;
  await dropConsumers(transaction, realm);
  await restartConsumers(transaction, writeScope.head, new Set([realm]));
  await forgetting.seal(writeScope, {
    rewrite: noRewrite,
    stale: [],
    changes: ({ erasing, waiting }, seq) => ({
      realm,
      waiting: waiting?.filter((one) => one.realm !== realm),
      erasedThrough: seq,
      erasing: [...new Set([...erasing, realm])],
    }),
  });
  return writeScope.head;
}

async function removeSome(
  forgetting: Forgetting,
  writeScope: WriteScope,
  realm: string,
  through: number,
): Promise<number> {
  const { transaction } = writeScope.batch;
  const stretch = { realm, after: Math.max(0, through - searchWindow), through, hashes: true };
  const events: StoredEvent[] = [];
  let bytes = 0;
  for (const event of await transaction.events({
    ...stretch,
    descending: true,
    limit: sliceBounds.events / 2,
  })) {
    if (isForgettingRecord(event)) continue;
    const [whole = event] = event.data
      ? []
      : (await readPage(transaction, { ...stretch, after: event.seq - 1, through: event.seq }))
          .events;
    events.push(whole);
    bytes += whole.data.length;
    if (bytes >= sliceBounds.bytes) break;
  }
  await remove(forgetting, writeScope, events);
  return events.length;
}

async function remove(
  forgetting: Forgetting,
  writeScope: WriteScope,
  events: readonly StoredEvent[],
): Promise<void> {
  const { transaction } = writeScope.batch;
  const stale = transaction.state.catalog.filter(({ name }) => name !== reports.name);
  await noteRemovals(transaction, events, "erasure");
  await forgetting.seal(writeScope, { rewrite: await planRemoval(transaction, events), stale });
}

/** Pops one slice's worth of `seq`s off the list, and returns their events that still exist. */
async function takeSome(log: Log, seqs: number[]): Promise<StoredEvent[]> {
  const events: StoredEvent[] = [];
  for (let bytes = 0; bytes < sliceBounds.bytes && events.length < sliceBounds.events / 2; ) {
    const seq = seqs.pop();
    if (seq === undefined) break;
    for (const event of await log.events({
      ...only(seq),
      hashes: true,
      large: true,
    })) {
      events.push(event);
      bytes += event.data.length;
    }
  }
  return events;
}

/**
 * Returns the realm's own consumers. A consumer of all realms belongs to the store, although its
 * checkpoint is kept in a realm.
 */
async function consumersOf(snapshot: StoreSnapshot, realm: string): Promise<StoredConsumer[]> {
  const own: StoredConsumer[] = [];
  for (const row of await snapshot.consumers())
    if (row.realm === realm && !(await followsAllRealms(snapshot, row))) own.push(row);
  return own;
}

async function dropConsumers(transaction: Transaction, realm: string): Promise<void> {
  for (const { name } of await transaction.facts(rosterPrefix(realm)))
    await transaction.setFact(name, undefined);
  // The record of retention's last round may name one of the realm's consumers.
  await transaction.setFact(roundFact, undefined);
  for (const row of await consumersOf(transaction, realm)) await deleteConsumer(transaction, row);
}
