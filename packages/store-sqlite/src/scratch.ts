import type { Scratch } from "@foldwork/engine/port";
import type { FoldworkError } from "@foldwork/events";
import { loadDriver } from "./driver.ts";
import { translate } from "./errors.ts";
import { drizzle } from "./statement.ts";
import { ProjectionTables, type RunOnConnection } from "./table.ts";

/**
 * Opens temporary tables in a database with an empty name. SQLite keeps such a database in a
 * temporary file, which is deleted however the process ends.
 */
export async function openScratch(): Promise<Scratch> {
  const driver = await loadDriver();
  const client = new driver("");
  client.exec("pragma journal_mode = off; pragma synchronous = off; begin");
  const db = drizzle(client);
  // With no journal, a failed write corrupts the file. Later calls repeat the first failure instead
  // of reporting corruption.
  let failure: FoldworkError | undefined;
  const call: RunOnConnection = async (work) => {
    if (failure) throw failure;
    try {
      return work();
    } catch (error) {
      failure = translate(error, "a temporary file");
      throw failure;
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
    close: async () => void client.close(),
  };
}
