import { FoldworkError } from "@foldwork/events";
import { Column, getTableColumns, is, Param, SQL, StringChunk, Table } from "drizzle-orm";

/**
 * Throws for a table, a column or a piece of SQL that was created by drizzle-orm 1. That version
 * converts values in its dialect, so the Drizzle that Foldwork uses would store some values
 * wrongly.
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
