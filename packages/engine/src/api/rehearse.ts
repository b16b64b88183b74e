import { FoldworkError, throwIfAborted, validateNow } from "@foldwork/events";
import type { LongOptions } from "../admin/long.ts";
import { longOptions, runLong } from "../admin/long.ts";
import { rehearseOn } from "../admin/rehearsal/rehearse.ts";
import type { RehearsalReport } from "../admin/rehearsal/report.ts";
import { childOf } from "../async/signals.ts";
import type { EngineOptions } from "./open-runtime.ts";
import { engineOptions, openRuntime } from "./open-runtime.ts";

/** The options of `rehearse`: those of `openEngine`, with the code that you are about to deploy. */
export interface RehearseOptions extends EngineOptions, LongOptions {}

const rehearseOptions = engineOptions.extend(longOptions.shape);

/**
 * Reports what this code would do to a store's rows, its live jobs and its schedules. It writes
 * nothing, runs no step, and neither creates nor migrates the store.
 */
export function rehearse(options: RehearseOptions): Promise<RehearsalReport> {
  return rehearseOnly(options, undefined);
}

/** Rehearses only these projections, for `foldwork rebuild --dry-run`. Not part of the public API. */
export async function rehearseOnly(
  options: RehearseOptions,
  names: readonly string[] | undefined,
): Promise<RehearsalReport> {
  const {
    signal: given,
    onProgress,
    ...settings
  } = validateNow(rehearseOptions, options, "rehearse");
  throwIfAborted(given);
  const life = childOf();
  const runtime = await openRuntime(settings, life.signal, "rehearsal", { migration: "never" });
  try {
    return await runLong(runtime, given, (signal) =>
      rehearseOn(runtime, settings.jobs, { signal, onProgress }, names),
    );
  } finally {
    life.abort(new FoldworkError("closed", "the rehearsal has ended"));
    await runtime.connection.close();
  }
}
