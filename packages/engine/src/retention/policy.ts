// The retention policy, which is the last event of its stream.

import { resolve } from "node:path";

import {
  FoldworkError,
  RetentionSet,
  retentionStream,
  storeScope,
  validateNow,
} from "@foldwork/events";
import { titled } from "@foldwork/projections";
import { z } from "zod";
import { findLast } from "../log/read.ts";
import type { Log } from "../store/port.ts";
import { internalWork } from "../write/built-in-work.ts";
import { engineOperation } from "../write/host.ts";
import { type UnitKind, unitKinds } from "./unit.ts";

/** For each kind, how many milliseconds it is kept once it has finished. A kind that is left out is kept for ever. */
export type RetentionPolicy = { readonly [Kind in UnitKind | "telemetry"]?: number } & {
  /** A folder in which each event is archived before it is removed, in the file `STORE_ID/DAY.jsonl`. */
  readonly archive?: string;
};

/** The store's retention policy. */
export interface Retention {
  /** Replaces the policy. Every process with a worker applies it, and so does `foldwork serve`. */
  set(policy: RetentionPolicy, options?: { readonly actor?: string }): Promise<RetentionPolicy>;
  get(): Promise<RetentionPolicy>;
}

export async function readPolicy(
  log: Log,
  head: number,
): Promise<{ seq: number; policy: RetentionPolicy }> {
  const last = await findLast(log, { ...storeScope, stream: retentionStream }, head);
  if (!last) return { seq: 0, policy: {} };
  const { ages, ...rest } = validateNow(
    RetentionSet.schema,
    JSON.parse(last.data),
    "the retention policy",
  );
  return { seq: last.seq, policy: { ...ages, ...rest } };
}

const ageOf = (what: string): z.ZodOptional<z.ZodInt> =>
  z
    .int()
    .min(1000)
    .max(100 * 365 * 86_400_000)
    .meta({ unit: "ms" })
    .optional()
    .describe(`how long to keep ${what}`);

const shape = {
  ...(Object.fromEntries(unitKinds.map((kind) => [kind, ageOf(`finished ${kind}`)])) as Record<
    UnitKind,
    z.ZodOptional<z.ZodInt>
  >),
  telemetry: ageOf("a report, even if its subject stays"),
  archive: z
    .string()
    .min(1)
    .max(4096)
    .optional()
    .describe("a folder for archives of what is removed"),
};
const output = titled("RetentionPolicy", shape);

export const retentionOperations = {
  set: engineOperation({
    name: "retention.set",
    kind: "command",
    right: "admin",
    localOnly: true,
    hasInputArgument: true,
    summary: "Set how long finished work is kept; a kind that is left out is kept for ever",
    input: z.strictObject(shape),
    output,
    cli: { examples: ["--jobs 30d --requests 7d"] },
    async run({ writer, runtime, access }, { archive: folder, ...given }, options) {
      if (!access.root)
        throw new FoldworkError(
          "forbidden",
          "retention is for the whole store; leave out the realm and the namespace",
        );
      const ages = Object.fromEntries(
        Object.entries(given).flatMap(([kind, ms]) => (ms ? [[kind, ms] as const] : [])),
      );
      // The processes that apply the policy may have other working folders.
      const archive = folder === undefined ? {} : { archive: resolve(folder) };
      await writer.submit(
        internalWork(
          "retention.set",
          access,
          (ctx) => ctx.within(storeScope).emit([RetentionSet.of({ ages, ...archive })]),
          options,
        ),
      );
      runtime.onPolicy?.();
      return { ...ages, ...archive };
    },
  }),

  get: engineOperation({
    name: "retention.get",
    kind: "query",
    right: "admin",
    localOnly: true,
    summary: "Show the retention policy",
    input: z.strictObject({}),
    output,
    run: async ({ runtime: { connection } }) =>
      (await readPolicy(connection, await connection.head())).policy,
  }),
};
