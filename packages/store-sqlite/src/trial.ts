// Tries rows against a table's constraints, in a copy of its definition in a temporary database.
import type { StatementRunner, TableTrial, Verdict } from "@foldwork/engine/port";
import { messageOf } from "@foldwork/events";
import type { Database } from "better-sqlite3";
import { DrizzleQueryError, sql } from "drizzle-orm";
import { type BaseSQLiteDatabase, getTableConfig, type SQLiteTable } from "drizzle-orm/sqlite-core";
import { loadDriver } from "./driver.ts";

type Db = BaseSQLiteDatabase<"async", unknown, Record<string, unknown>>;

interface Reference {
  readonly id: number;
  readonly parent: string;
  readonly own: string;
  readonly theirs: string;
}

export async function beginTrial(
  table: SQLiteTable,
  databaseOn: (lender: StatementRunner) => Db,
  lender: StatementRunner,
  skipped: readonly string[],
): Promise<TableTrial> {
  const { name } = getTableConfig(table);
  const real = databaseOn(lender);
  const definitions = await real.all<{ sql: string }>(
    sql`select sql from sqlite_schema where tbl_name = ${name} collate nocase and type in ('table', 'index') and sql is not null order by type desc`,
  );
  const references = await real.all<Reference>(sql`
    select id, "table" as parent, "from" as own,
      coalesce("to", (select name from pragma_table_info("table") where pk = seq + 1)) as theirs
    from pragma_foreign_key_list(${name})`);
  const checked = references.filter(
    ({ parent }) => !skipped.some((one) => one.toLowerCase() === parent.toLowerCase()),
  );
  const client: Database = new (await loadDriver())("");
  client.exec("pragma foreign_keys = off; begin");
  for (const definition of definitions) client.exec(definition.sql);
  const copy = databaseOn({ ...lender, statement: async (_, use) => use(client as never) });
  const returned = Object.fromEntries([
    ["one", sql`1`],
    ...checked.map(({ own }) => [`.${own}`, sql`${sql.identifier(own)}`]),
  ]);

  async function tryRow(row: Readonly<Record<string, unknown>>): Promise<Verdict> {
    let stored: Record<string, unknown> | undefined;
    try {
      [stored] = await copy.insert(table).values(row).returning(returned);
    } catch (error) {
      return { refusal: messageOf(error instanceof DrizzleQueryError ? error.cause : error) };
    }
    for (const { id, parent } of checked) {
      const parts = checked
        .filter((one) => one.id === id)
        .map(({ own, theirs }) => ({ theirs, value: stored?.[`.${own}`] ?? null }));
      if (parts.some(({ value }) => value === null)) continue;
      const equal = sql.join(
        parts.map(({ theirs, value }) => sql`${sql.identifier(theirs)} = ${value}`),
        sql` and `,
      );
      if (!(await real.get(sql`select 1 from ${sql.identifier(parent)} where ${equal}`)))
        return { refusal: `its foreign key names no row of ${parent}` };
    }
    return {};
  }

  return {
    async add(rows) {
      const verdicts: Verdict[] = [];
      for (const row of rows) verdicts.push(await tryRow(row));
      return verdicts;
    },
    close: () => void client.close(),
  };
}
