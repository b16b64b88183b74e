import {
  type DrizzleOptions,
  defineStore,
  drizzleOptions,
  type Store,
} from "@foldwork/engine/port";
import { field, validateNow } from "@foldwork/events";
import { z } from "zod";
import { connect } from "./connection.ts";

/** What `sqlite` takes. */
export interface SqliteOptions {
  /** `false` refuses a missing file. By default it is made, with its folder, private to its owner. */
  readonly create?: boolean;
  /** How long to wait for another process's write lock before giving `busy`; 5,000 by default. */
  readonly lockTimeoutMs?: number;
  /** Make the store inside a file that is your application's. Every name that it takes starts with `foldwork_`. */
  readonly shared?: boolean;
  /** What Drizzle is given for `tx.db` and `engine.db`, such as your `schema`. */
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

/** A store in one SQLite file, which any number of processes on one host may share, or in memory. */
export function sqlite(path: string, options?: SqliteOptions): Store {
  const valid = validateNow(settings, { ...options, path }, "sqlite");
  return defineStore((_, migration) => connect(valid, migration));
}
