import { checkId, field, limits, validateNow } from "@foldwork/events";
import { z } from "zod";
import type { LongOptions } from "../admin/long.ts";
import { runLong } from "../admin/long.ts";
import type { Host } from "../write/host.ts";
import { type ForgetOptions, forgetOptions } from "./forgetting.ts";
import { stillLive } from "./live.ts";
import {
  applyRedaction,
  countOf,
  forgettingOf,
  planOf,
  type RedactReport,
  type Request,
} from "./redaction.ts";
import { cancelAndWait } from "./waiting.ts";

/** The options of `redact`. */
export interface RedactOptions extends ForgetOptions {
  /** Redact every event of these streams, in this namespace. */
  readonly streams?: readonly string[];
  /** Redact the events with these `seq`s, which must be in this namespace. */
  readonly seqs?: readonly number[];
  /**
   * Cancel the unfinished work that would lose its data, instead of refusing. That work is redacted
   * once it has undone its steps.
   */
  readonly cancelLive?: boolean;
  /** With `false`, the old bytes stay in a SQLite file until you call `scrub`. */
  readonly scrub?: boolean;
}

const maxSelections = 1000;
const redactOptions = forgetOptions
  .extend({
    streams: field
      .listOf(
        z.string().transform((stream) => checkId(stream, "a stream", 3 * limits.idBytes)),
        maxSelections,
      )
      .default([]),
    seqs: field.listOf(field.seq.min(1), maxSelections).default([]),
    cancelLive: z.boolean().default(false),
    scrub: z.boolean().default(true),
  })
  .refine(({ streams, seqs }) => streams.length + seqs.length > 0, "give streams or seqs");

export async function redact(host: Host, given: unknown): Promise<RedactReport> {
  const { runtime, access } = host;
  const { streams, seqs, reason, actor, dryRun, cancelLive, scrub, ...long } = validateNow(
    redactOptions,
    given,
    "redact",
  );
  const request: Request = { ...access.scope, streams, seqs, reason, actor, scrub };
  return runLong(runtime, long.signal, (signal) =>
    runRedaction(host, request, { ...long, dryRun, cancelLive, signal }),
  );
}

export async function runRedaction(
  host: Host,
  request: Request,
  {
    dryRun,
    cancelLive,
    signal,
    onProgress,
  }: LongOptions & { dryRun: boolean; cancelLive: boolean; signal: AbortSignal },
): Promise<RedactReport> {
  const { runtime } = host;
  const plan = await planOf(runtime, request);
  const { live } = plan;
  if (dryRun) return { ...(await countOf(runtime, plan)), live, dropped: [] };
  if (live.length > 0 && !cancelLive) throw stillLive(live);

  const forgetting = forgettingOf(host, request, signal);
  const progress = (done: number): void => onProgress?.({ done, total: 3 });
  if (live.length === 0)
    return { ...(await applyRedaction(forgetting, request, plan, progress)), live };
  return { ...(await cancelAndWait(forgetting, request, live, signal, progress)), live };
}
