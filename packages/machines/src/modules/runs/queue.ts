// The commands that claim a run, and those that need its lease. The lease holder is the run's
// coordinator. A run that is only waiting has no coordinator.

import { field, limits, RunCancelRequested, RunReleased, timeAfter } from "@foldwork/events";
import type { Hit, Scan } from "@foldwork/projections";
import {
  type Attempt,
  type ClaimedRun,
  claimedRunSchema,
  merge,
  type ReachOptions,
  type RowFault,
  type Rows,
  type Run,
  reachOf,
  runs,
  runWakeAt,
  waitOf,
  where,
} from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first, hasDue, recordDue, takeSome } from "../../kernel/due.ts";
import { skippingFaults } from "../../kernel/faults.ts";
import {
  asHolder,
  type ClaimOptions,
  claimInput,
  releaseInput,
  renewInput,
  renewSummary,
  tokenInput,
} from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import { expiringIn, heldIn, holderCommands, type Queue } from "../../kernel/queue.ts";
import type { AttemptSettings } from "./attempt-rules.ts";
import {
  endOverdue,
  isObserving,
  isWaitOver,
  nextPage,
  noWaits,
  prepareAttempts,
  recheckMs,
  type WaitState,
  waitStateOf,
} from "./drive.ts";
import { address, runLimits, type StepRequest } from "./inputs.ts";
import { awaitingValidation, loadRun, openAttempts, requestSchema, transition } from "./load.ts";
import { isHeld } from "./resources.ts";
import * as rules from "./rules.ts";

/** Which runs a claim or a worker takes. */
export interface RunFilter extends ReachOptions {
  /** Only runs that were started with one of these names. */
  readonly names?: readonly string[];
}

const filter = z.strictObject({
  ...field.reach,
  names: field
    .listOf(z.string(), 100)
    .refine((names) => names.length > 0, "must not be empty")
    .optional()
    .describe("only runs with one of these names"),
});
const holding = address.extend(tokenInput);
type Holding = z.output<typeof holding>;

export const claim = operation({
  name: "runs.claim",
  kind: "command",
  right: "work",
  subject: "run",
  claims: true,
  summary: "Take a run, for a coordinator of your own",
  args: ["id"],
  input: address.extend(claimInput),
  output: claimedRunSchema,
  async run(ctx, input): Promise<ClaimedRun> {
    await catchUp(ctx, input.id);
    return take(ctx, await loadRun(ctx.rows, input.id), input);
  },
});

export const claimNext = operation({
  name: "runs.claimNext",
  kind: "command",
  right: "work",
  claims: true,
  exposure: "runNames",
  summary: "Take the run that has had work the longest",
  input: filter.extend(claimInput),
  output: claimedRunSchema.optional(),
  cli: { words: "run claim" },
  async run(ctx, input): Promise<ClaimedRun | undefined> {
    const [ready] = await runQueue.claim(ctx, input, 1);
    if (ready) return ready;
    // A worker polls executing runs without a lease, but a user's own coordinator must claim them.
    const executing = executingRuns(ctx.rows, input, { faults: ctx.faults, expected: 1 });
    const taken = await takeSome(ctx, executing, 1, async (scoped, run) =>
      (await isObserving(scoped.rows, run)) ? take(scoped, run, input) : undefined,
    );
    return taken[0];
  },
});

export const renew = transition("renew", "work", renewSummary, renewInput, rules.renew, {
  repeatable: true,
});

export const release = transition(
  "release",
  "work",
  "Release a run",
  releaseInput,
  async (run, input, _, { rows }) => {
    rules.leaseOf(run, asHolder(run, input));
    const waitState = (await isObserving(rows, run))
      ? { ...noWaits, ready: true }
      : await waitStateOf(rows, run);
    return [RunReleased.of({ run: run.id, ...waitState })];
  },
);

export const prepare = operation({
  name: "runs.prepare",
  kind: "command",
  right: "work",
  subject: "run",
  summary: "Commit an attempt for each step that can start, and give the requests to dispatch",
  args: ["id"],
  input: holding.extend({
    limit: field.pageLimit.default(runLimits.concurrency).describe("how many at most"),
  }),
  output: z.array(requestSchema),
  async run(ctx, input): Promise<readonly StepRequest[]> {
    if ((await loadHeld(ctx.rows, input)).inFlight > 0) await endOverdue(ctx, input.id);
    const run = await loadRun(ctx.rows, input.id);
    return run.closedAt ? [] : prepareAttempts(ctx, run, input.limit);
  },
});

/**
 * A page of attempts to poll the executor about, and the graph revision that the answers apply to.
 */
interface AttemptPage {
  readonly attempts: readonly Attempt[];
  readonly graphRevision: number;
}

export const pageInput = holding.extend({ limit: field.pageLimit.default(limits.defaultPage) });

export async function takePage(
  ctx: CommandContext,
  input: z.output<typeof pageInput>,
): Promise<AttemptPage> {
  const run = await loadHeld(ctx.rows, input);
  return { attempts: await nextPage(ctx, run, input.limit), graphRevision: run.graphRevision };
}

/** What a coordinator is to do next. */
export interface Turn extends AttemptPage, WaitState {
  readonly requests: readonly StepRequest[];
  /** The dispatch ids of the attempts whose pushed output awaits `validate`. */
  readonly pushed: readonly string[];
  /** The attempts that have just timed out, which the executor is asked to cancel. */
  readonly overdue: readonly Attempt[];
  readonly observing: boolean;
  readonly head: number;
}

/**
 * Runs one turn of a worker's coordinator: times out overdue attempts, picks attempts to poll, and
 * prepares new attempts. Returns `undefined` once the run has closed.
 */
export async function takeTurn(
  ctx: CommandContext,
  { pageSize, validated, timeoutMs, ...input }: Holding & AttemptSettings & { pageSize: number },
): Promise<Turn | undefined> {
  const { rows } = ctx;
  if ((await loadRun(rows, input.id)).closedAt) return undefined;
  const overdue = (await loadHeld(rows, input)).inFlight > 0 ? await endOverdue(ctx, input.id) : [];
  const before = await loadRun(rows, input.id);
  const attempts = pageSize > 0 ? await nextPage(ctx, before, pageSize) : [];
  const pushed = validated && before.inFlight > 0 ? await awaitingValidation(rows, input.id) : [];
  const requests = await prepareAttempts(ctx, before, runLimits.concurrency, {
    validated,
    timeoutMs,
  });
  const run = await loadRun(rows, input.id);
  const observing = requests.length > 0 || (await isObserving(rows, run));
  const { graphRevision } = run;
  const waitState = await waitStateOf(rows, run);
  return {
    ...waitState,
    attempts,
    graphRevision,
    requests,
    pushed,
    overdue,
    observing,
    head: rows.source.head,
  };
}

/**
 * Releases a run if its executor has accepted all its attempts and the coordinator has nothing else
 * to do. Returns whether the run was released. `polledAt` is the log's head when the executor was
 * last polled.
 */
export async function leaveToExecutor(
  { rows, emit }: CommandContext,
  input: Holding,
  polledAt: number,
): Promise<boolean> {
  if ((await loadRun(rows, input.id)).closedAt) return false;
  const run = await loadHeld(rows, input);
  const waitState = await waitStateOf(rows, run);
  if (waitState.ready || !(await isObserving(rows, run))) return false;
  if ((await awaitingValidation(rows, run.id)).length > 0) return false;
  for await (const { receipt } of openAttempts(rows, run.id, { needRepair: false })) {
    if (receipt === undefined) return false;
  }
  for await (const event of rows.source.stream(rows.scope, `run/${run.id}`, polledAt)) {
    if (RunCancelRequested.is(event)) return false;
  }

  await emit([RunReleased.of({ run: run.id, ...waitState, ready: false, forExecutor: true })]);
  return true;
}

/** The runs that `leaveToExecutor` released, oldest first. */
export function executingRuns(
  rows: Rows,
  input: RunFilter,
  scan: Pick<Scan, "after" | "expected" | "faults">,
): AsyncIterable<Hit<Run>> {
  const hits = rows.scan(runs, { ...scan, index: "executing", reach: reachOf(rows, input) });
  return where(hits, ({ row }) => matchesNames(row, input));
}

function matchesNames({ name }: Run, { names }: RunFilter): boolean {
  return !names || (name !== null && names.includes(name));
}

export const runQueue: Queue<RunFilter, ClaimedRun> = {
  name: "runs",
  filter,
  hasWork: async (rows, input, faults) =>
    (await first(readyRuns(rows, input, faults))) !== undefined ||
    hasDue(rows, runs, runWakeAt, { reach: reachOf(rows, input), faults }),
  async claim(ctx, input, limit) {
    await recordDue(ctx, runs, reachOf(ctx.rows, input), catchUp);
    const ready = readyRuns(ctx.rows, input, ctx.faults, limit);
    return takeSome(ctx, ready, limit, (scoped, run) => take(scoped, run, input));
  },
  expiring: expiringIn(runs),
  held: heldIn(runs, ["running", "paused", "repair_required"]),
  describe: rules.name,
  reads: ({ id }) => [[runs, id]],
  // Closing a run ends its lease, which the coordinator must not see as a lost lease.
  async leaseOf(rows, { id, lease }) {
    const run = await rows.get(runs, id);
    return run?.closedAt ? lease : run?.lease;
  },
  ...holderCommands(({ id }: ClaimedRun) => ({ id }), {
    renew: unlessClosed(renew.run),
    complete: unlessClosed(release.run),
    release: unlessClosed(release.run),
    // The coordinator failed, for example on an unreadable row. Retry the run after a delay.
    fail: unlessClosed(async (ctx, held) => {
      await loadHeld(ctx.rows, held);
      const wakeAt = timeAfter(ctx.now, recheckMs);
      await ctx.emit([RunReleased.of({ run: held.id, ...noWaits, wakeAt })]);
    }),
  }),
};

/**
 * Yields the runs that are ready and then, for each resource that has become free, the run that has
 * waited longest for it.
 */
async function* readyRuns(
  rows: Rows,
  input: RunFilter,
  faults: RowFault[],
  expected = 1,
): AsyncGenerator<Hit<Run>, void> {
  const scan = { reach: reachOf(rows, input), faults };
  const named = (name: string): AsyncGenerator<Hit<Run>, void> =>
    rows.scan(runs, { ...scan, index: "readyByName", equals: [name], expected });
  yield* input.names
    ? merge([...new Set(input.names)].map(named))
    : rows.scan(runs, { ...scan, index: "ready", expected });
  if (!(await first(rows.scan(runs, { ...scan, index: "waits", expected: 1 })))) return;
  for await (const { key } of rows.groups(runs, { ...scan, index: "waits" })) {
    for await (const hit of rows.scan(runs, {
      ...scan,
      index: "waits",
      equals: [key],
      expected: 1,
    })) {
      if (!matchesNames(hit.row, input)) continue;
      const resource = hit.row.waitsFor.find((one) => waitOf(hit, one) === key);
      const over = await skippingFaults(
        faults,
        async () => resource !== undefined && isWaitOver(rows.within(hit), hit.row.id, resource),
      );
      // Stop at a run that must keep waiting, unless it is a writer that only yields to an earlier
      // writer, whose run may come later in this scan.
      if (
        over === false &&
        (!resource || resource.mode === "read" || (await isHeld(rows.within(hit), resource)))
      )
        break;
      const faultsBefore = faults.length;
      if (over) yield hit;
      // Move on to the next waiting run only if a fault kept this run from being claimed.
      if (over && faults.length === faultsBefore) break;
    }
  }
}

async function catchUp(ctx: CommandContext, id: string): Promise<void> {
  await ctx.emit(rules.catchUp(await loadRun(ctx.rows, id), ctx.now));
}

async function take(ctx: CommandContext, run: Run, input: ClaimOptions): Promise<ClaimedRun> {
  await ctx.emit(rules.claim(run, input, ctx.now));
  return (await loadRun(ctx.rows, run.id)) as ClaimedRun;
}

async function loadHeld(rows: Rows, input: Holding): Promise<Run> {
  const run = await loadRun(rows, input.id);
  rules.leaseOf(run, input);
  return run;
}

function unlessClosed<Input extends Holding>(
  write: (ctx: CommandContext, input: Input) => Promise<unknown>,
): (ctx: CommandContext, input: Input) => Promise<void> {
  return async (ctx, input) => {
    if (!(await loadRun(ctx.rows, input.id)).closedAt) await write(ctx, input);
  };
}
