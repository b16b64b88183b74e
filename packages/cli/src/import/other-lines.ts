// The lines that make no item, such as tombstones, memories and headers. An export gives them back.

import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Reached } from "../session.ts";
import { type Fields, isObject } from "./fields.ts";

export type OtherLines = ReadonlyMap<string, Fields>;

/** Begins the id of a line that stands for no issue. */
const mark = "~";

export const isIssueId = (id: string): boolean => !id.startsWith(mark);

/** A tombstone has the id of its issue, so that forgetting the issue takes it too. */
export function idOfOther(line: Fields, isTombstone: boolean): string {
  if (isTombstone && line.id !== undefined) return String(line.id);
  if ("_schema" in line) return `${mark}header`;
  const name = JSON.stringify(line.key ?? line.id ?? line);
  const short = name.length > 60 ? hash("sha256", name).slice(0, 16) : (line.key ?? name);
  return `${mark}${String(line._type).slice(0, 40)}/${short}`;
}

export async function otherLinesIn(view: Pick<Reached, "events">): Promise<OtherLines> {
  const { LineKept } = await import("../engine.ts");
  const lines = new Map<string, Fields>();
  for await (const { data } of view.events({ types: [LineKept], acceptGaps: true })) {
    if (isObject(data.line)) lines.set(data.id, data.line);
    else lines.delete(data.id);
  }
  return lines;
}

/** What `items.import` takes as `otherLines`, to turn the ones into the others. */
export function changesBetween(
  before: OtherLines,
  after: OtherLines,
): { id: string; line: Fields | null }[] {
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((id) => !isDeepStrictEqual(before.get(id), after.get(id)))
    .map((id) => ({ id, line: after.get(id) ?? null }));
}
