// What the command and the HTTP handler know of the operations. It loads nothing of the engine.
import type { Form } from "./description.ts";

export { hasRight } from "../../access/roles.ts";
export { operations } from "./data.js";
export type * from "./description.ts";

/** Reads text or JSON, as the form says. It throws a SyntaxError for what should be JSON and is not. */
export function readText(form: Form, text: string): unknown {
  if (form === "textOrWhole" && /^\d{1,15}$/.test(text)) return Number(text);
  return form === "json" || (form === "textOrList" && text.startsWith("["))
    ? JSON.parse(text)
    : text;
}
export {
  defaultRetry,
  hasProperty,
  propertiesOf,
  propertyOf,
  waitsUpToTimeout,
} from "@foldwork/events";
