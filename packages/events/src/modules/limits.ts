import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";

const target = z.object({ job: z.string().nullable(), group: z.string().nullable() });
const stream = (): string => "limits";

export const limitFields = target.extend({
  concurrency: z.number().nullable(),
  rate: z.object({ count: z.number(), perMs: z.number() }).nullable(),
  paused: z.boolean(),
});

/** A limit was created or changed. The data is the complete limit. */
export const LimitSet = defineEvent({ type: "foldwork.limit_set", schema: limitFields, stream });

/** A limit was removed. */
export const LimitRemoved = defineEvent({ type: "foldwork.limit_removed", schema: target, stream });

/**
 * A claim counts toward a rate limit `until` this time. `expired` lists earlier claims that no
 * longer count.
 */
export const RateUsed = defineEvent({
  type: "foldwork.rate_used",
  schema: z.object({
    bucket: z.string(),
    until: z.string(),
    token: z.number(),
    expired: z.array(z.object({ until: z.string(), token: z.number() })),
  }),
  stream: () => "rates",
});

export const laneHeadSchema = z.object({
  id: z.string(),
  rank: z.number(),
  createdAt: z.string(),
  heldUntil: z.string().nullable(),
});

/**
 * A lane's first item changed, a group's limit held or released the lane, or the lane took its
 * `turn`. A lane is a queue of ready items with the same job, group and requirements.
 */
export const LaneMoved = defineEvent({
  type: "foldwork.lane_moved",
  schema: target.extend({
    requires: z.array(z.string()).readonly(),
    head: laneHeadSchema.nullable(),
    turn: z.boolean(),
  }),
  stream: () => "lanes",
});
