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

/** The times after `gt`, up to `lte`. */
export interface Span {
  readonly gt: string;
  readonly lte: string;
}

/** One kind of work, as the worker loop sees it. Each step runs the module's public commands. */
export interface Queue<Filter, Work extends Held> {
  readonly name: string;
  /** The options by which a worker chooses its work. */
  readonly filter: z.ZodObject & z.ZodType<Filter>;
  /** Whether a claim would take or record anything now. If not, it notes when time changes that. */
  hasWork(rows: Rows, filter: Filter, faults: RowFault[]): Promise<boolean>;
  claim(ctx: CommandContext, claim: Filter & ClaimOptions, limit: number): Promise<readonly Work[]>;
  /** The work of every realm whose lease runs out in this span. */
  expiring(rows: Rows, span: Span, faults: RowFault[]): AsyncIterable<Work>;
  /** All the work within reach that is under a lease. */
  held(rows: Rows, reach: Reach, faults: RowFault[]): AsyncIterable<Work>;
  /** Names the work in a message. */
  describe(work: Work): string;
  /** The rows that a holder's commands begin with. */
  reads(work: Work): readonly RowName[];
  /** The lease that is on this work now, whoever holds it. */
  leaseOf(rows: Rows, work: Work): Promise<Lease | null | undefined>;
  renew(ctx: CommandContext, work: Work, leaseMs: number): Promise<unknown>;
  complete(ctx: CommandContext, work: Work): Promise<unknown>;
  /** `error` is what was thrown, for a queue whose event holds that. */
  fail(ctx: CommandContext, work: Work, failure: FailOptions & { error?: Json }): Promise<unknown>;
  release(ctx: CommandContext, work: Work): Promise<unknown>;
  /** For work whose leases count under limits. A holder calls `keep` before it ends a lease while its code still runs. */
  readonly slots?: Record<"keep" | "free", (ctx: CommandContext, work: Work) => Promise<unknown>>;
  /** Sets aside work that is done but cannot be completed, so that it neither fails nor runs again. */
  hold?(ctx: CommandContext, work: Work, reason: string): Promise<unknown>;
}

type Run<Input> = (ctx: CommandContext, input: Input) => Promise<unknown>;

/** The part of a `Queue` that runs a holder's commands on its work, under its token. */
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
    ...addressOf(work),
    token: work.lease.token,
  });
  return {
    renew: (ctx, work, leaseMs) => commands.renew(ctx, { ...held(work), leaseMs }),
    complete: (ctx, work) => commands.complete(ctx, held(work)),
    fail: (ctx, work, failure) => commands.fail(ctx, { ...held(work), ...failure }),
    release: (ctx, work) => commands.release(ctx, held(work)),
  };
}

/** `Queue.expiring`, for a projection whose rows are in its `wake` index by their leases. */
export function expiringIn<Work extends Held>(
  projection: AnyProjection,
): Queue<never, Work>["expiring"] {
  return async function* (rows, span, faults) {
    const hits = rows.scan(projection, { index: "wake", reach: "store", ...span, faults });
    for await (const { row } of hits) if (isHeld<Work>(row)) yield row;
  };
}

/** `Queue.held`, from the rows with these statuses in a projection's `status` index, or without them from all. */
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
