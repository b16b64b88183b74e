// Consumers' checkpoints. They are stored outside the log, so these writes append no events. Only a
// reset by a named actor is recorded.

import {
  ConsumerReset,
  FoldworkError,
  field,
  propertyOf,
  quote,
  type Scope,
} from "@foldwork/events";
import { type CommandOptions, found, hasExpired, pageOf } from "@foldwork/machines";
import {
  digest,
  maybeText,
  type ReachOptions,
  scopeShape,
  text,
  titled,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { type Fault, faultOf, storedFault } from "../async/fault.ts";
import { matcher } from "../log/filter.ts";
import { forgottenIn } from "../log/forgotten.ts";
import { only } from "../log/read.ts";
import { horizonOf } from "../log/removals.ts";
import { requireCursor } from "../read/feed-pages.ts";
import { storeFilter } from "../read/filter.ts";
import { damagedCheckpoint } from "../store/consumer-row.ts";
import { parseFact } from "../store/facts.ts";
import type {
  EventFilter,
  Log,
  StoredConsumer,
  StoreSnapshot,
  Transaction,
} from "../store/port.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import { engineOperation, type Host, nothing } from "../write/host.ts";
import { digestOf, requireExpectedSeq, type Work } from "../write/work.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { keySamplesFact } from "./key-samples.ts";
import { membersFact } from "./members.ts";
import { consumerNameOf, rowsOfConsumer } from "./partitions.ts";

/** A consumer's progress, its current holder and its last error. */
export interface ConsumerStatus extends Scope {
  readonly name: string;
  /** The consumer has handled every matching event up to this `seq`. */
  readonly checkpoint: number;
  readonly lag: number;
  /** The process that is running the consumer, or `null` if none is. */
  readonly holder: string | null;
  /**
   * The error that stopped the consumer, or that made it retry an event. The fault is cleared when
   * the checkpoint passes that event, or when the consumer starts again.
   */
  readonly fault: Fault | null;
}

/** The durable consumers of a namespace. */
export interface Consumers {
  /** Lists the consumers by name. Each partition has its own row, named `NAME#INDEX/COUNT`. */
  list(options?: ReachOptions): Promise<{ readonly rows: readonly ConsumerStatus[] }>;
  /**
   * Moves a consumer's checkpoint, or the checkpoints of all its partitions, to the start by
   * default. A running consumer continues from the new position.
   */
  reset(
    name: string,
    options?: {
      readonly to?: "start" | "head" | number;
      /** Refuse with `stale_revision` unless this is the checkpoint. */
      readonly expectedCheckpoint?: number;
    } & CommandOptions,
  ): Promise<ConsumerStatus>;
  /** Deletes a consumer's checkpoints. If the consumer is running, it stops with `not_found`. */
  remove(name: string): Promise<void>;
}

const named = z.strictObject({ name: field.id });
const statusSchema: z.ZodType<ConsumerStatus> = titled("ConsumerStatus", {
  ...scopeShape,
  name: text,
  checkpoint: whole,
  lag: whole,
  holder: maybeText,
  fault: z
    .object({ code: text, message: text, seq: whole.optional(), key: z.unknown().optional() })
    .nullable(),
});

export const consumerOperations = {
  list: engineOperation({
    name: "consumers.list",
    kind: "query",

    right: "admin",
    summary: "List the consumers, with their checkpoints and faults",
    input: z.strictObject(field.reach),
    output: pageOf(statusSchema),
    run: ({ runtime, access }, input) =>
      runtime.connection.read(async (snapshot) => {
        const now = runtime.time.of(snapshot.state);
        const filter = storeFilter(access, input);
        const isWithin = matcher(filter);
        const own = (await snapshot.consumers()).filter((row) =>
          isWithin({ ...row, stream: "", type: "" }),
        );
        const rows: ConsumerStatus[] = [];
        for (const row of own) {
          const status = consumerStatus(row, snapshot.state.head, now);
          const isShown =
            access.root || row.isDamaged || (await isFaultWithin(snapshot, status.fault, filter));
          rows.push(isShown ? status : { ...status, fault: withoutText(status.fault) });
        }
        return { rows };
      }),
  }),
  reset: engineOperation({
    name: "consumers.reset",
    kind: "command",
    right: "admin",
    summary: "Move a consumer's checkpoint, and free its name",
    args: ["name"],
    input: named.extend({
      to: z
        .union([z.enum(["start", "head"]), field.seq])
        .default("start")
        .describe("start, head or a seq"),
      expectedCheckpoint: field.seq.optional().describe("refuse unless this is its checkpoint"),
    }),
    output: statusSchema,
    run: (host, { name, to, expectedCheckpoint }, options) =>
      change(
        host,
        name,
        { options, digest: digestOf(options, () => [name, to]) },
        async (writeScope, [first, ...others]) => {
          const from = first.checkpoint;
          requireExpectedSeq(`consumer ${quote(name)}`, expectedCheckpoint, from);
          const checkpoint = to === "start" ? 0 : to === "head" ? writeScope.head : to;
          requireCursor(checkpoint, writeScope.head);
          if (options.actor !== undefined)
            await commandContextOf(writeScope, host.access).emit([
              ConsumerReset.of({ name, from, to: checkpoint }),
            ]);
          for (const row of others) await moveCheckpoint(writeScope, row, checkpoint);
          return consumerStatus(
            await moveCheckpoint(writeScope, first, checkpoint),
            writeScope.head,
            writeScope.now,
          );
        },
      ),
  }),
  remove: engineOperation({
    name: "consumers.remove",
    kind: "command",
    right: "admin",
    summary: "Forget a consumer",
    outsideLog: true,
    args: ["name"],
    input: named,
    output: nothing,
    async run(host, { name }) {
      const { scope } = host.access;
      await change(host, name, { options: {} }, async ({ batch: { transaction } }, rows) => {
        const whole = consumerNameOf(name);
        if (whole !== name && (await rowsOfConsumer(transaction, scope, whole)).length > 1)
          throw new FoldworkError(
            "conflict",
            `${quote(name)} is one partition; reset it, or remove ${quote(whole)}`,
          );
        for (const row of rows) await deleteConsumer(transaction, row);
      });
      return undefined;
    },
  }),
};

/** Deletes a checkpoint, and every fact that the store keeps about its consumer. */
export async function deleteConsumer(transaction: Transaction, row: StoredConsumer): Promise<void> {
  const name = consumerNameOf(row.name);
  await transaction.deleteConsumer(row, row.name);
  for (const fact of [filterFact(row), membersFact(row, name), keySamplesFact(row, name)])
    await transaction.setFact(fact, undefined);
}

/**
 * Whether the event that caused a fault matches the caller's filter. A consumer may follow other
 * namespaces than its own, and its fault message may quote an event from one of them.
 */
async function isFaultWithin(log: Log, fault: Fault | null, filter: EventFilter): Promise<boolean> {
  if (fault?.seq === undefined) return fault === null;
  return (await log.events({ ...filter, ...only(fault.seq) })).length > 0;
}

function withoutText(fault: Fault | null): Fault | null {
  return (
    fault && { code: fault.code, message: "the consumer has failed; the store's status says why" }
  );
}

function change<T>(
  { writer, access }: Host,
  name: string,
  request: Pick<Work<T>, "options" | "digest">,
  run: (writeScope: WriteScope, rows: readonly [StoredConsumer, ...StoredConsumer[]]) => Promise<T>,
): Promise<T> {
  return writer.submit({
    name: "consumers",
    access,
    ...request,
    async run(writeScope) {
      const [first, ...others] = await rowsOfConsumer(
        writeScope.batch.transaction,
        access.scope,
        name,
      );
      const row = found(first, "consumer", name);
      if (!access.root && (await followsAllRealms(writeScope.batch.transaction, row)))
        throw new FoldworkError(
          "forbidden",
          `consumer ${quote(name)} follows all realms, so only the root engine may change it`,
        );
      return run(writeScope, [row, ...others]);
    },
  });
}

/**
 * The key of the store fact that holds the filter that a consumer last ran with. All of a
 * consumer's partitions share one.
 */
export function filterFact({ realm, namespace, name }: Scope & { readonly name: string }): string {
  return `filter:${digest([realm, namespace, consumerNameOf(name)])}`;
}

export async function followsAllRealms(
  snapshot: StoreSnapshot,
  row: StoredConsumer,
): Promise<boolean> {
  const filter = await snapshot.fact(filterFact(row));
  return filter !== undefined && propertyOf(parseFact(filter), "realm") === undefined;
}

/**
 * Sets a consumer's checkpoint, and clears its holder and fault. A running consumer loses its
 * lease, takes it again, and continues from the new checkpoint.
 */
export async function moveCheckpoint(
  writeScope: WriteScope,
  row: StoredConsumer,
  checkpoint: number,
  head: number = writeScope.head,
): Promise<StoredConsumer> {
  requireCursor(checkpoint, head);
  const { transaction } = writeScope.batch;
  const goesBack = checkpoint > 0 && (row.isDamaged || checkpoint < row.checkpoint);
  // No filter is stored for a consumer that has not run since its store was migrated or restored,
  // so assume that it follows every event.
  const filter = parseFact<EventFilter>(
    (goesBack && (await transaction.fact(filterFact(row)))) || "{}",
  );
  const horizon = goesBack
    ? await horizonOf(transaction, forgottenIn(transaction.state), filter, checkpoint)
    : 0;
  if (checkpoint < horizon) {
    const message = `events after ${checkpoint} have been removed, up to ${horizon}; go back to the start for what remains`;
    throw new FoldworkError("conflict", message, { after: checkpoint, horizon });
  }
  const { realm, namespace, name } = row;
  const next = { realm, namespace, name, checkpoint, holder: null, expiresAt: null, fault: null };
  await writeScope.batch.transaction.putConsumer(next);
  return next;
}

export function consumerStatus(row: StoredConsumer, head: number, now: string): ConsumerStatus {
  const { realm, namespace, name, checkpoint } = row;
  const holder = isHeld(row, now) ? row.holder : null;
  const fault = row.isDamaged ? faultOf(damagedCheckpoint(row)) : storedFault(row.fault);
  return { realm, namespace, name, checkpoint, lag: head - checkpoint, holder, fault };
}

export function isHeld(row: StoredConsumer, now: string): boolean {
  return row.holder !== null && !hasExpired(row, now);
}
