import { type FoldworkError, isJsonObject } from "@foldwork/events";
import { parseRow } from "@foldwork/projections";

/** Why a projection or a consumer has stopped. */
export interface Fault {
  readonly code: string;
  readonly message: string;
  /** The `seq` of the event at which the projection or consumer stopped. */
  readonly seq?: number;
  readonly key?: unknown;
}

export function faultOf({ code, message, details: { seq, key } }: FoldworkError): Fault {
  return { code, message, key, seq: typeof seq === "number" ? seq : undefined };
}

/**
 * Parses a stored fault. A malformed one yields a placeholder, so that it cannot make the whole
 * status fail.
 */
export function storedFault(text: string | null): Fault | null {
  if (text === null) return null;
  const fault = parseRow(text);
  const damaged = { code: "corrupt", message: "it has stopped, and the stored reason is damaged" };
  return isJsonObject(fault) ? { ...damaged, ...fault } : damaged;
}
