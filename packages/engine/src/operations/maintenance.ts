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
    try {
      return await work({ signal: fence.signal });
    } finally {
      fence.abort(null);
      await writer.caughtUp();
      // If this fails, the fence is another's already or soon lapses.
      await writeOutsideLog(runtime, (transaction) => transaction.setFence(null)).catch(() => {});
      pass.storeId = undefined;
      if (--running === 0) passes.disable();
    }
  });
}
