import type { Scratch } from "@foldwork/engine/port";
import Database from "better-sqlite3";
import { drizzle } from "drizzle-orm/better-sqlite3";
import { translate } from "./errors.ts";
import { type Call, ProjectionTables } from "./table.ts";

/** A database with no name is SQLite's own temporary file, which it deletes however the process ends. */
export function openScratch(): Scratch {
  const client = new Database("");
  client.exec("pragma journal_mode = off; pragma synchronous = off; begin");
  const db = drizzle(client);
  const call: Call = async (work) => {
    try {
      return work();
    } catch (error) {
      throw translate(error, "a temporary file");
    }
  };
  let made = 0;
  return {
    createTable: () =>
      call(() => {
        const tables = new ProjectionTables(db, `scratch_${made++}`);
        tables.create();
        return tables.through(call);
      }),
    close: () => call(() => void client.close()),
  };
}
