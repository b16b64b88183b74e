import {
  type Awaitable,
  defaultScope,
  FoldworkError,
  field,
  hasCode,
  requireFunction,
  timeAfter,
  validateNow,
} from "@foldwork/events";
import { z } from "zod";
import { newHolder } from "../async/holder.ts";
import { KeepAlive, leaseCheckMs } from "../async/keep-alive.ts";
import { withShutdownTimeout } from "../async/outages.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import { admit, type Runtime } from "../runtime.ts";
import {
  currentPass,
  lowerFence,
  type Pass,
  passes,
  requireUnfenced,
  writeOutsideLog,
} from "../write/fence.ts";
import { submitWithRetry } from "../write/submit-with-retry.ts";
import type { Work } from "../write/work.ts";
import type { Writer } from "../write/writer.ts";

/** The options of `maintenance`. */
export interface MaintenanceOptions {
  /** How long the fence keeps blocking writes after its holder dies; 10,000 by default. */
  readonly leaseMs?: number;
}

const input = z.strictObject({ leaseMs: field.durationMs.default(10_000) });
let running = 0;

export async function maintenance<T>(
  runtime: Runtime,
  writer: Writer,
  work: (fence: { readonly signal: AbortSignal }) => Awaitable<T>,
  given: unknown = {},
): Promise<T> {
  admit(runtime);
  requireFunction(work, "maintenance");
  const { leaseMs } = validateNow(input, given, "maintenance");
  const { connection } = runtime;
  if (currentPass(connection.id)) {
    throw new FoldworkError("invalid_input", "maintenance was called inside maintenance");
  }
  const pass: Pass = { holder: newHolder(), storeId: connection.id };
  const life = childOf();
  const raised = writer.caughtUp().then(() => raise(runtime, pass.holder, leaseMs));
  let lowered: Promise<unknown> | undefined;
  // Register the service before the fence is up, so that closing the engine cannot leave the fence
  // behind.
  const service = {
    async stop(
      reason: unknown = new FoldworkError("closed", "the engine was closed"),
    ): Promise<void> {
      life.abort(reason);
      // If lowering the fence fails, it soon expires anyway.
      lowered ??= raised
        .catch(() => {})
        .then(() =>
          withShutdownTimeout((signal) =>
            submitWithRetry(writer, lowering(pass.holder), {
              until: { signal },
              report: stopIfGone,
            }),
          ),
        )
        .catch(() => {});
      await lowered;
      runtime.services.delete(service);
    },
  };
  runtime.services.add(service);
  running++;
  try {
    await raised;
    life.signal.throwIfAborted();
    return await passes.run(pass, () =>
      work({ signal: keepFenceAlive(runtime, pass, leaseMs, life.signal) }),
    );
  } finally {
    await service.stop(null);
    pass.storeId = undefined;
    if (--running === 0) passes.disable();
  }
}

export async function endMaintenance(runtime: Runtime, writer: Writer): Promise<boolean> {
  admit(runtime);
  return writer.submit(lowering());
}

/**
 * Raises or renews the fence. An expired fence that no write has lowered has yet to extend the
 * leases that it blocked, so the new fence keeps its start time.
 */
function raise(runtime: Runtime, holder: string, leaseMs: number): Promise<void> {
  return writeOutsideLog(runtime, (transaction) => {
    const now = runtime.time.of(transaction.state);
    const since = transaction.state.fence?.since ?? now;
    return transaction.setFence({ holder, since, expiresAt: timeAfter(now, leaseMs) });
  });
}

/** Keeps renewing the fence, and returns a signal that aborts when the fence is lost. */
function keepFenceAlive(
  runtime: Runtime,
  pass: Pass,
  leaseMs: number,
  life: AbortSignal,
): AbortSignal {
  // A fake timer, as in an application's tests, does not carry the pass in its async context.
  const renew = (): Promise<void> => passes.run(pass, () => raise(runtime, pass.holder, leaseMs));
  const fence = new KeepAlive(runtime.time, { leaseMs, renew }, life);
  const { signal } = fence;
  const checkFence = async (): Promise<void> => {
    const state = await runtime.connection.read(async (snapshot) => snapshot.state);
    requireUnfenced(state, runtime.time.of(state), pass);
    fence.confirm();
  };
  void (async () => {
    for (await sleep(leaseCheckMs, signal); !signal.aborted; await sleep(leaseCheckMs, signal)) {
      await checkFence().catch(
        (error: unknown) => hasCode(error, "lease_lost") && fence.abort(error),
      );
    }
  })();
  return signal;
}

/** Stops the retries if the store's file was deleted, since no fence is left to lower. */
function stopIfGone(failure: unknown): void {
  if (hasCode(failure, "storage") && failure.details.gone) throw failure;
}

/**
 * Creates the work that lowers the fence, and returns whether it did. With a `holder`, only that
 * holder's fence is lowered.
 */
function lowering(holder?: string): Work<boolean> {
  return {
    name: "maintenance",
    access: { scope: defaultScope, root: true },
    options: {},
    batching: "alone",
    purpose: "lower fence",
    async run(writeScope) {
      const { fence } = writeScope.batch.transaction.state;
      if (!fence || (holder ?? fence.holder) !== fence.holder) return false;
      await lowerFence(writeScope);
      return true;
    },
  };
}
