import {
  type DrizzleOptions,
  defineStore,
  drizzleOptions,
  type Store,
} from "@foldwork/engine/port";
import { FoldworkError, field, hasCode, hasProperty, validateNow } from "@foldwork/events";
import type { Pool } from "pg";
import { z } from "zod";
import { connect } from "./connection.ts";
import type { UrlSettings } from "./url.ts";
import { readUrl } from "./url.ts";

/** The options of `postgres`. */
export interface PostgresOptions {
  /** The store's own schema: the URL's `schema` parameter by default, and then "foldwork". */
  readonly schema?: string;
  /** `false` refuses a schema that holds no store. By default the store is created. */
  readonly create?: boolean;
  /** How long to wait for the log's lock before throwing `busy`; 5,000 by default. */
  readonly lockTimeoutMs?: number;
  /** How long the server lets an idle client hold the log's lock; 30,000 by default. */
  readonly idleTimeoutMs?: number;
  /**
   * `false` for a pooler that cannot keep prepared statements; the URL's `prepare` parameter by
   * default.
   */
  readonly prepare?: boolean;
  /**
   * `false` opens no connection for `LISTEN`, so feeds only poll; the URL's `listen` parameter by
   * default.
   */
  readonly listen?: boolean;
  /**
   * How long to wait for a reply before abandoning a connection; 10,000 by default. A write waits
   * `lockTimeoutMs` longer.
   */
  readonly replyTimeoutMs?: number;
  /** Drizzle's configuration for `tx.db` and `engine.db`, such as your `schema`. */
  readonly drizzle?: DrizzleOptions;
}

/** A `Pool` of the `pg` package. */
export interface PostgresPool {
  connect(): Promise<unknown>;
  readonly totalCount: number;
}

const timeoutMs = field.seq.max(2 ** 31 - 1);
const onByDefault = z.union([z.boolean(), z.stringbool()], "must be true or false").default(true);
const settings = z.strictObject({
  server: z
    .custom<string | Pool>(
      (server) =>
        typeof server === "string"
          ? /^postgres(ql)?:\/\//.test(server)
          : hasProperty(server, "totalCount"),
      "must be a postgres:// URL or a pg Pool",
    )
    .refine(
      // The driver would parse the end of an unescaped password as the database's name, which error
      // messages show.
      (server) => typeof server !== "string" || !/^\w+:\/\/[^/?#]*[/?#].*@/s.test(server),
      "has an @ after its host; percent-encode any /, ?, # or @ in the password and the parameters",
    ),
  schema: z
    .string()
    .regex(
      /^(?!pg_)[a-z_][\w-]{0,62}$/i,
      'must be at most 63 letters, digits, _ and -, and not start with a digit or "pg_"',
    )
    .default("foldwork"),
  create: z.boolean().default(true),
  lockTimeoutMs: timeoutMs.default(5000),
  idleTimeoutMs: timeoutMs.positive().default(30_000),
  replyTimeoutMs: timeoutMs.positive().default(10_000),
  prepare: onByDefault,
  listen: onByDefault,
  drizzle: drizzleOptions,
});

/**
 * A store in one schema of a PostgreSQL database, which processes on any number of hosts may share.
 */
export function postgres(server: string | PostgresPool, options?: PostgresOptions): Store {
  const url: Partial<UrlSettings> = typeof server === "string" ? readUrl(server) : {};
  const { schema = url.schema, prepare = url.prepare, listen = url.listen } = options ?? {};
  const valid = validateNow(
    settings,
    { ...options, server: url.server ?? server, schema, prepare, listen },
    "postgres",
  );
  // Prisma puts `schema=public` in its URLs, where it names the application's own schema.
  const isPrismas = options?.schema === undefined && schema === "public";
  return defineStore((views, migration) =>
    connect(
      { ...valid, create: valid.create && !isPrismas && migration !== "never" },
      views,
      migration,
    ).catch((error: unknown) => {
      if (
        !isPrismas ||
        !hasCode(error, "not_found", "invalid_input") ||
        !/store/.test(error.message)
      )
        throw error;
      throw new FoldworkError(
        "invalid_input",
        `the URL has schema=public, as Prisma's do, and ${error.message.split(";")[0]}; take that parameter out, or name the store's schema with the option schema`,
      );
    }),
  );
}
