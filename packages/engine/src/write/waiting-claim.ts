// A claim that waits for work. It sleeps on reads, as an idle worker does, and writes nothing.

import { propertyOf, throwIfAborted, validateNow } from "@foldwork/events";
import type { CommandOperation } from "@foldwork/machines";
import type { Source } from "@foldwork/projections";
import { Rows } from "@foldwork/projections";
import { leaseCheckMs } from "../async/keep-alive.ts";
import { backOff } from "../async/outages.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { noDependencies, readCurrent } from "../read/reads.ts";
import { untilChanged } from "../read/until-changed.ts";
import type { Host } from "./host.ts";
import type { Work } from "./work.ts";

export const isEmpty = (result: unknown): boolean =>
  result === undefined || (Array.isArray(result) && result.length === 0);

/** `first` is the claim as work for the writer, which is submitted again whenever there may be something to take. */
export async function untilClaimed(
  { runtime, writer, access }: Host,
  claim: CommandOperation,
  given: unknown,
  first: Work<unknown>,
): Promise<unknown> {
  const input = validateNow(claim.input, given, claim.name);
  // Finding nothing is not recorded under a `requestId`, so that the next try is not taken for a repeat.
  const work = { ...first, isUnrecorded: isEmpty };
  const life = childOf(runtime.closing, work.options.signal);
  const { signal } = life;
  runtime.tail.follow(signal);
  void runtime.time.lapse(Number(propertyOf(input, "waitMs")), signal).then(() => life.abort(null));

  const untilWork = async (): Promise<void> => {
    while (!signal.aborted) {
      const { hasWork, changed } = await look(
        { runtime, access },
        async (rows) => (await claim.hasWork?.(rows, input, [])) ?? false,
      );
      if (hasWork) return;
      await changed(signal);
    }
  };

  try {
    for (let tries = 0; ; tries++) {
      const result = await writer.submit(work);
      if (!isEmpty(result)) return result;
      // Work that is there and cannot be claimed, such as a poisoned row, must not make this spin.
      if (tries > 0) await backOff(tries, signal, leaseCheckMs);
      await untilWork();
      throwIfAborted(work.options.signal);
      runtime.closing.throwIfAborted();
      if (signal.aborted) return result;
    }
  } finally {
    life.abort(null);
  }
}

export interface PollResult {
  readonly hasWork: boolean;
  /** When time alone changes that. */
  readonly changesAt: string | undefined;
  /** Resolves when it is worth looking again. */
  changed(signal: AbortSignal): Promise<void>;
}

export async function look(
  { runtime, access }: Pick<Host, "runtime" | "access">,
  ask: (rows: Rows) => Promise<boolean>,
): Promise<PollResult> {
  const began = performance.now();
  const seen = noDependencies();
  const read = async (source: Source): Promise<[number, boolean]> => [
    source.head,
    await ask(new Rows(source, access)),
  ];
  const [head, hasWork] = await readCurrent(runtime, read, seen);
  const tookMs = performance.now() - began;
  return {
    hasWork,
    changesAt: seen.changesAt,
    async changed(signal) {
      // Beside a busy log, looking never takes over half the time.
      if (tookMs > 1) await sleep(Math.min(tookMs, 1000), signal);
      await untilChanged(runtime, access, seen, head, signal);
    },
  };
}
