// Keeps the lines that create no item, such as tombstones, memories and headers, so that an export
// can reproduce them.

import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { EngineOrClient } from "../session.ts";
import { type Fields, isObject, printed } from "./fields.ts";

export type OtherLines = ReadonlyMap<string, Fields>;

/** The prefix of the id of a line that does not represent an issue. */
const mark = "~";

export const isIssueId = (id: string): boolean => !id.startsWith(mark);

/**
 * The id under which a line that creates no item is kept. A tombstone uses its issue's id, so that
 * forgetting the issue removes the tombstone too.
 */
export function idOfOther(line: Fields, isTombstone: boolean): string {
  if (isTombstone && line.id !== undefined) return printed(line.id);
  if ("_schema" in line) return `${mark}header`;
  const name = JSON.stringify(line.key ?? line.id ?? line);
  const short = name.length > 60 ? hash("sha256", name).slice(0, 16) : printed(line.key ?? name);
  return `${mark}${printed(line._type).slice(0, 40)}/${short}`;
}

export async function otherLinesIn(view: Pick<EngineOrClient, "events">): Promise<OtherLines> {
  const { LineKept } = await import("../engine.ts");
  const lines = new Map<string, Fields>();
  for await (const { data } of view.events({ types: [LineKept], acceptGaps: true })) {
    if (isObject(data.line)) lines.set(data.id, data.line);
    else lines.delete(data.id);
  }
  return lines;
}

/** The `otherLines` option of `items.import` that turns `before` into `after`. */
export function changesBetween(
  before: OtherLines,
  after: OtherLines,
): { id: string; line: Fields | null }[] {
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((id) => !isDeepStrictEqual(before.get(id), after.get(id)))
    .map((id) => ({ id, line: after.get(id) ?? null }));
}
