// A projection's SQL view shares its namespace with the user's own tables, views and indexes.
import { type CatalogEntry, tablePrefix } from "@foldwork/engine/port";
import { FoldworkError, quote } from "@foldwork/events";
import { sql } from "drizzle-orm";
import { isShared } from "./migrate.ts";
import type { Db } from "./statement.ts";

const columns = "realm, namespace, key ->> '$' as key, row";

interface SchemaObject {
  readonly type: string;
  readonly name: string;
  readonly sql: string;
}

/** Points the view at a table, or drops the view. Any other object with that name is left alone. */
export function setView(db: Db, name: string, entry: CatalogEntry | undefined): void {
  // A shared file gets no views: the application may want the name, and `drizzle-kit push` fails on
  // a view that its filter hides.
  if (isShared(db.$client)) return;
  const existing = find(db, name);
  if (existing && isOurs(existing)) db.run(sql`drop view ${sql.identifier(name)}`);
  else if (existing && entry) throw clash(name, existing);
  if (!entry) return;
  // The ids from "~" on are those of the private copies that lookups read.
  const rows = sql.identifier(`${tablePrefix(entry)}_rows`);
  db.run(
    sql`create view ${sql.identifier(name)} as select ${sql.raw(columns)} from ${rows} where id < '~'`,
  );
}

function find(db: Db, name: string): SchemaObject | undefined {
  // Try two pragmas first: they look a name up directly, ignoring case, whereas `sqlite_schema` can
  // only be scanned.
  const has = (pragma: string): boolean =>
    db.all(sql`pragma ${sql.raw(pragma)}(${sql.identifier(name)})`).length > 0;
  if (!has("table_list") && !has("index_info")) return undefined;
  return db.get(
    sql`select type, name, sql from sqlite_schema where name = ${name} collate nocase and type != 'trigger'`,
  );
}

/**
 * Whether Foldwork created this view. SQLite stores the SQL that created each object.
 * The views of formats 1 and 2 have no condition.
 */
function isOurs({ name, sql: text }: SchemaObject): boolean {
  const start = `CREATE VIEW "${name}" as select ${columns} from `;
  const [, table] =
    /^"foldwork_\d+_(.+)_rows"(?: where id < '~')?$/.exec(text.slice(start.length)) ?? [];
  return text.startsWith(start) && table !== undefined && name.startsWith(table);
}

function clash(projection: string, { type, name }: SchemaObject): FoldworkError {
  return new FoldworkError(
    "conflict",
    `projection ${quote(projection)} needs its name for a SQL view, but the ${type} ${quote(name)} has it and is not Foldwork's; rename one of them`,
    { projection },
  );
}
