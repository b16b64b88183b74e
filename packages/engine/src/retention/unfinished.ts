// Finishes the work that a redaction or an erasure had to defer: a scrub that a reader blocked, or
// a redaction whose cancelled work was still undoing its steps. Any engine that writes to the store
// picks this work up.

import { AsyncResource } from "node:async_hooks";
import { hasCode } from "@foldwork/events";
import { runLong } from "../admin/long.ts";
import { forgottenIn, hasUnfinished, scrubFact } from "../log/forgotten.ts";
import { stateOf } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import { tryScrub } from "./scrub.ts";
import { resumeRedaction } from "./waiting.ts";

const pollMs = 500;

/**
 * Installs `runtime.onUnfinished`, which polls until no deferred work is left. The timer does not
 * keep the process alive.
 */
export function finishInBackground(host: Host): void {
  const { runtime } = host;
  let timer: NodeJS.Timeout | undefined;
  const finish = async (signal: AbortSignal): Promise<boolean> => {
    const state = await stateOf(runtime.connection);
    for (const waiting of forgottenIn(state).waiting ?? [])
      await resumeRedaction(host, waiting, signal);
    const pendingStep = (await stateOf(runtime.connection)).facts[scrubFact];
    if (pendingStep) await tryScrub(runtime, pendingStep);
    return hasUnfinished(await stateOf(runtime.connection));
  };
  const poll = async (): Promise<void> => {
    if (runtime.closing.aborted) return;
    const isWaiting = await runLong(runtime, undefined, finish).catch((error: unknown) => {
      if (!hasCode(error, "closed"))
        runtime.report(error, { kind: "forgetting", name: "redaction" });
      return true;
    });
    timer = undefined;
    if (isWaiting) runtime.onUnfinished?.();
  };
  // The caller may be inside a transaction's callback, whose async context the timer must not
  // inherit.
  const schedule = AsyncResource.bind((): void => {
    timer ??= setTimeout(poll, pollMs).unref();
  });
  runtime.onUnfinished = () => void (runtime.closing.aborted || schedule());
  runtime.closing.addEventListener("abort", () => clearTimeout(timer));
}
