// Queries all realms with an index that spans only the namespaces of one realm, by merging one
// range per realm. Such queries are rare, so writes do not pay for store-wide index entries.

import type { Frozen } from "@foldwork/events";
import type { AnyProjection, Projection } from "./define.ts";
import { definitionOf } from "./define.ts";
import type { Key, Reach } from "./keys.ts";
import { comparePositions } from "./keys.ts";
import { collect, merge } from "./paging.ts";
import type { Selection } from "./ranges.ts";
import type { Group, Hit, Rows, Scan } from "./rows.ts";
import { summed } from "./rows.ts";

/**
 * Separates a position from the realm appended to it. A space sorts before any character that could
 * extend a position.
 */
const realmSeparator = " ";

/** The size of each realm's first page. It is small, since most rows may never be returned. */
const firstPageSize = 8;

/**
 * Returns a reader for each realm that a query of this reach covers, and the reach to use in each.
 */
export async function eachRealm(
  rows: Rows,
  projection: AnyProjection,
  reach: Reach,
): Promise<{ realms: Rows[]; reach: Reach }> {
  if (reach !== "store") return { realms: [rows], reach };
  const scopes = await collect(rows.scopes(projection, reach, "realm"));
  return { realms: scopes.map((scope) => rows.within(scope)), reach: "realm" };
}

/** Like `rows.scan`, but can span all realms with an index that serves one realm at a time. */
export async function* scanRealms<Row, Indexes, K extends Key>(
  rows: Rows,
  projection: Projection<Row, Indexes, K>,
  scan: Scan,
): AsyncGenerator<Hit<Frozen<Row>, K>, void> {
  const { index, after, descending = false } = scan;
  const served = definitionOf(projection).indexes.find(({ name }) => name === index)?.reaches;
  if (scan.reach !== "store" || !served?.includes("realm") || served.includes("store")) {
    return yield* rows.scan(projection, scan);
  }
  const cut = after?.lastIndexOf(realmSeparator) ?? 0;
  async function* inRealm(own: Rows): AsyncGenerator<Hit<Frozen<Row>, K>, void> {
    const suffix = realmSeparator + Buffer.from(own.scope.realm).toString("hex");
    // Two realms may each have a hit at one position, and the cursor may lie between them.
    const order = comparePositions(suffix, after?.slice(cut) ?? suffix);
    const from = { after: after?.slice(0, cut), inclusive: order === (descending ? -1 : 1) };
    const hits = own.scan(projection, {
      ...scan,
      ...from,
      reach: "realm",
      expected: firstPageSize,
    });
    for await (const hit of hits) yield { ...hit, position: hit.position + suffix };
  }
  yield* merge((await eachRealm(rows, projection, "store")).realms.map(inRealm), descending);
}

/** Like `rows.count`, but can span all realms with an index that serves one realm at a time. */
export async function countRealms(
  rows: Rows,
  projection: AnyProjection,
  selection: Selection,
): Promise<number> {
  const { realms, reach } = await eachRealm(rows, projection, selection.reach ?? "namespace");
  let count = 0;
  for (const own of realms) count += await own.count(projection, { ...selection, reach });
  return count;
}

/** Like `rows.groups`, but can span all realms with an index that serves one realm at a time. */
export async function* groupRealms(
  rows: Rows,
  projection: AnyProjection,
  scan: Scan & { index: string },
): AsyncGenerator<Group, void> {
  const { realms, reach } = await eachRealm(rows, projection, scan.reach ?? "namespace");
  yield* summed(
    realms.map((own) => own.groups(projection, { ...scan, reach })),
    scan.descending,
  );
}
