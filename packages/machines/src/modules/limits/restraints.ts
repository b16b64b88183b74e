// Computes which limits hold a lane back, from the recorded leases and claims.

import { quote, RateUsed, timeAfter } from "@foldwork/events";
import {
  claimLimits,
  collect,
  digest,
  items,
  type Lane,
  type Limit,
  never,
  type Rows,
  rateUses,
  undoing,
} from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { noteChange } from "../../kernel/due.ts";

/** A limit that currently allows no more claims, and why. */
export interface Restraint {
  readonly limit: Limit;
  readonly cause: "paused" | "concurrency" | "rate";
  /**
   * When the restraint ends if nothing else is written. The time is in the past if an expiry has
   * yet to be recorded.
   */
  readonly until: string;
}

export async function limitsOn(rows: Rows, { job: versioned, group }: Lane): Promise<Limit[]> {
  const job = versioned === null ? null : jobNameOf(versioned);
  const found: (Limit | undefined)[] =
    job === null ? [] : [await rows.get(claimLimits, [job, null])];
  if (group !== null) {
    for await (const { row } of rows.scan(claimLimits, { index: "patterns" })) {
      if ((row.job ?? job) === job && covers(row.group, group)) found.push(row);
    }
    for (const named of group.endsWith("*") ? [] : new Set([null, job])) {
      found.push(await rows.get(claimLimits, [named, group]));
    }
  }
  const limits = found.filter((limit) => limit !== undefined);
  return versioned?.endsWith(undoing) ? limits.map((limit) => ({ ...limit, rate: null })) : limits;
}

export function covers(pattern: string | null, group: string): boolean {
  return pattern?.endsWith("*") ? group.startsWith(pattern.slice(0, -1)) : pattern === group;
}

export async function restraintsOn(
  rows: Rows,
  lane: Lane,
  limits: readonly Limit[],
): Promise<Restraint[]> {
  const restraints: Restraint[] = [];
  for (const limit of limits) {
    const ends = {
      paused: limit.paused ? never : undefined,
      concurrency: await slotFreeAt(rows, lane, limit),
      rate: await rateFreeAt(rows, lane, limit),
    };
    for (const cause of ["paused", "concurrency", "rate"] as const) {
      const until = ends[cause];
      if (until !== undefined) restraints.push({ limit, cause, until });
    }
  }
  return restraints;
}

/** When the last of the restraints ends, or `null` if there are none. */
export function blockedUntil(restraints: readonly Restraint[]): string | null {
  return (
    restraints
      .map(({ until }) => until)
      .sort()
      .at(-1) ?? null
  );
}

/** The restraints that apply now, as a query sees them: an expired lease has freed its slot. */
export function inForce(rows: Rows, restraints: readonly Restraint[]): Restraint[] {
  for (const { until } of restraints) if (until !== never) noteChange(rows, until);
  return restraints.filter(({ until }) => until > rows.now);
}

/** The index range of the leases that a limit counts for this lane, soonest to expire first. */
export function leasesUnder(
  { job, group }: Limit,
  lane: Lane,
): { index: string; equals: (string | null)[] } {
  return { index: "leased", equals: [job, group === null ? null : lane.group] };
}

async function slotFreeAt(rows: Rows, lane: Lane, limit: Limit): Promise<string | undefined> {
  if (limit.concurrency === null) return undefined;
  const leases = leasesUnder(limit, lane);
  const kept = await collect(
    rows.scan(items, { ...leases, index: "slots", gt: rows.now, faults: [] }),
  );
  const mustEnd = (await rows.count(items, leases)) + kept.length - limit.concurrency + 1;
  if (mustEnd <= 0) return undefined;
  const soonest = rows.scan(items, { ...leases, expected: Math.min(mustEnd, 100), faults: [] });
  const ends = [
    ...(await collect(soonest, mustEnd)).map(({ row }) => row.lease?.expiresAt ?? never),
    ...kept.map(({ row }) => row.slot?.until ?? never),
  ];
  return ends.sort()[mustEnd - 1] ?? never;
}

/**
 * The key under which a rate's claims are counted. Changing `perMs` starts a new count, which is
 * also the way to discard claims that a wrong clock dated far in the future.
 */
const bucketOf = ({ job, group, rate }: Limit, lane: Lane): string =>
  digest([job, group, group && lane.group, rate?.perMs ?? null]);

async function rateFreeAt(rows: Rows, lane: Lane, limit: Limit): Promise<string | undefined> {
  if (limit.rate === null) return undefined;
  const counting = { equals: [bucketOf(limit, lane)], gt: rows.now };
  const mustEnd = (await rows.count(rateUses, counting)) - limit.rate.count + 1;
  if (mustEnd <= 0) return undefined;
  const uses = rows.scan(rateUses, { ...counting, expected: Math.min(mustEnd, 100) });
  return (await collect(uses, mustEnd)).at(-1)?.key[1];
}

/**
 * The maximum number of expired `rateUses` rows that a claim deletes. Each claim adds one row, so
 * the table stays about the size of the rate's count.
 */
const droppedPerClaim = 2;

/** Counts a claim toward each rate that applies to it. */
export async function useRates(
  { rows, now, emit }: CommandContext,
  lane: Lane,
  token: number,
): Promise<void> {
  for (const limit of await limitsOn(rows, lane)) {
    if (limit.rate === null) continue;
    const bucket = bucketOf(limit, lane);
    const over = rows.scan(rateUses, { equals: [bucket], lte: now, expected: droppedPerClaim });
    const expired = (await collect(over, droppedPerClaim)).map(({ key }) => ({
      until: key[1],
      token: key[2],
    }));
    await emit([RateUsed.of({ bucket, until: timeAfter(now, limit.rate.perMs), token, expired })]);
  }
}

export function nameOfLimit({ job, group }: Pick<Limit, "job" | "group">): string {
  const parts = [job && `job ${quote(job)}`, group && `group ${quote(group)}`];
  return `the limit on ${parts.filter(Boolean).join(" in ")}`;
}

export function describeRestraint({ limit, cause, until }: Restraint): string {
  const { concurrency, rate } = limit;
  const latest = until === never ? "" : `, at ${until} unless it is renewed`;
  const how = {
    paused: "it is paused until that is lifted",
    concurrency: `it allows ${concurrency} at once, and lifts when a lease ends${latest}`,
    rate: `it allows ${rate?.count} in ${rate?.perMs} ms, and lifts at ${until}`,
  };
  return `it is held by ${nameOfLimit(limit)}: ${how[cause]}`;
}

/** A job's name without the suffixes that its lanes add. */
export function jobNameOf(laneName: string): string {
  return laneName.split(/[@!]/, 1)[0] ?? "";
}
