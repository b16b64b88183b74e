// Runs many small reads of several tables as one statement, which can be sent together with BEGIN.

import {
  type IndexedRow,
  inlineBytes,
  type Prefetch,
  type Prefetched,
} from "@foldwork/engine/port";
import { sql } from "drizzle-orm";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { catalog, entries, events, rows } from "./schema.ts";
import { columnsOf, slot, statement, unnest } from "./statement.ts";

const probeTypes = {
  name: "text",
  version: "int4",
  of: "text",
  from: "text",
  to: "text",
  limit: "int4",
  ifMoved: "bool",
};
const small = sql`case when octet_length(r."row") <= ${sql.raw(String(inlineBytes))} then r."row" end`;

const probe = statement(
  () => sql`
    select p.place, found.*
    from ${unnest(probeTypes)} with ordinality p(name, version, kind, first, beyond, most, if_moved, place)
    cross join lateral (
      select id from ${catalog} where name = p.name and version = p.version and not shadow limit 1
    ) t
    left join lateral (
      (select r.id as entry, r.id as wanted, r.realm, r.namespace, r.key, ${small}
       from ${rows} r
       where p.kind = 'rows' and r.table_id = t.id and r.id >= p.first and r.id < p.beyond
       order by r.id limit p.most)
      union all
      (select e.entry, e.id, r.realm, r.namespace, r.key, ${small}
       from ${entries} e
       left join lateral (select * from ${rows} where table_id = t.id and id = e.id limit 1) r on true
       where p.kind = 'entries' and e.table_id = t.id and e.entry >= p.first and e.entry < p.beyond
       order by e.entry limit p.most)
    ) found on true
    where not p.if_moved or (select max(seq) from ${events}) <> ${slot("head")}::int8`,
);

type Answer = [
  place: string,
  entry: string | null,
  id: string,
  realm: string,
  namespace: string,
  key: string,
  row: string | null,
];

export async function sendPrefetch(
  pipeline: PipelinedTransaction,
  prefetch: Prefetch | undefined,
): Promise<Prefetched> {
  if (!prefetch?.probes.length) return [];
  const { head, probes } = prefetch;
  const answers = (await pipeline.readRaw(
    probe({ head, ...columnsOf(probes, probeTypes) }),
  )) as Answer[];
  const prefetched: (IndexedRow[] | undefined)[] = [];
  const incomplete: number[] = [];
  for (const [place, entry, id, realm, namespace, key, row] of answers) {
    const at = Number(place) - 1;
    prefetched[at] ??= [];
    if (entry === null) continue;
    if (row === null) incomplete.push(at);
    else prefetched[at].push({ entry, id, found: { id, realm, namespace, key, row } });
  }
  for (const at of incomplete) prefetched[at] = undefined;
  return prefetched;
}
