// Redacts events and their copies. The copies go first, since a repeat after a crash could not
// recognise them once the data that they were made of is gone.

import {
  checkId,
  FoldworkError,
  field,
  limits,
  quote,
  type Scope,
  sameJson,
  validateNow,
  waitingRedaction,
} from "@foldwork/events";
import { Rows } from "@foldwork/projections";
import { z } from "zod";
import { runLong } from "../admin/long.ts";
import { sleep } from "../kernel/time.ts";
import { readCurrent } from "../runtime/reads.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { rootAccess } from "../runtime/scope.ts";
import { coreOf } from "../write/commands.ts";
import type { Frame } from "../write/frame.ts";
import type { Host } from "../write/host.ts";
import type { Findings, Passage } from "./copies.ts";
import { sharingMeta, survey, tasksAndRequests } from "./copies.ts";
import { type ForgetOptions, Forgetting, forgetOptions, noRewrite } from "./forgetting.ts";
import { cancelAll, liveAmong, stillLive } from "./live.ts";
import { redactAll } from "./replace.ts";

/** What `redact` takes. */
export interface RedactOptions extends ForgetOptions {
  /** Every event of these streams, in this namespace. */
  readonly streams?: readonly string[];
  /** These events of this namespace. */
  readonly seqs?: readonly number[];
  /** Cancel the unfinished work that would lose its data, rather than refuse. That is redacted once its undos have run. */
  readonly cancelLive?: boolean;
  /** With `false`, the old bytes stay in a SQLite file until you call `scrub`. */
  readonly scrub?: boolean;
}

/** What a redaction did, or would do. */
export interface RedactReport {
  /** How many of the events that were named had something to lose. */
  readonly events: number;
  /** How many other events lost the engine's copies of that. */
  readonly copies: number;
  /** The streams of the unfinished work that was cancelled, or in a dry run would have to be. */
  readonly live: readonly string[];
  /** Those of `live` that are still undoing their steps. An engine redacts them when they have ended. Absent if none is. */
  readonly waiting?: readonly string[];
  /** Set if a reader keeps the old bytes in a SQLite file for now. An engine scrubs them when it can. */
  readonly scrubPending?: true;
  /** The projections whose tables were dropped, since this engine lacks their code. */
  readonly dropped: readonly string[];
}

const most = 1000;
const redactOptions = forgetOptions
  .extend({
    streams: field
      .listOf(
        z.string().transform((stream) => checkId(stream, "a stream", 3 * limits.idBytes)),
        most,
      )
      .default([]),
    seqs: field.listOf(field.seq.min(1), most).default([]),
    cancelLive: z.boolean().default(false),
    scrub: z.boolean().default(true),
  })
  .refine(({ streams, seqs }) => streams.length + seqs.length > 0, "give streams or seqs");

type Waiting = z.output<typeof waitingRedaction>;
type Request = Omit<Waiting, "live">;

/** A call waits so long for cancelled work to end, and then leaves that to the background. */
const patienceMs = 5000;

export async function redact(host: Host, given: unknown): Promise<RedactReport> {
  const { runtime, access } = host;
  const { streams, seqs, reason, actor, dryRun, cancelLive, scrub, ...long } = validateNow(
    redactOptions,
    given,
    "redact",
  );
  const request: Request = { ...access.scope, streams, seqs, reason, actor, scrub };
  return runLong(runtime, long.signal, async (signal) => {
    const plan = await planOf(runtime, request);
    const { live } = plan;
    if (dryRun) return { ...(await countOf(runtime, plan)), live, dropped: [] };
    if (live.length > 0 && !cancelLive) throw stillLive(live);
    const forgetting = forgettingOf(host, request, signal);
    const progress = (done: number): void => long.onProgress?.({ done, total: 3 });
    if (live.length === 0)
      return { ...(await carryOut(forgetting, request, plan, progress)), live };

    const calls = attending.get(runtime) ?? 0;
    attending.set(runtime, calls + 1);
    try {
      return { ...(await cancelAndWait(forgetting, request, live, signal, progress)), live };
    } finally {
      attending.set(runtime, (attending.get(runtime) ?? 1) - 1);
    }
  });
}

async function cancelAndWait(
  forgetting: Forgetting,
  request: Request,
  live: readonly string[],
  signal: AbortSignal,
  progress: (done: number) => void,
): Promise<Omit<RedactReport, "live">> {
  const { runtime } = forgetting;
  const waiting = await cancel(forgetting, request, live);
  runtime.onUnfinished?.();
  const deadline = performance.now() + patienceMs;
  let left = await liveNow(runtime, request, live);
  for (
    ;
    left.length > 0 && performance.now() < deadline;
    left = await liveNow(runtime, request, left)
  ) {
    await sleep(25, signal);
    signal.throwIfAborted();
  }
  const report = left.length === 0 && (await finish(forgetting, waiting, progress));
  return (
    report || {
      ...(await carryOutUnaffected(forgetting, request)),
      waiting: left.length > 0 ? left : live,
    }
  );
}

/** Carries out a redaction that was left waiting, if its work has ended. */
export async function resumeRedaction(
  host: Host,
  waiting: Waiting,
  signal: AbortSignal,
): Promise<void> {
  if (attending.get(host.runtime)) return;
  if ((await liveNow(host.runtime, waiting, waiting.live)).length > 0) return;
  await finish(forgettingOf(host, waiting, signal, true), waiting, () => {});
}

/** How many calls on each engine are still waiting for their own work to end. The background leaves it to them. */
const attending = new WeakMap<Runtime, number>();

function forgettingOf(
  host: Host,
  request: Request,
  signal: AbortSignal,
  isRecorded = false,
): Forgetting {
  const { realm, namespace, streams, seqs, reason, actor } = request;
  return new Forgetting(
    host,
    { kind: "redaction", reason, realm, namespace, streams, seqs },
    { actor, signal, isRecorded },
  );
}

interface Plan {
  readonly named: readonly Passage[];
  readonly found: Findings;
  readonly tasksAndRequests: readonly Passage[];
  /** The streams of the work that is unfinished, and would lose its data. */
  readonly live: readonly string[];
}

async function planOf(runtime: Runtime, request: Request, isResumed = false): Promise<Plan> {
  const named = await passagesOf(runtime, request, isResumed);
  const found = await survey(runtime, named);
  const others = await tasksAndRequests(runtime, request, found);
  const needed = [...found.essential, ...others].map(({ stream }) => stream);
  return { named, found, tasksAndRequests: others, live: await liveNow(runtime, request, needed) };
}

function liveNow(
  runtime: Runtime,
  { realm, namespace }: Scope,
  streams: readonly string[],
): Promise<string[]> {
  return readCurrent(runtime, (source) =>
    liveAmong(new Rows(source, { scope: { realm, namespace }, root: false }), streams),
  );
}

async function countOf(
  runtime: Runtime,
  { named, found, tasksAndRequests }: Plan,
): Promise<Pick<RedactReport, "events" | "copies">> {
  const sum = (counts: Iterable<number>): number =>
    [...counts].reduce((total, count) => total + count, 0);
  const events = sum(named.map((passage) => found.changing.get(passage) ?? 0));
  const others = await survey(runtime, tasksAndRequests);
  const seqs = new Set([...found.seqs, ...others.seqs]);
  const metas = (await sharingMeta(runtime, { ...found, seqs })).map(
    (passage) => passage.seqs?.size ?? 0,
  );
  return {
    events,
    copies: sum([...found.changing.values(), ...others.changing.values(), ...metas]) - events,
  };
}

/** Cancels the work, and records in the same transaction that its redaction is owed. */
async function cancel(
  forgetting: Forgetting,
  request: Request,
  live: readonly string[],
  instead?: Waiting,
): Promise<Waiting> {
  const waiting = waitingRedaction.parse(JSON.parse(JSON.stringify({ ...request, live })));
  await forgetting.slice(async (frame) => {
    await cancelAll(coreOf(frame, rootAccess).within(request), live);
    await forgetting.seal(frame, {
      rewrite: noRewrite,
      stale: [],
      changes: (before) => ({ waiting: [...without(before.waiting, waiting, instead), waiting] }),
    });
  });
  return waiting;
}

function without(all: readonly Waiting[] = [], ...gone: (Waiting | undefined)[]): Waiting[] {
  return all.filter((one) => !gone.some((other) => other && sameJson(one, other)));
}

/** Gives nothing if the cancelled work has made more work, which is then waited for in turn. */
async function finish(
  forgetting: Forgetting,
  waiting: Waiting,
  progress: (done: number) => void,
): Promise<Omit<RedactReport, "live"> | undefined> {
  const plan = await planOf(forgetting.runtime, waiting, true);
  if (plan.live.length > 0) return void (await cancel(forgetting, waiting, plan.live, waiting));
  const report = await carryOut(forgetting, waiting, plan, progress);
  await forgetting.slice((frame) =>
    forgetting.seal(frame, {
      rewrite: noRewrite,
      stale: [],
      changes: (before) => ({ waiting: without(before.waiting, waiting) }),
    }),
  );
  return report;
}

/** Redacts those of the named streams and events that no unfinished work depends on. */
async function carryOutUnaffected(
  forgetting: Forgetting,
  request: Request,
): Promise<Omit<RedactReport, "live">> {
  const { runtime } = forgetting;
  const isFree = async (part: Partial<Request>): Promise<boolean> =>
    (await planOf(runtime, { ...request, streams: [], seqs: [], ...part }, true)).live.length === 0;
  const streams: string[] = [];
  for (const stream of request.streams)
    if (await isFree({ streams: [stream] })) streams.push(stream);
  const free = {
    ...request,
    streams,
    seqs: (await isFree({ seqs: request.seqs })) ? request.seqs : [],
  };
  if (free.streams.length + free.seqs.length === 0) return { events: 0, copies: 0, dropped: [] };
  return carryOut(forgetting, free, await planOf(runtime, free, true), () => {});
}

async function carryOut(
  forgetting: Forgetting,
  request: Request,
  plan: Plan,
  progress: (done: number) => void,
): Promise<Omit<RedactReport, "live">> {
  const { runtime } = forgetting;
  const { named, found } = plan;
  // Work may have been reopened since the plan was made.
  const requireEnded = async (frame: Frame, passage: Passage): Promise<void> => {
    if (!found.essential.includes(passage)) return;
    const live = await liveAmong(new Rows(frame, { scope: passage, root: false }), [
      passage.stream,
    ]);
    if (live.length > 0) throw stillLive(live);
  };
  const derived = found.passages.slice(named.length).reverse();
  let copies = await redactAll(forgetting, [...plan.tasksAndRequests, ...derived], requireEnded);
  copies += await redactAll(forgetting, await sharingMeta(runtime, found));
  const events = await redactAll(forgetting, named, requireEnded);
  progress(1);
  // Until the user's projections have followed, a sink or a request could still copy from them.
  const dropped = await forgetting.refold("drop");
  progress(2);
  const late = await tasksAndRequests(runtime, request, found);
  const lateLive = await liveNow(
    runtime,
    request,
    late.map(({ stream }) => stream),
  );
  if (lateLive.length > 0)
    await forgetting.slice((frame) =>
      cancelAll(coreOf(frame, rootAccess).within(request), lateLive),
    );
  copies += await redactAll(forgetting, late);
  dropped.push(...(await forgetting.refold("drop")));
  const scrubbed = await forgetting.endErasing(request);
  progress(3);
  return { events, copies, dropped: [...new Set(dropped)], ...scrubbed };
}

/** What a resumed redaction named may have been compacted since, which is as good. */
async function passagesOf(
  { connection }: Runtime,
  { realm, namespace, streams, seqs }: Request,
  isResumed: boolean,
): Promise<Passage[]> {
  const scope = { realm, namespace };
  const chosen = new Map<string, Set<number>>();
  for (const seq of seqs) {
    const [event] = await connection.events({ ...scope, after: seq - 1, through: seq, limit: 1 });
    if (!event && isResumed) continue;
    if (!event)
      throw new FoldworkError("not_found", `there is no event ${seq} in this namespace`, { seq });
    chosen.set(event.stream, (chosen.get(event.stream) ?? new Set<number>()).add(seq));
  }
  const head = await connection.head();
  for (const stream of streams) {
    const [event] = await connection.events({
      ...scope,
      stream,
      after: 0,
      through: head,
      limit: 1,
    });
    if (!event && !isResumed)
      throw new FoldworkError(
        "not_found",
        `there is no stream ${quote(stream)} in this namespace; a stream's name is such as item/ID`,
        { stream },
      );
  }
  // What a file said of an item is kept in a stream beside the item's own.
  const whole = new Set(
    streams.flatMap((stream) => [stream, stream.replace(/^item\//, "imports/")]),
  );
  const parts = [...chosen].filter(([stream]) => !whole.has(stream));
  return [
    ...[...whole].map((stream) => ({ ...scope, stream })),
    ...parts.map(([stream, seqs]) => ({ ...scope, stream, seqs })),
  ];
}
