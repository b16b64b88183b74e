// What a store provides for the application's own tables.

import type { Awaitable } from "@foldwork/events";
import { FoldworkError, hasCode } from "@foldwork/events";
import {
  Column,
  createTableRelationsHelpers,
  extractTablesRelationalConfig,
  getTableColumns,
  is,
  Param,
  type RelationalSchemaConfig,
  SQL,
  StringChunk,
  Table,
  type TablesRelationalConfig,
} from "drizzle-orm";
import { z } from "zod";
import type { Connection } from "./port.ts";

/** Says in which transaction a Drizzle database runs its statements. */
export interface Lender {
  statement<T>(text: string, use: (client: never) => Awaitable<T>): Promise<T>;
  /** For Drizzle's own `transaction`. The callback gets the database of the inner one. */
  transaction<T>(use: (db: never) => Promise<T>): Promise<T>;
}

export interface Application {
  /** As the store was opened with, or as `useCasing` has set it. */
  readonly casing: DrizzleOptions["casing"];
  useCasing(casing: Casing): void;
  /** Whether a block comment in this dialect may hold another. */
  readonly nestsComments: boolean;
  /** The statements that create a Drizzle table, without its foreign keys. Only the test kit's store has this. */
  creationOf?(table: unknown): string[];
  /** A Drizzle database of the store's dialect. */
  database(lender: Lender): unknown;
  /** Gives nothing for what is not a Drizzle table of the store's dialect. */
  describe(table: unknown): { readonly name: string; readonly key: readonly Column[] } | undefined;
}

/** The part of Drizzle's own configuration that `tx.db`, `engine.db` and typed tables use. */
export interface DrizzleOptions {
  /** Your tables and relations, for `db.query`. */
  readonly schema?: Readonly<Record<string, unknown>>;
  /** The store remembers it for those who open it without one, such as the command. `null` makes it forget. */
  readonly casing?: Casing | null;
}

export type Casing = "snake_case" | "camelCase";

export const drizzleOptions: z.ZodType<DrizzleOptions> = z
  .strictObject({
    // A module's namespace is not a plain object, which `z.record` asks for.
    schema: z.custom<Record<string, unknown>>((schema) => Object(schema) === schema).optional(),
    casing: z.enum(["snake_case", "camelCase"]).nullish(),
  })
  .default({});

export function relationsOf({
  schema,
}: DrizzleOptions): RelationalSchemaConfig<TablesRelationalConfig> | undefined {
  if (!schema) return undefined;
  for (const part of Object.values(schema)) requireSupportedDrizzle(part);
  const { tables, tableNamesMap } = extractTablesRelationalConfig(
    schema,
    createTableRelationsHelpers,
  );
  return { fullSchema: schema, schema: tables, tableNamesMap };
}

/**
 * Refuses a table, a column or a piece of SQL that Drizzle 1 has made. That version converts values
 * in its dialect, so Foldwork's own Drizzle would store some of them wrongly.
 */
export function requireSupportedDrizzle(part: unknown): void {
  if (Array.isArray(part)) for (const one of part) requireSupportedDrizzle(one);
  else if (is(part, SQL)) requireSupportedDrizzle(part.queryChunks);
  else if (is(part, Table)) requireSupportedDrizzle(Object.values(getTableColumns(part))[0]);
  else if (is(part, Param)) requireSupportedDrizzle(part.encoder);
  else if (is(part, Column) ? "codec" in part : is(part, StringChunk) && !Array.isArray(part.value))
    throw new FoldworkError(
      "unsupported_version",
      "this was made by drizzle-orm 1, and tx.db, engine.db and typed tables need drizzle-orm 0.45; install that version, or declare these tables with it under an alias",
    );
}

export const casingFact = "casing";

/** Has the store remember the casing that it was opened with, or uses the one that it remembers. */
export async function settleCasing(
  connection: Pick<Connection, "application" | "fact" | "write">,
): Promise<void> {
  const { application } = connection;
  const stored = await connection.fact(casingFact);
  if (application.casing === undefined) {
    if (stored === "snake_case" || stored === "camelCase") application.useCasing(stored);
  } else if (application.casing !== (stored ?? null)) {
    await connection
      .write((transaction) => transaction.setFact(casingFact, application.casing ?? undefined))
      .catch((error: unknown) => {
        // A process that may only read has its own casing, and leaves the remembering to one that writes.
        if (!hasCode(error, "storage")) throw error;
      });
  }
}
