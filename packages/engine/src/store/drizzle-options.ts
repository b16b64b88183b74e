// These types are published, so this file imports nothing of Drizzle's: its declarations do not compile under every setting.

import { z } from "zod";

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
    schema: z
      .custom<Record<string, unknown>>((schema) => typeof schema === "object" && schema !== null)
      .optional(),
    casing: z.enum(["snake_case", "camelCase"]).nullish(),
  })
  .default({});
