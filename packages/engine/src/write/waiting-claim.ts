// A claim that waits for work. Like an idle worker, it only reads while it waits.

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

/**
 * Submits the claim, `work`, whenever there may be something to claim, until it succeeds or
 * `waitMs` has passed.
 */
export async function untilClaimed(
  { runtime, writer, access }: Host,
  claim: CommandOperation,
  given: unknown,
  work: Work<unknown>,
): Promise<unknown> {
  const input = validateNow(claim.input, given, claim.name);
  const untilWork = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      const { hasWork, changed } = await pollForWork(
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
      // Back off, so that work that exists but cannot be claimed, such as a poisoned row, does not
      // cause a busy loop.
      if (tries > 0) await backOff(tries, signal, leaseCheckMs);
      await untilWork(signal);
      throwIfAborted(work.options.signal);
      runtime.closing.throwIfAborted();
      if (signal.aborted) return result;
    }
  });
}

interface PollResult {
  readonly hasWork: boolean;
  /** The time at which `hasWork` may change without any write. */
  readonly changesAt: string | undefined;
  /** Resolves when the answer may have changed, so that it is worth polling again. */
  changed(signal: AbortSignal): Promise<void>;
}

/** Polls for work once, by running `ask` on a current snapshot. */
export async function pollForWork(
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
      // Pause for as long as the poll took, up to a second, so that on a busy log polling takes at
      // most about half the time.
      if (tookMs > 1) await sleep(Math.min(tookMs, 1000), signal);
      await untilChanged(runtime, access, seen, head, signal);
    },
  };
}
