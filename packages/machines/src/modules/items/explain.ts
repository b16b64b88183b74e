import { FoldworkError, type ItemStatus, itemStatuses, quote } from "@foldwork/events";
import type { Limit } from "@foldwork/projections";
import {
  type Item,
  isAsleep,
  isGated,
  isLive,
  isUnwinding,
  isWaiting,
  items,
  laneOf,
  limitSchema,
  maybeText,
  mayTake,
  never,
  type Rows,
  text,
  titled,
  waits,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { noteChange } from "../../kernel/due.ts";
import { describeLease, hasExpired } from "../../kernel/lease.ts";
import { hasAttemptsLeft } from "../../kernel/retry.ts";
import { end, itemOf, start } from "../edges/order.ts";
import type { Restraint } from "../limits/restraints.ts";
import { describeRestraint, inForce, limitsOn, restraintsOn } from "../limits/restraints.ts";
import { stepsSince } from "../steps/journal.ts";
import { loadItem } from "./change.ts";
import { withValidConfirmations } from "./confirmations.ts";
import { describeUnmet, isPolicyMet, tally } from "./policy.ts";
import type { ReadyFilter } from "./ready.ts";

/** One reason why an item is not ready. `message` describes it for people. */
export type Reason = { readonly message: string } & (
  | { readonly kind: "status"; readonly status: ItemStatus }
  | { readonly kind: "claimed"; readonly owner: string; readonly until: string | null }
  | { readonly kind: "attempts_used"; readonly attempts: number }
  | {
      readonly kind: "blocker" | "gated_parent" | "live_child";
      readonly id: string;
      readonly status: ItemStatus;
    }
  | { readonly kind: "not_before" | "snoozed" | "retry_delay"; readonly until: string }
  | {
      readonly kind: "limit";
      readonly limit: Limit;
      readonly cause: Restraint["cause"];
      /** When the limit lifts by time alone, or `null` if it never does. */
      readonly until: string | null;
    }
  | { readonly kind: "parked"; readonly steps: readonly string[]; readonly until: string | null }
  | { readonly kind: "skills"; readonly missing: readonly string[] }
  | { readonly kind: "assigned"; readonly to: string }
);

/** Why an item is, or is not, ready. */
export interface Explanation {
  readonly id: string;
  readonly ready: boolean;
  /** Every reason why the item is not ready. Empty when it is ready. */
  readonly reasons: readonly Reason[];
  /**
   * True if the item cannot become ready until a failed or cancelled blocker is unlinked, or is
   * reopened and completed.
   */
  readonly stranded: boolean;
  /**
   * The failed or cancelled blockers of the item, of its blockers and of its parents, at any
   * distance.
   */
  readonly strandedBy: readonly string[];
  /**
   * The ends of the item's chains of waits: the nearest 20 items that wait for no other item.
   * Absent if the item waits for none.
   */
  readonly roots?: readonly Root[];
  /** For an item in review, a description of the confirmation that it still needs. */
  readonly needs?: string;
  /** For a live item with a completion policy: the owners whose confirmations count, and how many it needs. */
  readonly confirmations?: { readonly counted: readonly string[]; readonly needed: number };
  /**
   * Set if the item is ready, and no live worker can take it. For an item that is not a job, only
   * if its scope has had a worker of items or an agent in the last hour.
   */
  readonly unattended?: true;
}

interface Root extends Pick<Item, "id" | "title" | "status" | "owner"> {
  readonly ready: boolean;
  /** Says that the item can be worked on now, or why it cannot. */
  readonly message: string;
}

const status = z.enum(itemStatuses);
const said = z.object({ message: text });

export const explanationSchema: z.ZodType<Explanation> = titled("Explanation", {
  id: text,
  ready: z.boolean(),
  reasons: z.array(
    z.union([
      said.extend({ kind: z.enum(["status"]), status }),
      said.extend({ kind: z.enum(["claimed"]), owner: text, until: maybeText }),
      said.extend({ kind: z.enum(["attempts_used"]), attempts: whole }),
      said.extend({ kind: z.enum(["blocker", "gated_parent", "live_child"]), id: text, status }),
      said.extend({ kind: z.enum(["not_before", "snoozed", "retry_delay"]), until: text }),
      said.extend({
        kind: z.enum(["limit"]),
        limit: limitSchema,
        cause: z.enum(["paused", "concurrency", "rate"]),
        until: maybeText,
      }),
      said.extend({ kind: z.enum(["parked"]), steps: z.array(text), until: maybeText }),
      said.extend({ kind: z.enum(["skills"]), missing: z.array(text) }),
      said.extend({ kind: z.enum(["assigned"]), to: text }),
    ]),
  ),
  stranded: z.boolean(),
  strandedBy: z.array(text),
  roots: z
    .array(said.extend({ id: text, title: text, status, owner: maybeText, ready: z.boolean() }))
    .optional(),
  needs: text.optional(),
  confirmations: z.object({ counted: z.array(text), needed: whole }).optional(),
  unattended: z.literal(true).optional(),
});

type Claim = Pick<ReadyFilter, "skills" | "owner">;

export async function explanationOf(
  rows: Rows,
  id: string,
  claim: Claim = {},
): Promise<Explanation> {
  const item = await loadItem(rows, { id });
  const reasons = await reasonsAgainst(rows, item, claim);
  const strandedBy = await findFailedBlockers(rows, item);
  for (const reason of reasons) if ("until" in reason) noteChange(rows, reason.until);
  const [roots, needs] = [await findRoots(rows, item, claim), await needsOf(rows, item)];
  return {
    ...{ id, ready: reasons.length === 0, reasons, stranded: strandedBy.length > 0, strandedBy },
    ...(roots.length > 0 && { roots }),
    ...(needs && { needs }),
    ...(isLive(item) &&
      item.completion.kind !== "self" && {
        confirmations: tally(await withValidConfirmations(rows, item)),
      }),
    ...(reasons.length === 0 && (await isUnattended(rows, item)) && { unattended: true }),
  };
}

async function isUnattended(rows: Rows, item: Item): Promise<boolean> {
  const workers = await rows.source.workers?.();
  if (!workers || workers.some((one) => one.alive && mayTake(one, item))) return false;
  const anyItem = { realm: item.realm, namespace: item.namespace, labels: item.labels };
  return item.job !== undefined || workers.some((one) => mayTake(one, anyItem));
}

async function needsOf(rows: Rows, item: Item): Promise<string | undefined> {
  const judged = item.status === "in_review" && (await withValidConfirmations(rows, item));
  return judged && !isPolicyMet(judged) ? describeUnmet(judged) : undefined;
}

const maxRoots = 20;

/**
 * Finds the items at the ends of an item's chains of waits. A child waits for its parent's start,
 * and so for the parent's blockers but not for its own siblings.
 */
async function findRoots(rows: Rows, item: Item, claim: Claim): Promise<Root[]> {
  const roots: Root[] = [];
  const reached = new Set(isLive(item) && !isUnwinding(item) ? [end(item.id)] : []);
  for (const milestone of reached) {
    const one = await loadItem(rows, { id: itemOf(milestone) });
    const isEnd = milestone === end(one.id);
    if (isLive(one) && isWaiting(one)) {
      for (const as of isEnd ? ["blocker", "parent", "child"] : ["blocker", "parent"])
        for await (const { key } of rows.scan(waits, { equals: [one.id, as] }))
          reached.add((as === "parent" ? start : end)(key[2]));
    } else if (isEnd && one.id !== item.id) {
      const { id, title, status, owner } = one;
      const [reason] = await reasonsAgainst(rows, one, claim);
      if (reason && "until" in reason) noteChange(rows, reason.until);
      const needs = await needsOf(rows, one);
      const message = `${reason?.message ?? "it can be worked now"}${needs ? `, and needs ${needs}` : ""}`;
      if (roots.push({ id, title, status, owner, ready: !reason, message }) === maxRoots) break;
    }
  }
  return roots;
}

const neighbours = {
  blocker: { kind: "blocker", words: "waits for" },
  parent: { kind: "gated_parent", words: "is held back by its gated parent" },
  child: { kind: "live_child", words: "has the live child" },
} as const;

const times = [
  { field: "notBefore", kind: "not_before", words: "may not start before" },
  { field: "snoozedUntil", kind: "snoozed", words: "is snoozed until" },
  { field: "retryAt", kind: "retry_delay", words: "waits for its retry at" },
] as const;

export async function reasonsAgainst(
  rows: Rows,
  item: Item,
  { skills = [], owner }: Claim,
): Promise<Reason[]> {
  const reasons = ownReasons(item, rows.now);
  if (!isLive(item)) return reasons;
  const unwinding = isUnwinding(item);
  if (isAsleep(item, rows.now)) reasons.push(await parkedFor(rows, item));
  else if (unwinding && item.slot && item.slot.until > rows.now) {
    const { until } = item.slot;
    const message = `its undos wait for its handler to return, until ${until} at most`;
    reasons.push({ kind: "parked", steps: [], until, message });
  }
  for await (const { key } of unwinding ? [] : rows.scan(waits, { equals: [item.id] })) {
    const { kind, words } = neighbours[key[1]];
    const { id, status } = await loadItem(rows, { id: key[2] });
    reasons.push({ kind, id, status, message: `it ${words} ${quote(id)} (${status})` });
  }
  for (const { field, kind, words } of times) {
    const until = item[field];
    if (until !== null && until > rows.now && (!unwinding || field === "retryAt"))
      reasons.push({ kind, until, message: `it ${words} ${until}` });
  }
  if (item.status !== "open" && !(item.lease && hasExpired(item.lease, rows.now))) return reasons;
  const missing = item.requires?.filter((skill) => !skills.includes(skill)) ?? [];
  // Only a job's own workers claim it, and the caller may not know their skills. So a job's skills
  // are checked only if the caller passed some.
  if (missing.length > 0 && (item.job === undefined || skills.length > 0)) {
    const message = `it needs a claim with the skills ${missing.map(quote).join(", ")}`;
    reasons.push({ kind: "skills", missing, message });
  }
  const { assignedTo: to = owner } = item;
  if (to !== undefined && to !== owner)
    reasons.push({ kind: "assigned", to, message: `it is assigned to ${quote(to)}` });
  return [...reasons, ...inForce(rows, await restraintsOf(rows, item)).map(reasonOf)];
}

async function parkedFor(rows: Rows, job: Item): Promise<Reason> {
  const { id, parkedUntil: until = null } = job;
  if (job.declined !== undefined)
    return { kind: "parked", steps: [], until, message: `it waits: ${job.reason}` };
  const waiting = (await stepsSince(rows, id)).filter(
    ({ status, undo }) => status === "waiting" || status === "retrying" || undo === "retrying",
  );
  const steps = waiting.map(({ name }) => name);
  const named = steps.slice(0, 5).map(quote).join(", ") + (steps.length > 5 ? ", …" : "");
  const message = `it waits for the ${steps.length === 1 ? "step" : "steps"} ${named}${until ? `, until ${until} at most` : ""}`;
  return { kind: "parked", steps, until, message };
}

async function restraintsOf(rows: Rows, item: Item): Promise<Restraint[]> {
  const lane = laneOf(item);
  return restraintsOn(rows, lane, await limitsOn(rows, lane));
}

function reasonOf(restraint: Restraint): Reason {
  const until = restraint.until === never ? null : restraint.until;
  return { kind: "limit", ...restraint, until, message: describeRestraint(restraint) };
}

/**
 * Throws if a limit holds the item. This is the last check before a lease is granted, and it counts
 * every recorded lease, even an expired one.
 */
export async function requireRoom(rows: Rows, item: Item): Promise<void> {
  refuseFor(item, (await restraintsOf(rows, item)).map(reasonOf));
}

export function refuseFor(item: Item, reasons: readonly Reason[]): void {
  if (reasons.length === 0) return;
  const more = reasons.length > 3 ? [`and ${reasons.length - 3} more`] : [];
  const words = [...reasons.slice(0, 3).map(({ message }) => message), ...more].join("; ");
  throw new FoldworkError("illegal_transition", `item ${quote(item.id)} is not ready: ${words}`, {
    id: item.id,
    reasons,
  });
}

function ownReasons({ status, lease, retry, reason }: Item, now: string): Reason[] {
  if (lease && !hasExpired(lease, now)) {
    const { owner, expiresAt: until } = lease;
    return [{ kind: "claimed", owner, until, message: `it is ${describeLease(lease)}` }];
  }
  if (lease && !hasAttemptsLeft(retry, lease.attempt)) {
    const message = `the lease of its last attempt (${lease.attempt}) ran out`;
    return [{ kind: "attempts_used", attempts: lease.attempt, message }];
  }
  if (lease || status === "open") return [];
  return [
    { kind: "status", status, message: `it is ${status}${reason ? `: ${quote(reason)}` : ""}` },
  ];
}

/** Returns the failed or cancelled items that gate this item, at any distance. */
async function findFailedBlockers(rows: Rows, item: Item): Promise<string[]> {
  if (!isGated(item)) return [];
  // Status counts are stored and cheap to read, so skip the walk if nothing is failed or cancelled.
  const count = (status: ItemStatus): Promise<number> =>
    rows.count(items, { index: "status", equals: [status] });
  if ((await count("failed")) + (await count("cancelled")) === 0) return [];

  const failedBlockers: string[] = [];
  const upstream = new Set([item.id]);
  for (const id of upstream) {
    const reached = await loadItem(rows, { id });
    if (!isLive(reached)) failedBlockers.push(id);
    if (!isGated(reached)) continue;
    for (const as of ["blocker", "parent"]) {
      for await (const { key } of rows.scan(waits, { equals: [id, as] })) upstream.add(key[2]);
    }
  }
  return failedBlockers;
}
