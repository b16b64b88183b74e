// The commands that drive schedules: tick, claim, and the commands of an occurrence's lease holder.

import { field, type Json, type Lease, leaseSchema, limits } from "@foldwork/events";
import {
  type Agenda,
  agendas,
  agendaWakeAt,
  type Hit,
  handlerDueAt,
  merge,
  movesOf,
  type Occurrence,
  occurrenceSchema,
  occurrenceShape,
  occurrences,
  type ReachOptions,
  type RowFault,
  type Rows,
  reachOf,
  text,
  titled,
  where,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { first, hasDue, isFirstDue } from "../../kernel/due.ts";
import { isolated } from "../../kernel/faults.ts";
import {
  asHolder,
  batchInput,
  type ClaimOptions,
  failInput,
  failSummary,
  releaseInput,
  releaseSummary,
  renewInput,
  renewSummary,
  tokenInput,
} from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import { faultSchema } from "../../kernel/query.ts";
import { heldIn, holderCommands, type Queue } from "../../kernel/queue.ts";
import { transitionsOn } from "../../kernel/transition.ts";
import { type Moved, refill, ScheduleDriver } from "./drive.ts";
import { occurrence } from "./inputs.ts";
import { loadAgenda, loadOccurrence, loadSchedule, partsOfKey, rowsOfOccurrence } from "./load.ts";
import * as rules from "./occurrence-rules.ts";

/** An occurrence for a handler, under a lease. */
export interface ClaimedOccurrence extends Occurrence {
  readonly lease: Lease;
  /** The name of the handler. */
  readonly handler: string;
  readonly payload: Json;
}

/** What a tick did. */
export interface TickReport extends Readonly<Moved> {
  /** True if the tick stopped at its limit while more was due. */
  readonly more: boolean;
  /** The schedules that the tick skipped because one of their rows cannot be read. */
  readonly faults: readonly RowFault[];
}

export const reach = z.strictObject(field.reach);
const filter = reach.extend({
  handlers: field.listOf(field.id, 1000).optional().describe("only those for these handlers"),
});
type Filter = z.output<typeof filter>;

const transition = transitionsOn({
  module: "schedules",
  key: "key",
  address: occurrence,
  output: occurrenceSchema,
  reads: ({ key }) => rowsOfOccurrence(key),
  load: (ctx, { key }) => loadOccurrence(ctx.rows, ...partsOfKey(key)),
  async change(ctx, { scheduleId, ordinal }, decision) {
    // Advance the schedule first, so that times that fell due while this occurrence was in flight
    // count as overlapping it, even if no tick ran meanwhile.
    await new ScheduleDriver().advance(
      ctx,
      scheduleId,
      (kind) => kind !== "start" && kind !== "expire",
    );
    await ctx.emit(decision);
    return loadOccurrence(ctx.rows, scheduleId, ordinal);
  },
});

/** Wraps a rule so that it also receives the occurrence's schedule. */
function withSchedule<Input>(
  rule: (occurrence: Occurrence, input: Input, setting: rules.Setting) => Decision,
): (occurrence: Occurrence, input: Input, now: string, ctx: CommandContext) => Promise<Decision> {
  return async (one, input, now, { rows }) =>
    rule(one, input, { schedule: await loadSchedule(rows, one.scheduleId), now });
}

export const tick = operation({
  name: "schedules.tick",
  kind: "command",
  right: "admin",
  summary: "Deliver the item and mailbox targets that are due",
  input: reach,
  output: titled("TickReport", {
    planned: whole,
    delivered: whole,
    skipped: whole,
    misfired: whole,
    failed: whole,
    more: z.boolean(),
    faults: z.array(faultSchema),
  }),
  async run(ctx, input): Promise<TickReport> {
    const drive = new ScheduleDriver();
    await drive.all(ctx, reachOf(ctx.rows, input));
    return { ...drive.moved, more: drive.spent, faults: ctx.faults };
  },
});

export const claim = operation({
  name: "schedules.claim",
  kind: "command",
  right: "work",
  claims: true,
  exposure: "handlers",
  summary: "Tick, then take the due occurrences of handler targets, oldest first",
  input: filter.extend(batchInput),
  output: z.array(
    titled("Occurrence", {
      ...occurrenceShape,
      lease: leaseSchema,
      handler: text,
      payload: field.storedJson,
    }),
  ),
  run: (ctx, input): Promise<readonly ClaimedOccurrence[]> =>
    scheduleQueue.claim(ctx, input, input.limit),
});

export const renew = transition(
  "renew",
  "work",
  renewSummary,
  renewInput,
  withSchedule(rules.renew),
  { repeatable: true },
);
export const release = transition("release", "work", releaseSummary, releaseInput, (one, input) =>
  rules.release(one, asHolder(one, input)),
);

const report = {
  detail: z.string().max(4096).optional().describe("a note for its receipt"),
  result: field.value.optional().describe("JSON for its receipt"),
};

export const fail = transition(
  "fail",
  "work",
  failSummary,
  { ...failInput, ...report },
  withSchedule(rules.fail),
);
export const complete = transition(
  "complete",
  "work",
  "Record that an occurrence was done",
  { ...tokenInput, ...report },
  withSchedule(rules.complete),
);

export const dispatch = transition(
  "dispatch",
  "work",
  "Record that an occurrence's handler is about to be called, unless a pause or its target prevents it",
  {
    ...tokenInput,
    target: z.enum(["ready", "busy", "missing"]).default("ready").describe("how the target stands"),
  },
  withSchedule(rules.dispatch),
);

export const accept = transition(
  "accept",
  "work",
  "Record that the target took the work, and will complete or fail it",
  { ...tokenInput, leaseMs: renewInput.leaseMs.optional() },
  withSchedule(rules.accept),
);

const held = heldIn<ClaimedOccurrence>(occurrences, [
  "claimed",
  "dispatching",
  "awaiting_completion",
]);

const upkeep = {
  isDue: (rows: Rows, input: Filter, faults: RowFault[]): Promise<boolean> =>
    hasDue(rows, agendas, agendaWakeAt, { reach: reachOf(rows, input), faults }),
  async run(ctx: CommandContext, input: Filter): Promise<ScheduleDriver> {
    const drive = new ScheduleDriver();
    await drive.all(ctx, reachOf(ctx.rows, input));
    ctx.faults.push(...drive.refusals);
    return drive;
  },
};

export const scheduleQueue: Queue<Filter, ClaimedOccurrence> = {
  name: "schedules",
  filter,
  upkeep,
  hasWork: async (rows, input, faults) =>
    (await upkeep.isDue(rows, input, faults)) ||
    isFirstDue(rows, forHandlers(rows, input, faults), handlerDueAt),
  async claim(ctx, input, limit) {
    const drive = await upkeep.run(ctx, input);
    const claimed: ClaimedOccurrence[] = [];
    const unreadable = new Set<string>();
    for (let bytes = 0; claimed.length < limit && bytes < limits.pageBytes && !drive.spent; ) {
      const hits = forHandlers(ctx.rows, input, ctx.faults, ctx.now);
      const hit = await first(where(hits, ({ position }) => !unreadable.has(position)));
      if (!hit) break;
      const taken = await isolated(ctx, hit, (scoped) =>
        drive.whole(() => take(scoped, drive, hit.key, input)),
      );
      bytes += taken?.length ? JSON.stringify(taken).length : 0;
      if (taken) claimed.push(...taken);
      else unreadable.add(hit.position);
    }
    return claimed;
  },
  held,
  async *expiring(rows, span, faults) {
    // A paused schedule is in no time index, but its occurrences may still be leased.
    for await (const one of held(rows, "store", faults)) {
      const { expiresAt } = one.lease;
      if (expiresAt && expiresAt > span.gt && expiresAt <= span.lte) yield one;
    }
  },
  describe: rules.name,
  reads: ({ key }) => rowsOfOccurrence(key),
  leaseOf: async (rows, { key }) => (await rows.get(occurrences, partsOfKey(key)))?.lease,
  ...holderCommands(({ key }: ClaimedOccurrence) => ({ key }), {
    renew: renew.run,
    complete: complete.run,
    fail: fail.run,
    release: release.run,
  }),
};

export async function nextActionOf(rows: Rows, input: ReachOptions): Promise<string | null> {
  const wake = rows.scan(agendas, { index: "wake", reach: reachOf(rows, input), expected: 1 });
  const [driven, handled] = [await first(wake), await first(forHandlers(rows, input))];
  const times = [driven && agendaWakeAt(driven.row), handled && handlerDueAt(handled.row)];
  return times.filter((time) => typeof time === "string").sort()[0] ?? null;
}

/** The agendas of the schedules that have work for these handlers, in order of due time. */
function forHandlers(
  rows: Rows,
  input: Filter,
  faults?: RowFault[],
  lte?: string,
): AsyncIterable<Hit<Agenda, string>> {
  const scan = { index: "handler", reach: reachOf(rows, input), expected: 1, faults, lte };
  const names = [...new Set(input.handlers ?? [null])];
  return merge(names.map((name) => rows.scan(agendas, { ...scan, equals: [name] })));
}

async function take(
  ctx: CommandContext,
  drive: ScheduleDriver,
  id: string,
  options: ClaimOptions,
): Promise<ClaimedOccurrence[]> {
  await drive.advance(ctx, id);
  const { target } = await loadSchedule(ctx.rows, id);
  const [start] = movesOf(await loadAgenda(ctx.rows, id))
    .filter(({ kind, at }) => kind === "start" && at <= ctx.now)
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  if (!start || drive.spent || target.kind !== "handler") return [];
  const load = (): Promise<Occurrence> => loadOccurrence(ctx.rows, id, start.ordinal);
  await ctx.emit(rules.claim(await load(), options, ctx.now));
  await refill(ctx, id);
  const work = { ...(await load()), handler: target.name, payload: target.payload ?? null };
  return [Object.freeze(work) as ClaimedOccurrence];
}
