import type { LoggedEvent } from "@foldwork/engine";

/** An attribute may hold neither control characters nor noncharacters. */
const unlawful = /[\p{Cc}\p{Noncharacter_Code_Point}]/gu;

/** The event as CloudEvents 1.0 in JSON. Its integers have 32 bits, so a `seq` is given as text. */
export function cloudEvent(event: LoggedEvent, storeId: string): object {
  const { seq, actor, meta } = event;
  return {
    specversion: "1.0",
    // After a failover a `seq` may be another event's, and a receiver drops an id that it has seen.
    id: `${seq}-${event.hash}`,
    source: `urn:uuid:${storeId}`,
    type: event.type,
    subject: attribute(event.stream),
    time: event.at,
    datacontenttype: "application/json",
    sequence: String(seq).padStart(16, "0"),
    transactionend: String(event.transactionEnd),
    dataversion: event.version,
    realm: attribute(event.realm),
    namespace: attribute(event.namespace),
    actor: actor === undefined ? undefined : attribute(actor),
    meta: meta === undefined ? undefined : JSON.stringify(meta).replace(unlawful, jsonEscape),
    data: event.data,
  };
}

function attribute(text: string): string {
  return text.replace(unlawful, encodeURIComponent);
}

function jsonEscape(character: string): string {
  const units = character.split("").map((unit) => unit.charCodeAt(0).toString(16));
  return units.map((unit) => `\\u${unit.padStart(4, "0")}`).join("");
}
