// Appends the history of another event store. Each batch commits together with the import's
// position, which is an event in the store's own scope, so no retention or erasure removes it. A run
// that finds a position reads past that many events, and checks that they are the same ones.

import { createHash } from "node:crypto";
import type { EventOf } from "@foldwork/events";
import {
  type Awaitable,
  canonicalJson,
  defaultScope,
  EventsImported,
  encodeJson,
  FoldworkError,
  field,
  isBuiltInType,
  isFoldworkError,
  type JsonInput,
  limits,
  misfitOf,
  positionStream,
  quote,
  type Scope,
  storeScope,
  upcastEvent,
  validateNow,
} from "@foldwork/events";
import { z } from "zod";
import { type Prepared, prepare, serialize } from "../log/codec.ts";
import { findLast } from "../log/read.ts";
import { narrow, rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import type { Log } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import { readOptions, type Stamp } from "../write/options.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { runLong } from "./long.ts";

/** One event of another store. */
export interface ImportedEvent extends Partial<Scope> {
  readonly type: string;
  /** The version of its definition by default. An older one is upcast. */
  readonly version?: number;
  readonly data: unknown;
  /** When it happened. */
  readonly at: Date | string;
  readonly actor?: string | null;
  readonly meta?: JsonInput;
}

/** The options of `importEvents`. */
export interface ImportEventsOptions {
  /** Names the import. A later run under this id goes on where the last one stopped. */
  readonly id: string;
  readonly signal?: AbortSignal;
  /** Called after each commit. */
  onProgress?(progress: EventsImport): void;
}

/** How far an import has come. */
export interface EventsImport {
  /** How many events this run appended. */
  readonly imported: number;
  /** How many events earlier runs had appended. */
  readonly skipped: number;
}

const importOptions = z.strictObject({
  id: field.id,
  signal: field.signal.optional(),
  onProgress: field.callback<(progress: EventsImport) => void>().optional(),
});

/** A time as databases write it: perhaps with a space for the T, and an offset such as +01 or +0100. */
const sqlTime = /^(\d{4}-\d\d-\d\d)[T ]([\d:.]+) ?(?:Z|([+-]\d\d):?(\d\d)?)$/;
const asIso = (_: string, day: string, time: string, hours = "+00", minutes = "00"): string =>
  `${day}T${time}${hours}:${minutes}`;

const eventSchema = z.strictObject({
  type: z.string(),
  version: z.int().positive().optional(),
  data: z.unknown(),
  at: z.preprocess((at) => (typeof at === "string" ? at.replace(sqlTime, asIso) : at), field.time),
  actor: field.id.nullish(),
  meta: z.unknown().optional(),
  realm: field.id.default(defaultScope.realm),
  namespace: field.id.default(defaultScope.namespace),
});

type Given = z.output<typeof eventSchema>;
type Position = Omit<EventOf<typeof EventsImported>["data"], "id">;

interface Entry {
  readonly scope: Scope;
  readonly stamp: Stamp;
  readonly event: Prepared;
}

const batchSize = 1000;

export async function importEvents(
  { runtime, writer }: Host,
  source: AsyncIterable<ImportedEvent> | Iterable<ImportedEvent>,
  options: ImportEventsOptions,
): Promise<EventsImport> {
  const { id, signal: given, onProgress } = validateNow(importOptions, options, "importEvents");
  return runLong(runtime, given, async (signal) => {
    const start = await positionOf(runtime.connection, id, await runtime.connection.head());
    const digest = createHash("sha256");
    const entries: Entry[] = [];
    let [count, committed, bytes] = [0, start.count, 0];
    const progress = (): EventsImport => ({
      imported: committed - start.count,
      skipped: start.count,
    });

    async function commit(): Promise<void> {
      const position = await prepare(
        EventsImported.of({ id, count, digest: digest.copy().digest("hex") }),
      );
      const run = async (writeScope: WriteScope): Promise<void> => {
        if ((await positionOf(writeScope.batch, id, writeScope.head)).count !== committed)
          throw new FoldworkError(
            "conflict",
            `another run of import ${quote(id)} has got ahead of this one; let it finish`,
            { id },
          );
        let number = committed;
        try {
          for (const { scope, stamp, event } of entries) {
            number++;
            await writeScope.stamped(stamp).emit(scope, [event]);
          }
        } catch (error) {
          throw atEvent(number, error);
        }
        await writeScope.emit(storeScope, [position]);
      };
      await writer.submit({
        name: "importEvents",
        access: rootAccess,
        options: { signal },
        batching: "bulk",
        run,
      });
      [committed, bytes, entries.length] = [count, 0, 0];
      onProgress?.(progress());
    }

    for await (const one of source) {
      signal.throwIfAborted();
      count++;
      try {
        const valid = validateNow(eventSchema, one, "its fields");
        if (count > start.count) entries.push(await entryOf(runtime, valid));
        const text = canonicalJson(valid);
        digest.update(text);
        if (count > start.count) bytes += text.length;
      } catch (error) {
        throw atEvent(count, error);
      }
      if (count === start.count && digest.copy().digest("hex") !== start.digest)
        throw anotherSource(id, start);
      if (entries.length === batchSize || bytes > limits.pageBytes) await commit();
    }
    if (count < start.count) throw anotherSource(id, start);
    if (entries.length > 0) await commit();
    return progress();
  });
}

async function positionOf(log: Log, id: string, head: number): Promise<Position> {
  const last = await findLast(log, { ...storeScope, stream: positionStream({ id }) }, head);
  return last
    ? validateNow(EventsImported.schema, JSON.parse(last.data), "the import's position")
    : { count: 0, digest: "" };
}

async function entryOf(runtime: Runtime, given: Given): Promise<Entry> {
  const { at: occurredAt, actor = null, realm, namespace } = given;
  const { meta } = readOptions({ meta: given.meta ?? undefined }, "the event");
  return {
    scope: narrow(rootAccess, { realm, namespace }).scope,
    stamp: { actor, meta, occurredAt },
    event: await preparedOf(runtime, given),
  };
}

/** An upcast gives a schema's output, which need not be a valid input, so that is checked as a stored event is. */
function preparedOf({ eventRegistry }: Runtime, given: Given): Awaitable<Prepared> {
  const { type } = given;
  const definition = isBuiltInType(type) ? undefined : eventRegistry.definitionOf(type);
  const refuse = (problem: string): FoldworkError =>
    new FoldworkError("invalid_input", problem, { type });
  if (!definition)
    throw refuse(
      isBuiltInType(type)
        ? `types like ${quote(type)} are reserved for Foldwork; rename it`
        : `${quote(type)} has no definition; pass one to openEngine in events (with --config in the command)`,
    );
  const { version = definition.version } = given;
  if (version === definition.version) return prepare({ definition, data: given.data });
  if (version > definition.version)
    throw refuse(
      `it is version ${version} of ${quote(type)}, whose definition has version ${definition.version}`,
    );
  const old = { ...defaultScope, seq: 0, at: given.at, stream: "", type, version };
  const { data } = upcastEvent(definition, {
    ...old,
    data: encodeJson(given.data, "its data").value,
  });
  const misfit = misfitOf(definition.schema, data);
  if (misfit) throw refuse(`after its upcast, ${misfit.field} ${misfit.problem}`);
  return serialize(definition, data);
}

/** Names the event that an error is about, unless the error is the store's. */
function atEvent(number: number, error: unknown): unknown {
  const codes = [
    "invalid_input",
    "limit_exceeded",
    "forbidden",
    "projection_failed",
    "unsupported_version",
    "conflict",
  ];
  if (!isFoldworkError(error) || !codes.includes(error.code)) return error;
  const message = `event ${number} of the source: ${error.message}`;
  return new FoldworkError(
    error.code,
    message,
    { ...error.details, event: number },
    { cause: error },
  );
}

function anotherSource(id: string, { count }: Position): FoldworkError {
  const message = `import ${quote(id)} has got to event ${count}, and this source does not begin with the same events in the same scopes; nothing was added. An id names one import in the whole store, so give another source another id`;
  return new FoldworkError("conflict", message, { id });
}
