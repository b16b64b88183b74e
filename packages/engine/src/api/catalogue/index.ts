// The operations' descriptions, for the CLI and the HTTP handler. Importing this file does not load
// the engine.
import type { Form } from "./description.ts";

export { hasRight } from "../../access/roles.ts";

import { internals } from "@foldwork/events";
import type { Worker } from "../../workers/worker.ts";
import type { WorkerLoop } from "../../workers/worker-loop.ts";
import type { EngineInternals, ScopedEngine } from "../handle.ts";
import { operations } from "./data.js";
import type { OperationDescription } from "./description.ts";

export type { Exposed } from "../../access/exposure.ts";
export type * from "./description.ts";
export { operations };

/**
 * Parses a value as text or JSON, according to its form. Throws a SyntaxError for malformed JSON.
 */
export function readText(form: Form, text: string): unknown {
  if (form === "textOrWhole" && /^\d{1,15}$/.test(text)) return Number(text);
  return form === "json" || (form === "textOrList" && text.startsWith("["))
    ? JSON.parse(text)
    : text;
}
export {
  type CallByName,
  callerOf,
  defaultRetry,
  hasProperty,
  propertiesOf,
  propertyOf,
} from "@foldwork/events";

const byName = /* @__PURE__ */ new Map(operations.map((one) => [one.name, one]));

/**
 * Returns an operation's description. The operation may belong to a user's record family or
 * projection.
 */
export function descriptionOf(name: string): OperationDescription | undefined {
  return byName.get(name.replace(/^(records|projections)\..+(?=\.\w+$)/, "$1.{name}"));
}

export function internalsOf(engine: ScopedEngine): EngineInternals {
  return Reflect.get(engine, internals);
}

/** Resolves when a worker is idle, with the time at which its next work is due, if any. */
export function untilIdle(worker: Worker): Promise<string | undefined> {
  return (worker as Worker & Pick<WorkerLoop<never>, "untilIdle">).untilIdle();
}
