import { type Awaitable, checkId, FoldworkError, validateNow } from "@foldwork/events";
import { bindModule } from "@foldwork/machines";
import { engineOperations } from "../access/registry.ts";
import type { Tokens } from "../access/tokens.ts";
import { endLeasesOfRevoked, verifyToken } from "../access/tokens.ts";
import { type ExportOptions, exportLog } from "../admin/export.ts";
import type { EventsImport, ImportEventsOptions, ImportedEvent } from "../admin/import-events.ts";
import { importEvents } from "../admin/import-events.ts";
import { type LongOptions, runLong } from "../admin/long.ts";
import { endMaintenance, type MaintenanceOptions, maintenance } from "../admin/maintenance.ts";
import {
  dropProjection,
  promote,
  type RebuildOptions,
  type RebuildReport,
  rebuild,
} from "../admin/rebuild.ts";
import { type RestoreReport, restore } from "../admin/restore.ts";
import { type Status, status } from "../admin/status.ts";
import { type VerifyReport, verify } from "../admin/verify.ts";
import { Guard } from "../async/guard.ts";
import { untilStopped } from "../async/handlers.ts";
import type { TextSource } from "../async/lines.ts";
import { childOf } from "../async/signals.ts";
import { foldInBackground } from "../read/background.ts";
import { rootAccess } from "../read/scope.ts";
import { type CompactOptions, type CompactReport, compact } from "../retention/compact.ts";
import { type EraseOptions, type EraseReport, eraseRealm } from "../retention/erase.ts";
import type { Retention } from "../retention/policy.ts";
import { scrub } from "../retention/scrub.ts";
import { followCompactions } from "../retention/stale.ts";
import { finishInBackground } from "../retention/unfinished.ts";
import { type ArchiveReport, verifyArchive } from "../retention/verify-archive.ts";
import type { Runtime } from "../runtime.ts";
import { Heartbeat } from "../workers/heartbeat.ts";
import type { Host } from "../write/host.ts";
import { engineTarget, sourceOn } from "../write/invoke.ts";
import { Recorder } from "../write/report-recorder.ts";
import { Writer } from "../write/writer.ts";
import { createHandle, type ScopedEngine } from "./handle.ts";
import type { EngineOptions, ToolOptions } from "./open-runtime.ts";
import { engineOptions, openRuntime } from "./open-runtime.ts";

/** An open engine, in the default scope, with the operations that concern the whole store. */
export interface Engine extends ScopedEngine, AsyncDisposable {
  /** The credentials of callers over HTTP. */
  readonly tokens: Tokens;
  /** How long finished work is kept. */
  readonly retention: Retention;

  /**
   * Replays projections, all by default, into new tables and swaps them in. Readers and writers
   * carry on.
   */
  rebuild(names?: readonly string[], options?: RebuildOptions): Promise<RebuildReport>;
  /** Checks the hash chain, and that a replay produces the stored rows. Changes nothing. */
  verify(options?: LongOptions): Promise<VerifyReport>;
  /** Returns the log's head, the store's size, and the progress of each projection and consumer. */
  status(): Promise<Status>;
  /**
   * Hands a projection's typed table to this engine's version now, as the engine's first command
   * would.
   */
  promote(name: string): Promise<void>;
  /** Drops a projection that this engine no longer defines. Returns its typed tables, which keep their rows. */
  dropProjection(name: string): Promise<{ tables: string[] }>;
  /**
   * While the callback runs, raises a fence that rejects every write, from any process, except
   * those made inside the callback.
   */
  maintenance<T>(
    callback: (fence: { readonly signal: AbortSignal }) => Awaitable<T>,
    options?: MaintenanceOptions,
  ): Promise<T>;
  /**
   * Lowers the maintenance fence, whoever raised it, and returns whether there was one. If its
   * holder is still running, the holder's signal aborts.
   */
  endMaintenance(): Promise<boolean>;
  /** Copies a live SQLite store to a new file. */
  backup(path: string): Promise<void>;
  /** Yields the log and the consumers' checkpoints as JSON Lines, one line at a time. */
  export(options?: ExportOptions): AsyncGenerator<string, void>;
  /**
   * Removes the rows and events of work that finished before a given time. Unfinished work and your
   * own events stay.
   */
  compact(options: CompactOptions): Promise<CompactReport>;
  /** Checks compaction archives against the stubs that the compactions left in the log. */
  verifyArchive(paths: string | readonly string[], options?: LongOptions): Promise<ArchiveReport>;
  /** Removes all of a realm's events, rows, consumers and telemetry. */
  eraseRealm(realm: string, options?: EraseOptions): Promise<EraseReport>;
  /**
   * Rewrites a SQLite file, so that no removed or redacted data is left in it. Blocks this thread
   * and every writer.
   */
  scrub(): Promise<void>;
  /**
   * Appends the events of another store, each with its own time. Run again under the same `id`, it
   * goes on where it stopped.
   */
  importEvents(
    source: AsyncIterable<ImportedEvent> | Iterable<ImportedEvent>,
    options: ImportEventsOptions,
  ): Promise<EventsImport>;
  /** Fills an empty store from an export, atomically. */
  restore(source: TextSource, options?: LongOptions): Promise<RestoreReport>;
  /**
   * Stops workers, consumers and feeds, finishes the commands already submitted, and closes the
   * store.
   */
  close(): Promise<void>;
}

/**
 * Opens an engine on a store. Creates the store if it is new, and migrates it if it is from an
 * older release.
 */
export function openEngine(options: EngineOptions): Promise<Engine> {
  return open(options, "application");
}

/** Opens a store for the `foldwork` CLI. Not part of the public API. */
export function openAsTool(options: EngineOptions, tool: ToolOptions): Promise<Engine> {
  return open(options, "tool", tool);
}

/**
 * Opens a store for `foldwork/testing`, and creates its typed tables, skipping any of another SQL
 * dialect. Not part of the public API.
 */
export function openForTest(options: EngineOptions): Promise<Engine> {
  return open(options, "test");
}

async function open(
  options: EngineOptions,
  user: "application" | "tool" | "test",
  tool?: ToolOptions,
): Promise<Engine> {
  const settings = validateNow(engineOptions, options, "openEngine");
  const life = childOf();
  const runtime = await openRuntime(settings, life.signal, user, tool);
  const writer = new Writer(runtime);
  const recorder = new Recorder(runtime, settings.telemetry);
  foldInBackground(runtime);
  followCompactions(runtime);

  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    Guard.requireOutside(runtime);
    closed ??= shutDown(runtime, [writer, recorder], life);
    return untilStopped(runtime, closed);
  };
  const host: Host = {
    runtime,
    writer,
    recorder,
    heartbeat: new Heartbeat(runtime),
    access: rootAccess,
  };
  finishInBackground(host);
  const own: Omit<Engine, Exclude<keyof ScopedEngine, "export">> = {
    tokens: {
      ...bindModule<Omit<Tokens, "verify">>(
        sourceOn(engineTarget(host), engineOperations),
        "tokens",
      ),
      verify: (secret) => verifyToken(runtime, secret),
    },

    retention: bindModule<Retention>(sourceOn(engineTarget(host), engineOperations), "retention"),
    rebuild: (names, options) => rebuild(runtime, names, options),
    verify: (options) => verify(runtime, options),
    status: () => status(runtime),
    promote: (name) => promote(runtime, name),
    dropProjection: (name) => dropProjection(runtime, name),
    maintenance: (callback, options) => maintenance(runtime, writer, callback, options),
    endMaintenance: () => endMaintenance(runtime, writer),
    backup: (path) =>
      runLong(runtime, undefined, async () =>
        runtime.connection.backup(checkId(path, "the backup's path", 4096)),
      ),
    export: (options) => exportLog(runtime, options),
    compact: (options) => compact(host, options),
    verifyArchive: (paths, options) => verifyArchive(runtime, paths, options),
    eraseRealm: (realm, options) => eraseRealm(host, realm, options),
    scrub: () => runLong(runtime, undefined, () => scrub(runtime)),
    importEvents: (source, options) => importEvents(host, source, options),
    async restore(source, options) {
      const report = await restore(runtime, source, options);
      await endLeasesOfRevoked(host, report.head);
      return report;
    },
    close,
    [Symbol.asyncDispose]: close,
  };
  return Object.assign(createHandle(host), own);
}

/**
 * Closes the engine. Running handlers may still use it, so it rejects calls only after the services
 * have stopped.
 */
async function shutDown(
  runtime: Runtime,
  writers: readonly { idle(): Promise<void> }[],
  life: AbortController,
): Promise<void> {
  while (runtime.services.size > 0)
    await Promise.all([...runtime.services].map((service) => service.stop()));
  life.abort(new FoldworkError("closed", "the engine is closed"));
  for (const writer of writers) await writer.idle();
  await runtime.connection.close();
}
