import {
  type DrizzleOptions,
  defineStore,
  drizzleOptions,
  type Store,
} from "@foldwork/engine/port";
import { field, validateNow } from "@foldwork/events";
import { z } from "zod";
import { connect } from "./connection.ts";

/** The options of `sqlite`. */
export interface SqliteOptions {
  /**
   * `false` refuses a missing file. By default the file and its folder are created, accessible only
   * to their owner.
   */
  readonly create?: boolean;
  /** How long to wait for another process's write lock before throwing `busy`; 5,000 by default. */
  readonly lockTimeoutMs?: number;
  /**
   * Keep the store inside your application's own database file. Every name that the store uses
   * there starts with `foldwork_`.
   */
  readonly shared?: boolean;
  /** Drizzle's configuration for `tx.db` and `engine.db`, such as your `schema`. */
  readonly drizzle?: DrizzleOptions;
}

const settings = z.strictObject({
  path: z
    .string()
    .min(1, 'must be a file\'s path or ":memory:"')
    .refine((path) => !/^[a-z][\w+]+:\/\//i.test(path), "is a URL, and must be a file's path"),
  create: z.boolean().default(true),
  lockTimeoutMs: field.seq.default(5000),
  shared: z.boolean().default(false),
  drizzle: drizzleOptions,
});

/**
 * A store in one SQLite file, which any number of processes on one host may share, or in memory.
 */
export function sqlite(path: string, options?: SqliteOptions): Store {
  const valid = validateNow(settings, { ...options, path }, "sqlite");
  return defineStore((_, migration) =>
    connect({ ...valid, create: valid.create && migration !== "never" }, migration),
  );
}
