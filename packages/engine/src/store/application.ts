// What a store provides for the application's own tables.

import type { Awaitable } from "@foldwork/events";
import { hasCode } from "@foldwork/events";
import {
  type Column,
  createTableRelationsHelpers,
  extractTablesRelationalConfig,
  type RelationalSchemaConfig,
  type TablesRelationalConfig,
} from "drizzle-orm";
import type { Casing, DrizzleOptions } from "./drizzle-options.ts";
import { requireSupportedDrizzle } from "./drizzle-version.ts";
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
