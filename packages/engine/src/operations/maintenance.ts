import {
  type Awaitable,
  FoldworkError,
  field,
  requireFunction,
  timeAfter,
  validateNow,
} from "@foldwork/events";
import { z } from "zod";
import { keepAlive, newHolder } from "../keep-alive.ts";
import { admit, type Runtime } from "../runtime.ts";
import { currentPass, type Pass, passes, writeOutsideLog } from "../write/fence.ts";
import type { Writer } from "../write/writer.ts";

/** What `maintenance` takes. */
export interface MaintenanceOptions {
  /** How long the fence outlives a holder that dies; 10,000 by default. */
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
  const { connection, time } = runtime;
  if (currentPass(connection.id)) {
    throw new FoldworkError("invalid_input", "maintenance was called inside maintenance");
  }
  const holder = newHolder();
  const raise = (): Promise<void> =>
    writeOutsideLog(runtime, (transaction) =>
      transaction.setFence({ holder, expiresAt: timeAfter(time.of(transaction.state), leaseMs) }),
    );
  await writer.caughtUp();
  await raise();

  const pass: Pass = { holder, storeId: connection.id };
  running++;
  return passes.run(pass, async () => {
    const fence = keepAlive(time, { leaseMs, renew: raise }, runtime.closing);
    const lower = async (reason: unknown): Promise<void> => {
      fence.abort(reason);
      await writer.caughtUp();
      // If this fails, the fence is down already, or another's, or soon lapses.
      await writeOutsideLog(runtime, (transaction) => transaction.setFence(null)).catch(() => {});
      runtime.services.delete(service);
    };
    const service = {
      stop: () => passes.run(pass, lower, new FoldworkError("closed", "the engine was closed")),
    };
    runtime.services.add(service);
    try {
      return await work({ signal: fence.signal });
    } finally {
      await lower(null);
      pass.storeId = undefined;
      if (--running === 0) passes.disable();
    }
  });
}
