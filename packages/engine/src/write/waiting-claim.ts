// A claim that waits for work. It sleeps on reads, as an idle worker does, and writes nothing.

import { propertyOf, throwIfAborted, validateNow } from "@foldwork/events";
import type { CommandOperation } from "@foldwork/machines";
import type { Source } from "@foldwork/projections";
import { Rows } from "@foldwork/projections";
import { leaseCheckMs } from "../async/keep-alive.ts";
import { backOff } from "../async/retry.ts";
import { sleep } from "../async/time.ts";
import { withTimeout } from "../async/timeout.ts";
import { noDependencies, readCurrent } from "../read/reads.ts";
import { untilChanged } from "../read/until-changed.ts";
import { isEmpty } from "./built-in-work.ts";
import type { Host } from "./host.ts";
import type { Work } from "./work.ts";

/** `work` is the claim as work for the writer. It is submitted again whenever there may be something to take. */
export async function untilClaimed(
  { runtime, writer, access }: Host,
  claim: CommandOperation,
  given: unknown,
  work: Work<unknown>,
): Promise<unknown> {
  const input = validateNow(claim.input, given, claim.name);
  const untilWork = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      const { hasWork, changed } = await look(
        { runtime, access },
        async (rows) => (await claim.hasWork?.(rows, input, [])) ?? false,
      );
      if (hasWork) return;
      await changed(signal);
    }
  };

  const ms = Number(propertyOf(input, "waitMs"));
  const signals = [runtime.closing, work.options.signal];
  return withTimeout({ ms, time: runtime.time, signals }, async (signal) => {
    runtime.tail.follow(signal);
    for (let tries = 0; ; tries++) {
      const result = await writer.submit(work);
      if (!isEmpty(result)) return result;
      // Work that is there and cannot be claimed, such as a poisoned row, must not make this spin.
      if (tries > 0) await backOff(tries, signal, leaseCheckMs);
      await untilWork(signal);
      throwIfAborted(work.options.signal);
      runtime.closing.throwIfAborted();
      if (signal.aborted) return result;
    }
  });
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
