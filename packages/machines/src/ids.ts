import { v7 } from "uuid";
import type { Core } from "./built-in.ts";

/** A UUIDv7 on the store's clock. The head breaks ties, so ids of one millisecond keep their order. */
export function newId({ now, rows }: Core): string {
  return v7({ msecs: Math.max(0, Date.parse(now)), seq: rows.source.head % 2 ** 32 });
}
