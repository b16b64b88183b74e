import {
  type Event,
  type EventDefinition,
  FoldworkError,
  isBuiltInType,
  misfitOf,
  upcastEvent,
} from "@foldwork/events";
import type { StubbedLog } from "../store/port.ts";
import { only } from "./read.ts";

/** A log that can tell which of its events were redacted. */
export type RedactableLog = Pick<StubbedLog, "events" | "stubs">;

/**
 * Returns the error for a user's event that, after its upcasts, does not fit its definition's
 * schema. The result is a promise only if the event does not fit. It then resolves with `undefined`
 * for a redacted event, which need not. Throws if the event cannot be upcast.
 */
export function findMisfit(
  log: RedactableLog,
  definition: EventDefinition,
  event: Event,
): Promise<FoldworkError | undefined> | undefined {
  const { data } = upcastEvent(definition, event);
  const misfit = isBuiltInType(definition.type) ? undefined : misfitOf(definition.schema, data);
  if (!misfit) return undefined;
  const { seq, type, version } = event;
  const remedy =
    version < definition.version
      ? "fix its upcast"
      : "raise the event's version, and add an upcast";
  const message = `event ${seq} (${type}) does not fit its schema: ${misfit.field} ${misfit.problem}; ${remedy}`;
  return log
    .stubs(only(seq))
    .then(([stub]) =>
      stub
        ? undefined
        : new FoldworkError("projection_failed", message, { seq, type, field: misfit.field }),
    );
}
