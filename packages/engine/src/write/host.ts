// Operations that need more than the log and its rows. They are on an engine, and not on a `tx`.

import { propertiesOf, validateNow } from "@foldwork/events";
import type { Call, Declaration } from "@foldwork/machines";
import type { Access } from "@foldwork/projections";
import { z } from "zod";
import { admit, type Runtime } from "../runtime.ts";
import { builtInOptions, type Options, readOptions } from "./options.ts";
import type { Work } from "./work.ts";
import type { Writer } from "./writer.ts";

export interface Host {
  readonly runtime: Runtime;
  readonly writer: Writer;
  readonly access: Access;
}

/** Submits a caller's command, in a span of its own if the engine traces. */
export function submitTraced<T>({ runtime: { tracing }, writer }: Host, work: Work<T>): Promise<T> {
  if (!tracing) return writer.submit(work);
  return tracing.command(work.name, work.access.scope, () =>
    writer.submit({ ...work, options: { ...work.options, trace: tracing.current() } }),
  );
}

export interface HostOperation<Own extends Host = Host, Valid = unknown, Result = unknown>
  extends Declaration<Valid, Result> {
  /** It appends no event, and so takes none of the `CommandOptions`. */
  readonly outsideLog?: true;
  /** It takes several transactions, and so no `requestId`. */
  readonly inBatches?: true;
  run(host: Own, input: Valid, options: Options): Promise<Result>;
}

export function hostOperation<Valid, Result, Own extends Host = Host>(
  declared: HostOperation<Own, Valid, Result>,
): HostOperation<Own, Valid, Result> {
  return declared;
}

/** The output of an operation whose method gives nothing. */
export const nothing = z.null().optional();

export function callingOn<Own extends Host>(host: Own): Call<HostOperation<Own>> {
  return async (operation, input, options) => {
    const { name, outsideLog } = operation;
    admit(host.runtime);
    const valid = validateNow(
      operation.input,
      outsideLog && options ? { ...propertiesOf(input), ...options } : input,
      name,
    );
    return host.runtime.outages.watch(
      operation.run(host, valid, readOptions(options, name, builtInOptions)),
    );
  };
}
