import { refuseUnknownKeys } from "./arguments.ts";
import type { Event } from "./envelope.ts";
import { isBuiltInType } from "./envelope.ts";
import { FoldworkError, quote } from "./errors.ts";
import { type Frozen, type Json, type JsonOnly, toJson } from "./json.ts";
import { checkVersion } from "./limits.ts";
import { messageOf } from "./thrown.ts";
import { checkSchema, type Schema } from "./validate.ts";

/** Functions that each convert event data to the next version, keyed by the version they read. */
export type Upcasts = Readonly<Record<number, (data: never) => unknown>>;

/** A type-level lookup of `Version - 1`, for versions 2 to 20. */
type PreviousVersion = [
  never,
  never,
  1,
  2,
  3,
  4,
  5,
  6,
  7,
  8,
  9,
  10,
  11,
  12,
  13,
  14,
  15,
  16,
  17,
  18,
  19,
];

/** Requires the last upcast step to return the current version's data. */
export type LastUpcast<Version extends number, Data, Steps extends Upcasts> = {
  readonly version?: Version;
  readonly upcast?: Steps &
    NoInfer<{
      readonly [From in number extends Version ? never : PreviousVersion[Version] & number]?: (
        data: never,
      ) => UpcastResult<Steps[From], Frozen<Data>>;
    }>;
};

/**
 * The type that an upcast step must return. A step that accepts any object may pass on fields that
 * the compiler cannot see, so its result may be partial.
 */
type UpcastResult<Step, Data> = Step extends () => unknown
  ? Data
  : Step extends (data: Record<string, unknown>) => unknown
    ? Partial<Data>
    : Data;

/** Declared as a method, so that any event's definition is assignable to `EventDefinition`. */
type Redactor<Data> = { redact(data: Data): Data }["redact"];

/** The options of `defineEvent`. */
export interface EventOptions<Type extends string, Input, Data> {
  /** The name of the event type, by convention `module.past_tense`. */
  readonly type: Type;
  /** The type's earlier names. Every reader gets the events that were stored under them as this type. */
  readonly formerly?: readonly string[];
  /** Validates the data once, on append. The schema's output is what gets stored. */
  readonly schema: Schema<Input, Data>;
  /** Names the stream that the event belongs to. */
  stream(data: NoInfer<Data>): string;
  /** The version of the data's shape; 1 by default. Raise it when the shape changes. */
  readonly version?: number;
  /** One step from each older version to the next, applied as events are read. */
  readonly upcast?: Upcasts;
  /**
   * Returns the data to keep when the event is redacted. The result need not match the schema, but
   * your reducers must accept it. `"keep"` says that the event holds no personal data.
   */
  readonly redact?: "keep" | Redactor<NoInfer<Data>>;
  /** Names the person whom an event is about, for `forget`. It needs `redact`. */
  subject?(data: NoInfer<Data>): string | undefined;
}

/** A type of event, as returned by `defineEvent`. */
export interface EventDefinition<Type extends string = string, Input = unknown, Data = unknown>
  extends EventOptions<Type, Input, Data> {
  readonly version: number;
  readonly upcast: Upcasts;
  readonly formerly: readonly string[];
  /** Creates an event of this type, to pass to `append` or `emit`. */
  of(data: Input): NewEvent;
  /** Whether an event from a feed has this type and version. */
  is<E extends Event<unknown>>(event: E): event is E & Event<Data, Type>;
}

/** An event that is not in the log yet. */
export interface NewEvent {
  readonly definition: EventDefinition;
  readonly data: unknown;
}

export type EventOf<Definition> =
  Definition extends EventDefinition<infer Type, infer _Input, infer Data>
    ? Event<Data, Type>
    : never;

/** Declares a type of event: its name, the shape of its data and its stream. */
export function defineEvent<
  const Type extends string,
  Input,
  Data,
  Version extends number = number,
  Steps extends Upcasts = Upcasts,
>(
  options: EventOptions<Type, Input, Data> &
    LastUpcast<Version, Data, Steps> &
    NoInfer<JsonOnly<Data>>,
): EventDefinition<Type, Input, Data>;
export function defineEvent<Type extends string, Input, Data>(
  options: EventOptions<Type, Input, Data>,
): EventDefinition<Type, Input, Data> {
  const { type, schema, stream, version = 1, upcast = {}, formerly = [] } = options;
  const what = `event ${quote(type)}`;
  if (!isTypeName(type)) {
    throw new FoldworkError(
      "invalid_input",
      `${what} needs a type of at most 128 letters, digits and the signs _ . : / -`,
    );
  }
  if (
    !Array.isArray(formerly) ||
    !formerly.every((name) => isTypeName(name) && name !== type && !isBuiltInType(name))
  ) {
    throw new FoldworkError(
      "invalid_input",
      `${what}: formerly must list other types of your own, such as ["old.name"]`,
    );
  }
  // `of` and `is` are allowed, because a new version may be declared by spreading the old one.
  refuseUnknownKeys(
    options,
    ["type", "formerly", "schema", "stream", "version", "upcast", "redact", "subject", "of", "is"],
    what,
  );
  checkSchema(schema, `the schema of ${what}`);
  checkVersion(version, what);
  const { redact, subject } = options;
  if (redact !== undefined && redact !== "keep" && typeof redact !== "function")
    throw new FoldworkError("invalid_input", `${what}: redact must be a function, or "keep"`);
  if (subject !== undefined && (typeof subject !== "function" || typeof redact !== "function"))
    throw new FoldworkError(
      "invalid_input",
      `${what}: subject must be a function, and needs a redact function beside it`,
    );
  if (typeof stream !== "function") {
    throw new FoldworkError("invalid_input", `${what} needs a stream function`);
  }
  for (let from = 1; from < version; from++) {
    if (typeof upcast[from] === "function") continue;
    throw new FoldworkError(
      "invalid_input",
      `${what} is at version ${version} but cannot read version ${from}; add upcast: { ${from}: (old) => ... }`,
    );
  }
  const definition: EventDefinition<Type, Input, Data> = Object.freeze({
    type,
    formerly: [...new Set(formerly)],
    schema,
    stream,
    version,
    upcast,
    redact,
    subject,
    of: (data: Input) => ({ definition, data }),
    is: <E extends Event<unknown>>(event: E): event is E & Event<Data, Type> =>
      event.type === type && event.version === version,
  });
  return definition;
}

function isTypeName(type: unknown): boolean {
  return typeof type === "string" && /^[\w.:/-]{1,128}$/.test(type);
}

/** Every type under which the log may hold a definition's events. */
export function namesOf({ type, formerly }: EventDefinition): string[] {
  return [type, ...formerly];
}

/**
 * Converts an event to its definition's type and version. Throws `unsupported_version` if the event is newer
 * than the definition, or if an upcast step fails.
 */
export function upcastEvent<E extends Event>(definition: EventDefinition, event: E): E {
  if (event.version === definition.version && event.type === definition.type) return event;
  const { seq, type, version } = event;
  if (version > definition.version) {
    throw new FoldworkError(
      "unsupported_version",
      `event ${seq} is version ${version} of ${quote(type)}, and this program knows only version ${definition.version}; run the newer code`,
      { seq, type, version },
    );
  }
  let data: Json = event.data;
  for (let from = version; from < definition.version; from++) {
    try {
      data = toJson(definition.upcast[from]?.(data as never), "its result");
    } catch (cause) {
      throw new FoldworkError(
        "unsupported_version",
        `the upcast of ${quote(type)} from version ${from} failed on event ${seq}: ${messageOf(cause)}`,
        { seq, type, version: from },
        { cause },
      );
    }
  }
  return Object.freeze({ ...event, type: definition.type, version: definition.version, data });
}
