// This file's types are published, so it imports nothing from Drizzle, whose declarations do not
// compile under every TypeScript setting.

import { z } from "zod";

/** The part of Drizzle's own configuration that `tx.db`, `engine.db` and typed tables use. */
export interface DrizzleOptions {
  /** Your tables and relations, for `db.query`. */
  readonly schema?: Readonly<Record<string, unknown>>;
  /**
   * How Drizzle derives column names. The store saves this setting for processes that open it
   * without one, such as the `foldwork` command. `null` clears the saved setting.
   */
  readonly casing?: Casing | null;
}

export type Casing = "snake_case" | "camelCase";

export const drizzleOptions: z.ZodType<DrizzleOptions> = z
  .strictObject({
    // `z.record` requires a plain object, and would reject a module namespace (`import * as`).
    schema: z
      .custom<Record<string, unknown>>((schema) => typeof schema === "object" && schema !== null)
      .optional(),
    casing: z.enum(["snake_case", "camelCase"]).nullish(),
  })
  .default({});
