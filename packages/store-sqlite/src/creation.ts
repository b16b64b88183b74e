// Generates the SQL that creates a Drizzle table, for the test kit. Applications create their
// tables with their own migrations.
import { is, SQL, sql } from "drizzle-orm";
import {
  getTableConfig,
  type SQLiteColumn,
  type SQLiteDialect,
  type SQLiteTable,
} from "drizzle-orm/sqlite-core";

/**
 * Returns the statements that create a table and its unique indexes. Foreign keys are left out,
 * since the tables that they refer to may not exist.
 */
export function creationOf(table: SQLiteTable, dialect: SQLiteDialect): string[] {
  const { name, columns, primaryKeys, uniqueConstraints, checks, indexes } = getTableConfig(table);
  const listed = (parts: readonly (SQL | SQLiteColumn)[]): SQL => sql.join([...parts], sql`, `);
  const parts = [
    ...columns.map(columnOf),
    ...primaryKeys.map((key) => sql`primary key (${listed(key.columns)})`),
    ...uniqueConstraints.map((one) => sql`unique (${listed(one.columns)})`),
    ...checks.map(({ value }) => sql`check (${value})`),
  ];
  const unique = indexes
    .map(({ config }) => config)
    .filter((index) => index.unique)
    .map(
      (index) =>
        sql`create unique index if not exists ${sql.identifier(index.name)} on ${sql.identifier(name)} (${listed(index.columns)})${index.where ? sql` where ${index.where}` : sql``}`,
    );
  // Drizzle's "indexes" mode writes each column without its table's name.
  return [
    sql`create table if not exists ${sql.identifier(name)} (${listed(parts)})`,
    ...unique,
  ].map((statement) => dialect.sqlToQuery(statement.inlineParams(), "indexes").sql);
}

function columnOf(column: SQLiteColumn): SQL {
  const parts = [sql`${column} ${sql.raw(column.getSQLType())}`];
  if (column.primary) parts.push(sql`primary key`);
  if (column.notNull) parts.push(sql`not null`);
  if (column.isUnique) parts.push(sql`unique`);
  if (column.default !== undefined)
    parts.push(
      sql`default (${is(column.default, SQL) ? column.default : sql.param(column.default, column)})`,
    );
  const { as: generated } = column.generated ?? {};
  if (generated !== undefined)
    parts.push(
      sql`generated always as (${typeof generated === "function" ? generated() : generated})`,
    );
  return sql.join(parts, sql` `);
}
