import type { LoggedEvent } from "@foldwork/engine";

/** The characters that a CloudEvents attribute may not hold: controls and noncharacters. */
const disallowed = /[\p{Cc}\p{Noncharacter_Code_Point}]/gu;

/**
 * Converts an event to CloudEvents 1.0 JSON. CloudEvents integers have 32 bits, so `seq` is a
 * string.
 */
export function cloudEvent(event: LoggedEvent, storeId: string): object {
  const { seq, actor, meta } = event;
  return {
    specversion: "1.0",
    // The id includes the hash because after a failover a `seq` may belong to a different event,
    // and a receiver drops an id that it has seen.
    id: `${seq}-${event.hash}`,
    source: `urn:uuid:${storeId}`,
    type: event.type,
    subject: attribute(event.stream),
    time: event.at,
    datacontenttype: "application/json",
    sequence: String(seq).padStart(16, "0"),
    transactionend: String(event.transactionEnd),
    dataversion: event.version,
    imported: event.imported,
    cause: event.cause?.toString(),
    realm: attribute(event.realm),
    namespace: attribute(event.namespace),
    actor: actor === undefined ? undefined : attribute(actor),
    meta: meta === undefined ? undefined : JSON.stringify(meta).replace(disallowed, jsonEscape),
    data: event.data,
  };
}

function attribute(text: string): string {
  return text.replace(disallowed, encodeURIComponent);
}

function jsonEscape(character: string): string {
  const units = character.split("").map((unit) => unit.charCodeAt(0).toString(16));
  return units.map((unit) => `\\u${unit.padStart(4, "0")}`).join("");
}
