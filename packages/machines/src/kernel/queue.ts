import type { Json, Lease, Scope } from "@foldwork/events";
import { propertyOf } from "@foldwork/events";
import type {
  AnyProjection,
  Projection,
  Reach,
  RowFault,
  RowName,
  Rows,
} from "@foldwork/projections";
import { scanRealms } from "@foldwork/projections";
import type { z } from "zod";
import type { CommandContext } from "./command-context.ts";
import type { ClaimOptions, FailOptions, RenewOptions, TokenOptions } from "./lease.ts";

/** A piece of work under a lease. */
export interface Held extends Scope {
  readonly lease: Lease;
}

/** A time range, from `gt` (exclusive) to `lte` (inclusive). */
export interface Span {
  readonly gt: string;
  readonly lte: string;
}

/**
 * The worker loop's interface to one kind of work. The methods run the module's public commands.
 */
export interface Queue<Filter, Work extends Held> {
  readonly name: string;
  /** The options by which a worker chooses its work. */
  readonly filter: z.ZodObject & z.ZodType<Filter>;
  /**
   * Whether a claim would take or record anything now. If not, reports the time when that may
   * change.
   */
  hasWork(rows: Rows, filter: Filter, faults: RowFault[]): Promise<boolean>;
  claim(ctx: CommandContext, claim: Filter & ClaimOptions, limit: number): Promise<readonly Work[]>;
  /** The part of a claim that runs no handler, and so goes on while a worker has no free slot. */
  readonly upkeep?: {
    isDue(rows: Rows, filter: Filter, faults: RowFault[]): Promise<boolean>;
    run(ctx: CommandContext, filter: Filter): Promise<unknown>;
  };
  /** The work, in every realm, whose lease expires in this span. */
  expiring(rows: Rows, span: Span, faults: RowFault[]): AsyncIterable<Work>;
  /** All the leased work within `reach`. */
  held(rows: Rows, reach: Reach, faults: RowFault[]): AsyncIterable<Work>;
  /** Names the work in a message. */
  describe(work: Work): string;
  /** The rows that a lease holder's commands read first, for prefetching. */
  reads(work: Work): readonly RowName[];
  /** The current lease on this work, whoever holds it. */
  leaseOf(rows: Rows, work: Work): Promise<Lease | null | undefined>;
  renew(ctx: CommandContext, work: Work, leaseMs: number): Promise<unknown>;
  complete(ctx: CommandContext, work: Work): Promise<unknown>;
  /** Fails the attempt. `error` is the thrown value, for a queue whose event stores it. */
  fail(ctx: CommandContext, work: Work, failure: FailOptions & { error?: Json }): Promise<unknown>;
  release(ctx: CommandContext, work: Work): Promise<unknown>;
  /**
   * For work that counts against concurrency limits. A holder that ends a lease while its code is
   * still running calls `keep` first, and `free` once the code has stopped.
   */
  readonly slots?: Record<"keep" | "free", (ctx: CommandContext, work: Work) => Promise<unknown>>;
  /**
   * Sets aside work that is done but cannot be completed, so that it neither fails nor runs again.
   */
  hold?(ctx: CommandContext, work: Work, reason: string): Promise<unknown>;
}

type Run<Input> = (ctx: CommandContext, input: Input) => Promise<unknown>;

/** Builds the `Queue` methods that run a lease holder's commands with the lease's token. */
export function holderCommands<Work extends Held, Address>(
  addressOf: (work: Work) => Address,
  commands: {
    readonly renew: Run<Address & RenewOptions>;
    readonly complete: Run<Address & TokenOptions>;
    readonly fail: Run<Address & FailOptions>;
    readonly release: Run<Address & TokenOptions>;
  },
): Pick<Queue<never, Work>, keyof typeof commands> {
  const held = (work: Work): Address & TokenOptions => ({
    token: work.lease.token,
    ...addressOf(work),
  });
  return {
    renew: (ctx, work, leaseMs) => commands.renew(ctx, { ...held(work), leaseMs }),
    complete: (ctx, work) => commands.complete(ctx, held(work)),
    fail: (ctx, work, failure) => commands.fail(ctx, { ...held(work), ...failure }),
    release: (ctx, work) => commands.release(ctx, held(work)),
  };
}

/** Builds `Queue.expiring` for a projection whose `wake` index lists leased rows by expiry time. */
export function expiringIn<Work extends Held>(
  projection: AnyProjection,
): Queue<never, Work>["expiring"] {
  return async function* (rows, span, faults) {
    const hits = rows.scan(projection, { index: "wake", reach: "store", ...span, faults });
    for await (const { row } of hits) if (isHeld<Work>(row)) yield row;
  };
}

/**
 * Builds `Queue.held`, which scans these statuses in the projection's `status` index. Without
 * `statuses`, every row is scanned.
 */
export function heldIn<Work extends Held>(
  projection: AnyProjection,
  statuses?: readonly string[],
): Queue<never, Work>["held"] {
  const selections = statuses?.map((status) => ({ index: "status", equals: [status] })) ?? [{}];
  return async function* (rows, reach, faults) {
    for (const selection of selections) {
      for await (const { row } of scanRealms(rows, projection as Projection, {
        ...selection,
        reach,
        faults,
      }))
        if (isHeld<Work>(row)) yield row;
    }
  };
}

function isHeld<Work extends Held>(row: unknown): row is Work {
  return Boolean(propertyOf(row, "lease"));
}
