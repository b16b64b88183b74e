// Opens the engine that a command line names, for the length of one command.

import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import type { Client, ClientOptions } from "@foldwork/client";
import type { Past } from "@foldwork/engine";
import {
  type Engine,
  type EngineOptions,
  FoldworkError,
  type ScopedEngine,
  type Store,
  type View,
} from "@foldwork/engine";
import { propertyOf } from "@foldwork/engine/catalogue";
import type { ToolOptions } from "@foldwork/engine/tool";
import type { HandlerOptions } from "@foldwork/http";
import type { Command } from "commander";
import { findStore } from "./finding.ts";
import { Output } from "./output.ts";
import { messageOf, plain, shellWord } from "./text.ts";

/** The API that a command can use both on a local store and through a server. */
export interface EngineOrClient
  extends Pick<Client, "items" | "schedules" | "events" | "head">,
    Omit<View, "items" | "schedules" | "events"> {
  at(moment: Parameters<Engine["at"]>[0]): Promise<View & Pick<Past, "seq">>;
}

export interface Session {
  /** The engine or client, in the scope that the flags name. */
  readonly engine: EngineOrClient;
  /** `engine` with its concrete type: an engine on a store, or a client of a server. */
  readonly backend: { readonly local: ScopedEngine } | { readonly remote: Client };
  /** The root engine. Reading this property throws if `--db` is a server's URL. */
  readonly root: Engine;
  readonly out: Output;
  /** What the config file exposes over HTTP. */
  readonly expose?: HandlerOptions["expose"];
}

interface GlobalFlags {
  readonly db?: string;
  readonly realm?: string;
  readonly namespace?: string;
  readonly config?: string;
  readonly json?: boolean;
  readonly at?: Parameters<Engine["at"]>[0];
}

export const serverUrl = /^https?:\/\//i;
const postgresUrl = /^postgres(ql)?:/i;

export const addressOf = (command: Command): string =>
  command.optsWithGlobals<GlobalFlags>().db ?? (process.env.FOLDWORK_DB || findStore());

export const isOnPostgres = (command: Command): boolean => postgresUrl.test(addressOf(command));

/**
 * What to do if the store does not exist. `init` is like `create` but prints no notice, and
 * `pretend` uses an empty in-memory store.
 */
export type WhenMissing = "refuse" | "create" | "init" | "pretend";

export async function withEngine(
  command: Command,
  work: (session: Session) => Promise<unknown>,
  whenMissing: WhenMissing = "refuse",
  tool: ToolOptions = { migration: "if alone" },
): Promise<void> {
  const { realm, namespace, config, json = false } = command.optsWithGlobals<GlobalFlags>();
  const address = addressOf(command);
  const out = new Output(json);
  if (serverUrl.test(address))
    return void (await work(await remoteSession({ url: address, realm, namespace }, out)));
  const { expose, ...options } = config === undefined ? {} : await loadConfig(config);
  const isNewFile = !existsSync(address);
  const missing = whenMissing === "init" ? "create" : whenMissing;
  const root = await open(address, options, missing, tool, command.opts().shared === true);
  try {
    const scoped = realm !== undefined || namespace !== undefined;
    const engine = scoped ? root.scope({ realm, namespace }) : root;
    await work({ engine, backend: { local: engine }, root, out, expose });
    if (whenMissing === "create" && isNewFile && existsSync(address))
      process.stderr.write(`foldwork: created a new store at ${plain(resolve(address))}\n`);
  } catch (error) {
    if (isNewFile && existsSync(address)) await removeIfEmpty(root, address).catch(() => {});
    throw error;
  } finally {
    await root.close();
  }
}

/** Returns the store and the config that the flags name, for a command that opens no engine. */
export async function engineOptionsOf(command: Command): Promise<EngineOptions> {
  const { config, realm, namespace } = command.optsWithGlobals<GlobalFlags>();
  const address = addressOf(command);
  if (serverUrl.test(address)) throw needsTheStore();
  if ((realm ?? namespace) !== undefined)
    throw new FoldworkError(
      "invalid_input",
      "this command covers the whole store, so it takes no --realm or --namespace",
    );
  const { expose, ...options } = config === undefined ? {} : await loadConfig(config);
  return { ...options, store: await storeAt(address, false, false) };
}

function needsTheStore(): FoldworkError {
  return new FoldworkError(
    "invalid_input",
    "this command needs the store itself, not a server's URL",
  );
}

async function remoteSession(options: ClientOptions, out: Output): Promise<Session> {
  const { connect } = await import("@foldwork/client");
  const token = process.env.FOLDWORK_CLIENT_TOKEN?.trim();
  if (!token)
    throw new FoldworkError(
      "invalid_input",
      "with a URL as --db, put a token's secret in FOLDWORK_CLIENT_TOKEN",
    );
  // Retry only briefly, so that a mistyped URL is reported quickly.
  const remote = connect({ ...options, token, retryMs: 3000 });
  return {
    engine: { ...remote, at: async (moment) => remote.at(moment as Parameters<Client["at"]>[0]) },
    backend: { remote },
    out,
    get root(): never {
      throw needsTheStore();
    },
  };
}

/** Returns the local engine, for commands that need the store itself. Throws for a server's URL. */
export function localOf(session: Session): ScopedEngine {
  return "local" in session.backend ? session.backend.local : session.root;
}

/** Calls `work` with a view of the current state, or of the past state that `--at` names. */
export function withView(
  command: Command,
  work: (view: View, out: Output) => Promise<unknown>,
): Promise<void> {
  const { at } = command.opts<GlobalFlags>();
  return withEngine(command, async ({ engine, out }) =>
    work(at ? await engine.at(at) : engine, out),
  );
}

/**
 * Returns the flags that point another command at the same store and scope. A PostgreSQL URL is
 * replaced by a placeholder, since it may hold a password.
 */
export function sameStore(command: Command): { flags: string[]; note?: string } {
  const { db, realm, namespace, config } = command.optsWithGlobals<GlobalFlags>();
  const hidden = db !== undefined && postgresUrl.test(db);
  const flags = Object.entries({ db: hidden ? "URL" : db, realm, namespace, config }).flatMap(
    ([name, value]) => (value === undefined ? [] : [`--${name}`, shellWord(value)]),
  );
  return hidden ? { flags, note: "For URL, put what you gave to --db." } : { flags };
}

/** Returns the row that a query found, or throws `not_found`. */
export function existing<Row>(row: Row | undefined, noun: string, id: string): Row {
  if (row !== undefined) return row;
  throw new FoldworkError(
    "not_found",
    `there is no ${noun} ${JSON.stringify(id)} in this namespace`,
  );
}

async function open(
  address: string,
  options: object,
  whenMissing: WhenMissing,
  tool: ToolOptions,
  shared = false,
): Promise<Engine> {
  const { openAsTool } = await import("./engine.ts");
  try {
    const store = await storeAt(address, whenMissing === "create", shared);
    return await openAsTool({ ...options, store }, tool);
  } catch (error) {
    if (!(error instanceof FoldworkError) || error.code !== "not_found") throw error;
    if (whenMissing === "create") throw error;
    if (whenMissing === "pretend") return open(":memory:", options, "create", tool);
    const hint = "check --db, or make one with foldwork init";
    throw new FoldworkError("not_found", `${error.message}; ${hint}`);
  }
}

async function storeAt(address: string, create: boolean, shared: boolean): Promise<Store> {
  if (postgresUrl.test(address)) {
    const { postgres } = await import("@foldwork/store-postgres");
    return postgres(address, { create });
  }
  const isHostAndPort = /^[\w.-]+:\d{2,5}(\/|$)/.test(address) && !existsSync(address);
  if (isHostAndPort || /^[a-z][\w+]+:\/\//i.test(address)) {
    // The error does not quote the address, since a URL may hold a password.
    throw new FoldworkError(
      "invalid_input",
      "--db takes a file's path, a postgres:// URL or a server's URL that begins with http:// or https://",
    );
  }
  const { sqlite } = await import("@foldwork/store-sqlite");
  return sqlite(address, { create, shared });
}

async function loadConfig(
  path: string,
): Promise<Omit<EngineOptions, "store"> & Pick<Session, "expose">> {
  const refuse = (problem: string): FoldworkError =>
    new FoldworkError("invalid_input", `the config ${JSON.stringify(path)} ${problem}`);
  if (!existsSync(path)) throw refuse("does not exist");
  const { createJiti } = await import("jiti");
  const loader = createJiti(resolve(path), { fsCache: false, interopDefault: false });
  const loaded = await loader.import(resolve(path)).catch((error: unknown) => {
    throw refuse(`could not be loaded: ${messageOf(error)}`);
  });
  const options = propertyOf(loaded, "default");
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw refuse("must have a default export such as { projections: [...] }");
  }
  if ("store" in options) throw refuse("must not name a store; pass --db");
  return options;
}

/**
 * Deletes a new store that is still empty, so that a failed command leaves no file behind.
 * Maintenance mode keeps another process from writing to it meanwhile.
 */
function removeIfEmpty(engine: Engine, path: string): Promise<void> {
  return engine.maintenance(async () => {
    if ((await engine.head()) > 0) return;
    for (const suffix of ["-wal", "-shm", "", "-foldwork-lock"])
      rmSync(path + suffix, { force: true });
  });
}
