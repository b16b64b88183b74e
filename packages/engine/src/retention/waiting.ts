// Handles a redaction that cancels unfinished work, and must wait for that work to undo its steps.

import { sameJson, waitingRedaction } from "@foldwork/events";
import { sleep } from "../async/time.ts";
import { rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { type Forgetting, noRewrite } from "./forgetting.ts";
import { cancelAll } from "./live.ts";
import {
  applyRedaction,
  forgettingOf,
  liveNow,
  planOf,
  type RedactReport,
  type Request,
  type Waiting,
} from "./redaction.ts";

/**
 * How long a call waits for cancelled work to end, before leaving the redaction to the background.
 */
const maxWaitMs = 5000;

export async function cancelAndWait(
  forgetting: Forgetting,
  request: Request,
  live: readonly string[],
  signal: AbortSignal,
  progress: (done: number) => void,
): Promise<Omit<RedactReport, "live">> {
  const { runtime } = forgetting;
  waitingCalls.set(runtime, (waitingCalls.get(runtime) ?? 0) + 1);
  try {
    const waiting = await cancel(forgetting, request, live);
    runtime.onUnfinished?.();
    const deadline = performance.now() + maxWaitMs;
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
        ...(await redactUnaffected(forgetting, request)),
        waiting: left.length > 0 ? left : live,
      }
    );
  } finally {
    waitingCalls.set(runtime, (waitingCalls.get(runtime) ?? 1) - 1);
  }
}

/** Runs a pending redaction, if its cancelled work has ended. */
export async function resumeRedaction(
  host: Host,
  waiting: Waiting,
  signal: AbortSignal,
): Promise<void> {
  if (waitingCalls.get(host.runtime)) return;
  if ((await liveNow(host.runtime, waiting, waiting.live)).length > 0) return;
  await finish(forgettingOf(host, waiting, signal, true), waiting, () => {});
}

/**
 * The number of `redact` calls on each engine that are still waiting for their cancelled work.
 * While there are any, that engine resumes no redaction in the background.
 */
const waitingCalls = new WeakMap<Runtime, number>();

/** Cancels the work, and records the pending redaction in the same transaction. */
async function cancel(
  forgetting: Forgetting,
  request: Request,
  live: readonly string[],
  instead?: Waiting,
): Promise<Waiting> {
  const waiting = waitingRedaction.parse(JSON.parse(JSON.stringify({ ...request, live })));
  await forgetting.slice(async (writeScope) => {
    await cancelAll(commandContextOf(writeScope, rootAccess).within(request), live);
    await forgetting.seal(writeScope, {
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

/**
 * Runs a pending redaction, and clears its record. If the cancelled work has started more work, it
 * cancels that too and returns `undefined`, and the redaction stays pending.
 */
async function finish(
  forgetting: Forgetting,
  waiting: Waiting,
  progress: (done: number) => void,
): Promise<Omit<RedactReport, "live"> | undefined> {
  const plan = await planOf(forgetting.runtime, waiting, true);
  if (plan.live.length > 0) return void (await cancel(forgetting, waiting, plan.live, waiting));
  const report = await applyRedaction(forgetting, waiting, plan, progress);
  await forgetting.slice((writeScope) =>
    forgetting.seal(writeScope, {
      rewrite: noRewrite,
      stale: [],
      changes: (before) => ({ waiting: without(before.waiting, waiting) }),
    }),
  );
  return report;
}

/** Redacts the requested streams and events that no unfinished work depends on. */
async function redactUnaffected(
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
  return applyRedaction(forgetting, free, await planOf(runtime, free, true), () => {});
}
