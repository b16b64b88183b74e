// Plans and runs a redaction. Copies are redacted before the originals, since a retry after a crash
// could not recognise the copies once the original data was gone.

import { FoldworkError, quote, type Scope, type waitingRedaction } from "@foldwork/events";
import { Rows } from "@foldwork/projections";
import type { z } from "zod";
import { only } from "../log/read.ts";
import { readCurrent } from "../read/reads.ts";
import { rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { EventSelection, Findings } from "./copies.ts";
import { sharingMeta, survey } from "./copies.ts";
import type { RemainingData } from "./forgetting.ts";
import { Forgetting } from "./forgetting.ts";
import { cancelAll, liveAmong, stillLive } from "./live.ts";
import { redactAll } from "./replace.ts";
import { tasksAndRequests } from "./results.ts";

/** What a redaction did, or would do. */
export interface RedactReport extends RemainingData {
  /** How many of the requested events had data or `meta` to remove. */
  readonly events: number;
  /** How many other events were redacted because the engine had copied that data into them. */
  readonly copies: number;
  /** The streams of the unfinished work that was cancelled, or in a dry run would have to be. */
  readonly live: readonly string[];
  /**
   * The streams of `live` that are still undoing their steps. An engine redacts them once they have
   * ended. Absent if there are none.
   */
  readonly waiting?: readonly string[];

  /** The projections whose tables were dropped, since this engine lacks their code. */
  readonly dropped: readonly string[];
}

export type Waiting = z.output<typeof waitingRedaction>;
export type Request = Omit<Waiting, "live">;

export function forgettingOf(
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
  readonly named: readonly EventSelection[];
  readonly found: Findings;
  readonly tasksAndRequests: readonly EventSelection[];
  /** The streams of the unfinished work that would lose its data. */
  readonly live: readonly string[];
}

export async function planOf(runtime: Runtime, request: Request, isResumed = false): Promise<Plan> {
  const named = await selectionsOf(runtime, request, isResumed);
  const found = await survey(runtime, named);
  const others = await tasksAndRequests(runtime, request, found);
  const needed = [...found.essential, ...others].map(({ stream }) => stream);
  return { named, found, tasksAndRequests: others, live: await liveNow(runtime, request, needed) };
}

export function liveNow(
  runtime: Runtime,
  { realm, namespace }: Scope,
  streams: readonly string[],
): Promise<string[]> {
  return readCurrent(runtime, (source) =>
    liveAmong(new Rows(source, { scope: { realm, namespace }, root: false }), streams),
  );
}

export async function countOf(
  runtime: Runtime,
  { named, found, tasksAndRequests }: Plan,
): Promise<Pick<RedactReport, "events" | "copies">> {
  const sum = (counts: Iterable<number>): number =>
    [...counts].reduce((total, count) => total + count, 0);
  const events = sum(named.map((selection) => found.changing.get(selection) ?? 0));
  const others = await survey(runtime, tasksAndRequests);
  const seqs = new Set([...found.seqs, ...others.seqs]);
  const metas = (await sharingMeta(runtime, { ...found, seqs })).map(
    (selection) => selection.seqs?.size ?? 0,
  );
  return {
    events,
    copies: sum([...found.changing.values(), ...others.changing.values(), ...metas]) - events,
  };
}

export async function applyRedaction(
  forgetting: Forgetting,
  request: Request,
  plan: Plan,
  progress: (done: number) => void,
): Promise<Omit<RedactReport, "live">> {
  const { runtime } = forgetting;
  const { named, found } = plan;
  // Work may have been reopened since the plan was made.
  const requireEnded = async (writeScope: WriteScope, selection: EventSelection): Promise<void> => {
    if (!found.essential.includes(selection)) return;
    const live = await liveAmong(new Rows(writeScope, { scope: selection, root: false }), [
      selection.stream,
    ]);
    if (live.length > 0) throw stillLive(live);
  };
  const derived = found.selections.slice(named.length).reverse();
  let copies = await redactAll(forgetting, [...plan.tasksAndRequests, ...derived], requireEnded);
  copies += await redactAll(forgetting, await sharingMeta(runtime, found));
  const events = await redactAll(forgetting, named, requireEnded);
  progress(1);
  // Until the user's projections are rebuilt, a sink or a request can still copy old data from
  // them. So rebuild them, and then search for copies again.
  const dropped = await forgetting.refold("drop");
  progress(2);
  const late = await tasksAndRequests(runtime, request, found);
  const lateLive = await liveNow(
    runtime,
    request,
    late.map(({ stream }) => stream),
  );
  if (lateLive.length > 0)
    await forgetting.slice((writeScope) =>
      cancelAll(commandContextOf(writeScope, rootAccess).within(request), lateLive),
    );
  copies += await redactAll(forgetting, late);
  dropped.push(...(await forgetting.refold("drop")));
  const scrubbed = await forgetting.endErasing(request);
  progress(3);
  return { events, copies, dropped: [...new Set(dropped)], ...scrubbed };
}

/**
 * Resolves a request's streams and `seq`s to selections. Throws if one is missing, unless the
 * redaction is being resumed: compaction may have removed it since, which serves as well.
 */
async function selectionsOf(
  { connection }: Runtime,
  { realm, namespace, streams, seqs }: Request,
  isResumed: boolean,
): Promise<EventSelection[]> {
  const scope = { realm, namespace };
  const chosen = new Map<string, Set<number>>();
  for (const seq of seqs) {
    const [event] = await connection.events({ ...scope, ...only(seq) });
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
  // An imported item's source data is kept in a separate `imports/` stream, so redact that too.
  const whole = new Set(
    streams.flatMap((stream) => [stream, stream.replace(/^item\//, "imports/")]),
  );
  const parts = [...chosen].filter(([stream]) => !whole.has(stream));
  return [
    ...[...whole].map((stream) => ({ ...scope, stream })),
    ...parts.map(([stream, seqs]) => ({ ...scope, stream, seqs })),
  ];
}
