import { LimitRemoved, LimitSet, limitFields, RateUsed } from "@foldwork/events";
import type { z } from "zod";
import { defineProjection, type Mutable, remove } from "../kernel/define.ts";
import { titled } from "./shared.ts";

/** A concurrency limit, rate limit or pause that applies to every claim of the matching items. */
export interface Limit {
  readonly job: string | null;
  /** The group to limit. A trailing `*` applies the limit to each group with that prefix. */
  readonly group: string | null;
  /** The maximum number of leases at once. */
  readonly concurrency: number | null;
  /** The maximum `count` of claims in any window of `perMs` milliseconds. */
  readonly rate: { readonly count: number; readonly perMs: number } | null;
  readonly paused: boolean;
}

export const limitSchema: z.ZodType<Limit> = titled("Limit", limitFields.shape);

export const noLimit: Limit = {
  job: null,
  group: null,
  concurrency: null,
  rate: null,
  paused: false,
};

type LimitTarget = Pick<Limit, "job" | "group">;
const key = ({ data }: { data: LimitTarget }): readonly [string | null, string | null] => [
  data.job,
  data.group,
];

export const claimLimits = defineProjection({
  name: "items.limits",
  version: 1,
  schema: limitSchema,
  initial: (): Mutable<Limit> => noLimit,
  indexes: { patterns: ({ group }) => (group?.endsWith("*") ? [] : undefined) },
})
  .on(LimitSet, { key, reduce: (limit, { data }) => void Object.assign(limit, data) })
  .on(LimitRemoved, { key, reduce: () => remove });

/** One row for each claim that counts toward a rate limit. The key holds all the data. */
export const rateUses = defineProjection({
  name: "items.rates",
  version: 1,
  initial: () => ({}),
}).on(RateUsed, {
  keys: ({ data }) =>
    [data, ...data.expired].map(({ until, token }) => [data.bucket, until, token] as const),
  reduce: (_, { data }, [, , token]) => (token === data.token ? undefined : remove),
});
