// An application's own Drizzle tables, for either dialect. Tests and their processes share them.
import * as pg from "drizzle-orm/pg-core";
import * as lite from "drizzle-orm/sqlite-core";
import { spendWith } from "./spending.js";

/** On PostgreSQL they are in a schema beside the store's. */
export function tablesAt(address) {
  const own = /schema=(\w+)/.exec(address)?.[1];
  const { text, integer } = own ? pg : lite;
  const table = own ? pg.pgSchema(`${own}_app`).table : lite.sqliteTable;
  const prefix = own ? `${own}_app.` : "";
  return {
    prefix,
    people: table("people", { id: text().primaryKey(), age: integer() }),
    totals: table("totals", { id: text().primaryKey(), cents: integer().notNull(), note: text() }),
  };
}

/** Makes the tables in a site that has a store. */
export async function createTables(site, { totals = true } = {}) {
  const tables = tablesAt(site.address);
  const { prefix } = tables;
  if (prefix) await site.sql(`create schema if not exists ${prefix.slice(0, -1)}`);
  await site.sql(
    `create table if not exists ${prefix}people (id text primary key, age integer check (age >= 0))`,
  );
  if (totals)
    await site.sql(
      `create table ${prefix}totals (id text primary key, cents integer not null check (cents < 100), note text)`,
    );
  return tables;
}

/** `spend`, written to `totals`. Each version has a note of its own. */
export function typedSpend({ totals }, { version = 1, ...options } = {}) {
  const row = ({ cents }, { key, realm }) => ({
    id: `${realm}/${key}`,
    cents,
    note: `v${version}`,
  });
  return spendWith({ version, table: { target: totals, row }, ...options });
}

/** Writes a row of `people` for each row that `typedSpend` writes to `totals`. */
export function typedPeople({ people }, { version = 1 } = {}) {
  const row = (_, { key, realm }) => ({ id: `${realm}/${key}` });
  return spendWith({ name: "people", version, table: { target: people, row } });
}
