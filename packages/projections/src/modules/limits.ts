import { LimitRemoved, LimitSet, limitFields, RateUsed } from "@foldwork/events";
import type { z } from "zod";
import { defineProjection, type Mutable, remove } from "../kernel/define.ts";
import { titled } from "./shared.ts";

/** What every claim of the matching items obeys. */
export interface Limit {
  readonly job: string | null;
  /** One that ends in `*` applies to each group that starts with the rest. */
  readonly group: string | null;
  /** How many leases there may be at once. */
  readonly concurrency: number | null;
  /** How many claims there may be in any span of `perMs`. */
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

/** A row for each claim that counts toward a rate. Its key is all that there is to know. */
export const rateUses = defineProjection({
  name: "items.rates",
  version: 1,
  initial: () => ({}),
}).on(RateUsed, {
  keys: ({ data }) =>
    [data, ...data.expired].map(({ until, token }) => [data.bucket, until, token] as const),
  reduce: (_, { data }, [, , token]) => (token === data.token ? undefined : remove),
});
