// Three typed tables, each with a foreign key to the one before it.
import * as pg from "drizzle-orm/pg-core";
import * as lite from "drizzle-orm/sqlite-core";
import { defineEvent, defineProjection, remove, replace } from "foldwork";
import { z } from "zod";

export const levels = ["customers", "orders", "lines"];

const Changed = defineEvent({
  type: "row.changed",
  schema: z.object({
    level: z.string(),
    id: z.string(),
    row: z.object({ parent: z.string().nullable(), note: z.string() }).nullable(),
  }),
  stream: ({ level, id }) => `${level}/${id}`,
  subject: ({ id }) => id,
  redact: (data) => ({
    ...data,
    row: data.row && { ...data.row, note: "redacted" },
  }),
});

const Purged = defineEvent({
  type: "row.purged",
  schema: z.object({ id: z.string(), hides: z.boolean() }),
  stream: () => "purges",
});

export const dropEverywhere = (id) => Purged.of({ id, hides: false });
/** The projections keep these rows, and leave them out of their typed tables. */
export const hideEverywhere = (id) => Purged.of({ id, hides: true });
export const put = (level, id, parent = null, note = "") =>
  Changed.of({ level, id, row: { parent, note } });
export const drop = (level, id) => Changed.of({ level, id, row: null });

/** Makes the tables in a site that has a store. `onDelete` is the action of both foreign keys. */
export async function linkedTables(site, onDelete) {
  const own = site.schema && `${site.schema}_app`;
  const { text } = own ? pg : lite;
  const table = own ? pg.pgSchema(own).table : lite.sqliteTable;
  const prefix = own ? `${own}.` : "";
  if (own) await site.sql(`create schema ${own}`);

  async function create() {
    for (const [place, level] of levels.entries()) {
      const key = place > 0 ? `references ${prefix}${levels[place - 1]} on delete ${onDelete}` : "";
      await site.sql(
        `create table ${prefix}${level} (id text primary key, parent text ${key}, note text)`,
      );
    }
  }
  await create();

  const tables = Object.fromEntries(
    levels.map((level) => [
      level,
      table(level, { id: text().primaryKey(), parent: text(), note: text() }),
    ]),
  );
  const projection = (level, options) =>
    defineProjection({
      name: level,
      version: 1,
      initial: () => ({ parent: null, note: "" }),
      table: {
        target: tables[level],
        row: (row, { key }) => (row.note === "hidden" ? undefined : { id: key, ...row }),
      },
      ...options,
    })
      .on(Changed, {
        key: ({ data }) => (data.level === level ? data.id : undefined),
        reduce: (_, { data }) => (data.row ? replace(data.row) : remove),
      })
      .on(Purged, {
        key: ({ data }) => data.id,
        reduce: (row, { data }) => (data.hides ? replace({ ...row, note: "hidden" }) : remove),
      });
  const rowsOf = async (level) =>
    (await site.sql(`select * from ${prefix}${level} order by id`)).map(({ id, parent, note }) =>
      [id, parent, note].filter(Boolean).join(" "),
    );
  return { prefix, tables, create, projection, contents: () => Promise.all(levels.map(rowsOf)) };
}
