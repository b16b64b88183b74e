// This file implements the queue that items, mailboxes and outbox tasks share. From a module's
// declaration, `defineQueue` builds claiming, the `renew`, `release` and `fail` commands, lease
// expiry, and the adapter for the worker loop. A row has at most one lease, whose token is the
// `seq` of its claim event, and a holder's command must present that token unless it forces a
// release. Time alone changes no row: an expired lease stays valid until its expiry is recorded,
// and a claim records due changes before it takes a row. A failure or an expiry uses up an attempt,
// but a release does not. When no attempt is left, the module's `exhausted` events are emitted with
// the failure or expiry. A batch claim handles each row atomically, and skips a row that has a
// fault, so one bad row cannot block the queue.

import type { Lease, NewEvent, RetryPolicy, Scope } from "@foldwork/events";
import { propertyOf } from "@foldwork/events";
import {
  type Hit,
  type Projection,
  type Reach,
  type ReachOptions,
  type RowFault,
  type RowName,
  type Rows,
  reachOf,
} from "@foldwork/projections";
import type { z } from "zod";
import type { CommandContext, Decision } from "./command-context.ts";
import { first, hasDue, recordDue, takeSome } from "./due.ts";
import type { ReleaseOptions } from "./lease.ts";
import {
  asHolder,
  type ClaimOptions,
  type FailOptions,
  failInput,
  failSummary,
  grant,
  type RenewOptions,
  releaseInput,
  releaseSummary,
  renewal,
  renewInput,
  renewSummary,
  requireLease,
  type TokenOptions,
} from "./lease.ts";
import type { CommandOperation } from "./operation.ts";
import { expiringIn, type Held, heldIn, holderCommands, type Queue } from "./queue.ts";
import { failure, hasAttemptsLeft } from "./retry.ts";
import { type Subject, type Transition, transitionsOn } from "./transition.ts";

interface Claimable extends Scope {
  readonly lease: Lease | null;
  readonly retry: RetryPolicy;
  readonly attempts: number;
}

type EventFactory<Data> = { readonly of: (data: Data) => NewEvent };

/** Hints for a scan of the rows that are ready to claim. */
export interface ReadyScanOptions {
  /** How many rows the caller expects to read. */
  readonly expected?: number;
  readonly faults?: RowFault[];
  /** Everything due has just been recorded, so the wake-time index need not be read. */
  readonly complete?: boolean;
  /** Each hit is claimed before the next is read. */
  readonly claiming?: boolean;
}

interface QueueDeclaration<Row, Work, Address, Arg extends string, Filter, Facts>
  extends Omit<Subject<Row, Address, Arg>, "change" | "reads"> {
  readonly projection: Projection;
  /** The schema of a row that has just been claimed. */
  readonly claimed: z.ZodType<Work>;
  /** Names a row in a message. */
  describe(row: NoInfer<Row>): string;
  readonly filter: z.ZodObject & z.ZodType<Filter>;
  /** The rows that may be claimed, in order. */
  ready(rows: Rows, filter: Filter, reading: ReadyScanOptions): AsyncIterable<Hit<Row>>;
  /** The statuses that a row has under a lease, if its projection has a `status` index. */
  readonly heldStatuses?: readonly string[];
  /** The time at which a row next becomes due, as in its projection's `wake` index. */
  wakeAt(row: Row): string | null | undefined;
  readonly events: {
    readonly claimed: EventFactory<Facts & Omit<Lease, "token"> & Filter & { claimedAt: string }>;
    readonly renewed: EventFactory<Facts & { expiresAt: string }>;
    readonly released: EventFactory<Facts>;
    readonly failed: EventFactory<Facts & ReturnType<typeof failure>>;
    readonly expired: { of(data: Facts & { attempt: number }, row: NoInfer<Row>): NewEvent };
    /** Emitted when a row without a lease becomes due. Omit it if `after` records that change. */
    readonly ready?: EventFactory<Facts>;
  };
  /** The fields of a row to pass to every event. Each event's schema drops those it lacks. */
  facts(row: Row): Facts;
  /** The events to emit when a row has failed and will not be retried. */
  exhausted(row: Row, reason: string | undefined): NewEvent | Decision;
  /** Called after every change other than a claim. Returns the updated row. */
  after(ctx: CommandContext, before: Row): Promise<Row>;
  /** Called after each claim, before the next row of the batch is chosen. */
  afterClaim?(ctx: CommandContext, before: Row, lease: Lease): Promise<void>;
  /** The command that a worker runs when its handler returns. */
  complete(ctx: CommandContext, held: Address & TokenOptions): Promise<unknown>;
  /** Extra maintenance that runs before each batch claim. An idle worker wakes when it is due. */
  readonly chores?: {
    areDue(rows: Rows, reach: Reach, faults: RowFault[]): Promise<boolean>;
    run(ctx: CommandContext, reach: Reach): Promise<unknown>;
  };
}

interface DefinedQueue<Row, Work extends Held, Address, Arg extends string, Filter> {
  readonly transition: Transition<Row, Address, Arg>;
  readonly renew: CommandOperation<Address & RenewOptions, Row, Arg>;
  readonly release: CommandOperation<Address & ReleaseOptions, Row, Arg>;
  readonly fail: CommandOperation<Address & FailOptions, Row, Arg>;
  /** Records the change that is due for one row, if any, such as its lease's expiry. */
  catchUp(ctx: CommandContext, row: Row): Promise<Row>;
  /** Claims one row. The caller must have checked that the row is ready. */
  claim(ctx: CommandContext, row: Row, options: Filter & ClaimOptions): Promise<Work>;
  /** Claims up to `limit` ready rows, and stops at the first row that `admits` rejects. */
  claimMany(
    ctx: CommandContext,
    options: Filter & ClaimOptions,
    limit: number,
    admits?: (row: Row) => boolean,
  ): Promise<Work[]>;

  /** The queue's interface to the worker loop. */
  readonly adapter: Queue<Filter, Work>;
}

export function defineQueue<
  Row extends Claimable,
  Work extends Row & Held,
  Address,
  Arg extends string,
  Filter extends ReachOptions,
  Facts,
>(
  declared: QueueDeclaration<Row, Work, Address, Arg, Filter, Facts>,
): DefinedQueue<Row, Work, Address, Arg, Filter> {
  const { projection, key, events, facts, describe, chores } = declared;
  const addressOf = (id: unknown): Address => ({ [key]: id }) as Address;
  const keyOf = (row: unknown): string => propertyOf(row, key) as string;
  const leaseOf = (row: Row, { token }: TokenOptions): Lease =>
    requireLease(describe(row) + ("status" in row ? ` (${row.status})` : ""), row.lease, token);

  async function change(ctx: CommandContext, row: Row, decision: Decision): Promise<Row> {
    await ctx.emit(decision);
    return declared.after(ctx, row);
  }

  /** The events that are due for a row. An expiry uses up an attempt, but adds no retry delay. */
  function due(row: Row, now: string): Decision {
    const time = declared.wakeAt(row);
    if (!time || time > now) return [];
    if (!row.lease) return events.ready ? [events.ready.of(facts(row))] : [];
    const { attempt } = row.lease;
    const expired = events.expired.of({ ...facts(row), attempt }, row);
    if (hasAttemptsLeft(row.retry, attempt)) return [expired];
    return [expired, declared.exhausted(row, "the lease of its last attempt ran out")].flat();
  }

  const catchUp = (ctx: CommandContext, row: Row): Promise<Row> =>
    change(ctx, row, due(row, ctx.now));

  async function claim(
    ctx: CommandContext,
    row: Row,
    options: Filter & ClaimOptions,
  ): Promise<Work> {
    const lease = grant(options, row.attempts, ctx.now);
    await ctx.emit([
      events.claimed.of(Object.assign({}, options, facts(row), { claimedAt: ctx.now, ...lease })),
    ]);
    const claimed: Claimable = await declared.load(ctx, addressOf(keyOf(row)));
    await declared.afterClaim?.(ctx, row, { token: ctx.rows.source.head, ...lease });
    return claimed as Work;
  }

  async function claimMany(
    ctx: CommandContext,
    options: Filter & ClaimOptions,
    limit: number,
    admits?: (row: Row) => boolean,
  ): Promise<Work[]> {
    const reach = reachOf(ctx.rows, options);
    const complete = await recordDue(ctx, projection, reach, async (scoped, id) =>
      catchUp(scoped, await declared.load(scoped, addressOf(id))),
    );
    await chores?.run(ctx, reach);
    const ready = declared.ready(ctx.rows, options, {
      expected: limit,
      faults: ctx.faults,
      complete,
      claiming: true,
    });
    const take = async (scoped: CommandContext, row: Row): Promise<Work> =>
      claim(scoped, complete ? row : await catchUp(scoped, row), options);
    return takeSome(ctx, ready, limit, take, admits);
  }

  const reads = (address: unknown): RowName[] => [[projection, keyOf(address)]];
  const transition = transitionsOn<Row, Address, Arg>({ ...declared, reads, change });
  const renew = transition(
    "renew",
    "work",
    renewSummary,
    renewInput,
    (row, input, now) =>
      renewal(leaseOf(row, input), input, now, (expiresAt) =>
        events.renewed.of({ ...facts(row), expiresAt }),
      ),
    { repeatable: true },
  );
  const release = transition("release", "work", releaseSummary, releaseInput, (row, input) => {
    leaseOf(row, asHolder(row, input));
    return [events.released.of(facts(row))];
  });
  const fail = transition("fail", "work", failSummary, failInput, (row, input, now) => {
    const outcome = failure(row.retry, leaseOf(row, input), input, now);
    const failed = events.failed.of({ ...input, ...facts(row), ...outcome });
    return outcome.retryAt ? [failed] : [failed, declared.exhausted(row, input.reason)].flat();
  });

  const adapter: Queue<Filter, Work> = {
    name: declared.module,
    filter: declared.filter,
    async hasWork(rows, filter, faults) {
      const reach = reachOf(rows, filter);
      return (
        (await hasDue(rows, projection, (row) => declared.wakeAt(row as Row), { reach, faults })) ||
        (await first(declared.ready(rows, filter, { expected: 1, faults, complete: true }))) !==
          undefined ||
        ((await chores?.areDue(rows, reach, faults)) ?? false)
      );
    },
    claim: claimMany,
    expiring: expiringIn(projection),
    held: heldIn(projection, declared.heldStatuses),
    describe,
    reads,
    leaseOf: async (rows, work) =>
      propertyOf(await rows.get(projection, keyOf(work)), "lease") as Lease | null | undefined,
    ...holderCommands((work: Work) => addressOf(keyOf(work)), {
      renew: renew.run,
      complete: declared.complete,
      fail: fail.run,
      release: release.run,
    }),
  };
  return { transition, renew, release, fail, catchUp, claim, claimMany, adapter };
}
