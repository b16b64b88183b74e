import { randomUUID } from "node:crypto";
import type { MigrationPolicy } from "@foldwork/engine/port";
import { format, needsMigration, requireFormat } from "@foldwork/engine/port";
import { FoldworkError, hasCode } from "@foldwork/events";
import { sql } from "drizzle-orm";
import { migrations } from "./migrations.ts";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { store } from "./schema.ts";
import type { Server } from "./server.ts";
import { lostStoreRow } from "./state.ts";
import { db, inline, inlineSelection, ownSchema } from "./statement.ts";
import { createKeyIndex, createMissingViews, missingViews, replaceFormat1Views } from "./views.ts";

interface Found {
  readonly schemaExists: boolean;
  readonly id: string | undefined;
  readonly applied: number;
  readonly foundFormat: number;
}

export interface Opened {
  readonly id: string;
  readonly foundFormat: number;
  readonly created: boolean;
}

/**
 * Brings the tables up to date. A new store also gets `views`. A store that is already up to date
 * is only read.
 */
export async function migrate(
  pipeline: PipelinedTransaction,
  {
    create,
    migration,
    views,
  }: { create: boolean; migration: MigrationPolicy; views: readonly string[] },
): Promise<Opened> {
  const { schema, place } = pipeline.target;
  const first = await inspect(pipeline);
  if (first.foundFormat < format && migration !== "always")
    throw needsMigration(place, first.foundFormat, "other processes may be using it");
  if (first.id !== undefined && first.applied >= migrations.length)
    return { id: first.id, foundFormat: first.foundFormat, created: false };
  if (first.id === undefined && !create)
    throw new FoldworkError("not_found", `${place} holds no store`);

  // A new store has no row to lock, so take an advisory lock. Then inspect again, since another
  // process may have migrated during the wait.
  await pipeline.write(inline(sql`select pg_advisory_xact_lock(1181707364, hashtext(${schema}))`));
  const { schemaExists, id = randomUUID(), applied, foundFormat } = await inspect(pipeline);
  if (applied >= migrations.length) return { id, foundFormat, created: false };
  if (!schemaExists) await pipeline.write(inline(sql`create schema ${sql.identifier(schema)}`));
  for (const text of migrations.slice(applied).flat()) await pipeline.write({ text });
  const count = { migrations: migrations.length };
  const created = applied === 0;
  const record = created
    ? db.insert(store).values({ id, format, ...count })
    : db.update(store).set(count);
  await pipeline.write(inline(record.getSQL()));
  await pipeline.write(createKeyIndex(schema));
  await (created ? createMissingViews(pipeline, views) : replaceFormat1Views(pipeline));
  return { id, foundFormat, created };
}

/**
 * Creates the views that a store lacks. The engine needs no views, so this does nothing if the role
 * may not create them.
 */
export async function addViews(server: Server, names: readonly string[]): Promise<void> {
  const mayCreate = db
    .select({
      may: sql<boolean>`current_setting('transaction_read_only') = 'off' and has_schema_privilege(oid, 'create')`,
    })
    .from(sql`pg_namespace where oid = ${ownSchema}`);
  const add = async (pipeline: PipelinedTransaction): Promise<void> => {
    if ((await missingViews(pipeline, names)).length === 0) return;
    if ((await pipeline.read(inlineSelection(mayCreate)))[0]?.may !== "t") return;
    // A writer also creates missing views, so take the log's lock.
    await pipeline.write({
      text: "set local lock_timeout = 500; select from foldwork_store for update",
    });
    await createMissingViews(pipeline, names);
  };
  // If a long write holds the lock, leave the views to this engine's own first write.
  await server.commitPlain(add).catch((error: unknown) => {
    if (!hasCode(error, "busy")) throw error;
  });
}

async function inspect(pipeline: PipelinedTransaction): Promise<Found> {
  const { schema, place } = pipeline.target;
  const survey = db
    .select({
      encoding: sql<string>`current_setting('server_encoding')`,
      namespace: sql<number | null>`min(n.oid)`,
      ours: sql<number>`count(*) filter (where relname = 'foldwork_store')`,
      relations: sql<number>`count(relname)`,
    })
    .from(sql`pg_namespace n left join pg_class on relnamespace = n.oid where nspname = ${schema}`);
  const [found] = await pipeline.read(inlineSelection(survey));
  const { encoding, namespace, ours, relations } = found ?? {};
  const refuse = (problem: string): FoldworkError =>
    new FoldworkError("invalid_input", `${place} ${problem}`);
  if (encoding !== "UTF8") throw refuse(`is encoded in ${encoding}; a store needs UTF8`);
  if (relations === "0")
    return { schemaExists: namespace !== null, id: undefined, applied: 0, foundFormat: format };
  if (ours === "0")
    throw refuse("holds tables, but not a Foldwork store; give the store a schema of its own");
  // Locking this table by its qualified name also makes the connection notice a new schema. The
  // rollback to the savepoint releases the lock, since a migration that held it while another one
  // waited would deadlock.
  await pipeline.write({ text: "savepoint inspect" });
  const own = db
    .select({ id: sql<string>`id`, format: sql<number>`format`, applied: sql<number>`migrations` })
    .from(sql`${sql.identifier(schema)}.${store}`);
  const [row] = await pipeline.read(inlineSelection(own));
  await pipeline.write({ text: "rollback to inspect" });
  if (!row) throw lostStoreRow();
  requireFormat(Number(row.format));
  return {
    schemaExists: true,
    id: row.id,
    applied: Number(row.applied),
    foundFormat: Number(row.format),
  };
}
