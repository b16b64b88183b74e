// Ends what a forgetting had to leave for later: a scrub that a reader held up, and a redaction whose
// cancelled work was still undoing its steps. Any engine that writes to the store takes it up.

import { AsyncResource } from "node:async_hooks";
import { hasCode } from "@foldwork/events";
import { runLong } from "../admin/long.ts";
import { forgottenIn, hasUnfinished, scrubFact } from "../log/forgotten.ts";
import { stateOf } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import { tryScrub } from "./scrub.ts";
import { resumeRedaction } from "./waiting.ts";

const pollMs = 500;

/** Its timer runs only while something waits, and does not keep the process alive. */
export function finishInBackground(host: Host): void {
  const { runtime } = host;
  let timer: NodeJS.Timeout | undefined;
  const finish = async (signal: AbortSignal): Promise<boolean> => {
    const state = await stateOf(runtime.connection);
    for (const waiting of forgottenIn(state).waiting ?? [])
      await resumeRedaction(host, waiting, signal);
    const owed = (await stateOf(runtime.connection)).facts[scrubFact];
    if (owed) await tryScrub(runtime, owed);
    return hasUnfinished(await stateOf(runtime.connection));
  };
  const look = async (): Promise<void> => {
    if (runtime.closing.aborted) return;
    const isWaiting = await runLong(runtime, undefined, finish).catch((error: unknown) => {
      if (!hasCode(error, "closed"))
        runtime.report(error, { kind: "forgetting", name: "redaction" });
      return true;
    });
    timer = undefined;
    if (isWaiting) runtime.onUnfinished?.();
  };
  // Whoever finds it may be inside a transaction's callback, which the timer must not inherit.
  const schedule = AsyncResource.bind((): void => {
    timer ??= setTimeout(look, pollMs).unref();
  });
  runtime.onUnfinished = () => void (runtime.closing.aborted || schedule());
  runtime.closing.addEventListener("abort", () => clearTimeout(timer));
}
