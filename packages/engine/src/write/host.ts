// Defines operations that need more than the log and its rows. An engine has them, but a `tx` does
// not.

import type { Declaration } from "@foldwork/machines";
import type { Access } from "@foldwork/projections";
import { z } from "zod";
import type { Announced } from "../read/roster.ts";
import type { Runtime } from "../runtime.ts";
import type { Options } from "./options.ts";
import type { Recorder } from "./report-recorder.ts";
import type { Work } from "./work.ts";
import type { Writer } from "./writer.ts";

/** An open engine, together with the access of one handle on it. */
export interface Host {
  readonly runtime: Runtime;
  readonly writer: Writer;
  readonly recorder: Recorder;
  /** Lists a running worker, and returns the function that takes it off the list. */
  readonly heartbeat: { join(worker: Announced): () => Promise<void> };
  /** The handle's scope, and whether it may reach beyond that. */
  readonly access: Access;
}

/** An operation that runs outside the writer, and submits its own writes if it has any. */
export interface EngineOperation<Valid = unknown, Result = unknown>
  extends Declaration<Valid, Result> {
  readonly onEngine: true;
  /** The command appends no event, and so takes none of the `CommandOptions`. */
  readonly outsideLog?: true;
  run(host: Host, input: Valid, options: Options): Promise<Result>;
}

export function engineOperation<Valid, Result>(
  declared: Omit<EngineOperation<Valid, Result>, "onEngine">,
): EngineOperation<Valid, Result> {
  return { ...declared, onEngine: true };
}

/** The output schema of an operation whose method returns nothing. */
export const nothing = z.null().optional();

/** Submits a caller's command to the writer, in a span of its own if the engine traces. */
export function submitTraced<T>({ runtime: { tracing }, writer }: Host, work: Work<T>): Promise<T> {
  if (!tracing) return writer.submit(work);
  return tracing.command(work.name, work.access.scope, () =>
    writer.submit({ ...work, options: { ...work.options, trace: tracing.current() } }),
  );
}
