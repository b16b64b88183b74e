// Converts a query into the range of positions (encoded keys or index entries) that it selects.
import { FoldworkError, limits, quote, type Scope } from "@foldwork/events";
import type { Definition } from "./define.ts";
import { type Index, indexPrefix } from "./indexes.ts";
import {
  afterParts,
  beforeParts,
  checkTuple,
  comparePositions,
  encodePart,
  encodeTuple,
  type KeyPart,
  type Reach,
  scopePrefix,
  successor,
  type Tuple,
} from "./keys.ts";
import type { Range } from "./source.ts";

export interface Bounds<Part = KeyPart> {
  readonly gt?: Part;
  readonly gte?: Part;
  readonly lt?: Part;
  readonly lte?: Part;
}

export interface Selection extends Bounds {
  /** The index to use. Without an index, rows are selected by key. */
  readonly index?: string;
  readonly equals?: Tuple;
  readonly reach?: Reach;
}

export function findIndex(projection: Definition, name: string, reach: Reach): Index {
  const index = projection.indexes.find((candidate) => candidate.name === name);
  const owner = (): string => `projection ${quote(projection.name)}`;
  if (!index) {
    const names = Object.keys(projection.options.indexes ?? {}).join(", ") || "none";
    throw new FoldworkError(
      "invalid_input",
      `${owner()} has no index ${quote(name)}; it has: ${names}`,
    );
  }
  if (!index.reaches.includes(reach)) {
    const across = reach === "store" ? "realms" : "namespaces";
    throw new FoldworkError(
      "invalid_input",
      `index ${quote(name)} of ${owner()} serves one namespace at a time; declare it with across: "${across}"`,
    );
  }
  return index;
}

/** Returns the prefix that all the selected positions share. */
export function baseOf(projection: Definition, scope: Scope, selection: Selection): string {
  const { index, reach = "namespace" } = selection;
  if (index !== undefined) {
    return indexPrefix(findIndex(projection, index, reach), scope, reach) + equalsOf(selection);
  }
  if (reach !== "namespace" && (selection.equals?.length || isBounded(selection))) {
    throw new FoldworkError(
      "invalid_input",
      "keys are ordered within one namespace; select across namespaces with an index",
    );
  }
  return scopePrefix(scope, reach) + equalsOf(selection);
}

export function equalsOf({ equals = [] }: Selection): string {
  return encodeTuple(checkTuple(equals, "equals", limits.keyBytes));
}

export function isBounded({ gt, gte, lt, lte }: Bounds): boolean {
  return gt !== undefined || gte !== undefined || lt !== undefined || lte !== undefined;
}

export function rangeOf(base: string, bounds: Bounds): Range {
  if (!isBounded(bounds)) return { from: base, to: base + afterParts };
  const at = (part: KeyPart): string => {
    checkTuple([part], "a bound", limits.keyBytes);
    return base + encodePart(part);
  };
  const { gt, gte, lt, lte } = bounds;
  let range: Range = { from: base + beforeParts, to: base + afterParts };
  if (gte !== undefined) range = narrow(range, { from: at(gte) });
  if (gt !== undefined) range = narrow(range, { from: at(gt) + afterParts });
  if (lte !== undefined) range = narrow(range, { to: at(lte) + afterParts });
  if (lt !== undefined) range = narrow(range, { to: at(lt) });
  return range;
}

/**
 * Returns the part of `range` that follows `position` in scan order. With `inclusive`, `position`
 * itself is included.
 */
export function rest(
  range: Range,
  position: string,
  descending: boolean,
  inclusive = false,
): Range {
  const bound = descending === inclusive ? successor(position) : position;
  return narrow(range, descending ? { to: bound } : { from: bound });
}

function narrow(range: Range, { from = range.from, to = range.to }: Partial<Range>): Range {
  return {
    from: comparePositions(from, range.from) > 0 ? from : range.from,
    to: comparePositions(to, range.to) < 0 ? to : range.to,
  };
}
