// A guarded write begins from an assumed state, without the lock and without a round trip. Its
// commit takes effect only if the head's hash, the format, the fence, the catalog and the facts are
// still as assumed, and the server's clock is close to the assumed time. Otherwise it fails with
// `wrongAssumption`, and nothing is written.
//
// If the transaction reads nothing and writes little, the guard and the writes are one statement,
// which never waits for the lock. Otherwise its first trip takes the lock and reads the state, and
// no reply is used and no COMMIT is sent until that has been compared.

import { firstHash, type Lineage, wrongAssumption } from "@foldwork/engine/port";
import { sql } from "drizzle-orm";
import type { Expectation, KnownState } from "./expectation.ts";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import type { Settings } from "./server.ts";
import { tagClass } from "./server.ts";
import { settingsIn } from "./settings.ts";
import type { FoundState } from "./state.ts";
import { factNames, stateQuery } from "./state.ts";
import type { BoundStatement } from "./statement.ts";
import { slot, statement } from "./statement.ts";
import { WriteSet, writeArguments } from "./write-set.ts";

/**
 * How far the server's clock may be from the assumed time. It may be behind only by the error of
 * the estimate, and ahead by the time that the commands and their trip take.
 */
const clockRangeMs = { behind: 1, ahead: 250 };

/** A statement of this size reaches the socket at once, so a frozen process cannot leave it half sent. */
const maxStatementBytes = 48 * 1024;

/** The one statement of a guarded commit. It returns the server's clock, or no row if the guard fails. */
export function guardedStatement({
  schema,
  lockTimeoutMs,
}: Settings): (values: object) => BoundStatement {
  const settings = Object.entries({
    ...settingsIn(schema),
    lock_timeout: Math.max(1, lockTimeoutMs),
  });
  const list = (texts: unknown[]): string => `array[${texts.map((text) => `'${text}'`)}]`;
  const constants = `${list(settings.map(([name]) => name))}, ${list(settings.map(([, value]) => value))}, ${tagClass}`;
  const own = sql.identifier(schema);
  return statement(
    () => sql`
      select now_ms, ${own}.foldwork_write(${writeArguments})
      from ${own}.foldwork_guard(${sql.raw(constants)}, ${slot("tag")}, ${slot("writes")}, ${slot("hash")},
        ${factNames}, ${slot("text")}, ${slot("earliestMs")}, ${slot("latestMs")}) now_ms
      where now_ms is not null`,
  );
}

export class GuardedWrite {
  readonly assumed: FoundState;
  /** Whether the assumed state has been found to be the real one, under the lock. */
  isConfirmed = false;
  readonly #pipeline: PipelinedTransaction;
  readonly #expectation: Expectation;
  readonly #clockRange: { readonly earliestMs: number; readonly latestMs: number };
  readonly #check: BoundStatement;

  /** With `usesClock` false the engine has a clock of its own, so the server's is not guarded. */
  constructor(
    pipeline: PipelinedTransaction,
    { expectation, lineage }: { expectation: Expectation; lineage: Lineage },
    { head, hash, text }: KnownState,
    usesClock: boolean,
  ) {
    const nowMs = expectation.nowMs();
    this.assumed = { head, hash, text, nowMs };
    this.#pipeline = pipeline;
    this.#expectation = expectation;
    this.#clockRange = usesClock
      ? { earliestMs: nowMs - clockRangeMs.behind, latestMs: nowMs + clockRangeMs.ahead }
      : { earliestMs: 0, latestMs: Number.MAX_SAFE_INTEGER };
    const { call, decode } = stateQuery(lineage);
    this.#check = Object.assign(call, {
      verify: (rows: unknown[][]) => this.#confirm(decode(rows)),
    });
    pipeline.queue(this.#check);
  }

  /** Commits, in one statement if all that the transaction did is one small write set or nothing. */
  async commit(bind: (values: object) => BoundStatement, notify?: BoundStatement): Promise<void> {
    const pipeline = this.#pipeline;
    const queued = pipeline.queuedAfter(this.#check);
    const [writes = new WriteSet(), other] = queued ?? [];
    if (!queued || other || !(writes instanceof WriteSet) || writes.bytes > maxStatementBytes) {
      if (!this.isConfirmed) await pipeline.flush();
      return pipeline.commit(notify);
    }
    const { hash, text } = this.assumed;
    const values = Object.assign(writes.values(), this.#clockRange, {
      tag: pipeline.tag,
      writes: writes.bytes > 0,
      hash: hash === firstHash ? null : hash,
      text,
    });
    const [row] = await pipeline.commitInOne(bind(values), writes.bytes > 0, notify);
    if (!row) throw wrongAssumption();
    this.#expectation.sawClock(Number(row[0]));
  }

  #confirm({ hash, text, nowMs }: FoundState): void {
    const { earliestMs, latestMs } = this.#clockRange;
    const isOnTime = nowMs >= earliestMs && nowMs <= latestMs;
    if (hash !== this.assumed.hash || text !== this.assumed.text || !isOnTime)
      throw wrongAssumption();
    this.#expectation.sawClock(nowMs);
    this.isConfirmed = true;
  }
}
