// Validates and encodes events for the log, and decodes stored events.
import {
  type Awaitable,
  andThen,
  checkId,
  type Event,
  encodeJson,
  FoldworkError,
  hasProperty,
  isBuiltInType,
  type Json,
  type LoggedEvent,
  limits,
  type NewEvent,
  parseFrozen,
  quote,
  validate,
} from "@foldwork/events";
import type { Mutable } from "@foldwork/projections";
import type { StoredEvent } from "../store/port.ts";

/** An event that has been validated against its schema and serialized. */
export interface Prepared {
  readonly type: string;
  readonly version: number;
  readonly stream: string;
  readonly data: Json;
  readonly text: string;
}

/** The maximum size of a built-in stream's name, which is a prefix and one or two ids. */
const builtInStreamBytes = 3 * limits.idBytes;

export function prepare({ definition, data }: NewEvent): Awaitable<Prepared> {
  const checking = validate(definition.schema, data, `the data of ${definition.type}`);
  return andThen(checking, (valid) => serialize(definition, valid));
}

export function serialize(definition: NewEvent["definition"], valid: unknown): Prepared {
  const { type, version } = definition;
  const { value, text } = encodeJson(valid, `the data of ${type}`);
  const bytes = isBuiltInType(type) ? builtInStreamBytes : limits.idBytes;
  const stream = checkId(definition.stream(value), `the stream of ${type}`, bytes);
  return { type, version, stream, data: value, text };
}

export function prepareAll(events: readonly NewEvent[]): Awaitable<Prepared[]> {
  const all: Awaitable<Prepared>[] = [];
  try {
    for (const event of events) all.push(prepare(event));
  } catch (error) {
    void Promise.allSettled(all);
    throw error;
  }
  return all.every((one): one is Prepared => !(one instanceof Promise)) ? all : Promise.all(all);
}

/**
 * Checks a user's event or events, and returns them as a list. Users may not emit built-in types.
 */
export function usersEvents(input: NewEvent | readonly NewEvent[]): readonly NewEvent[] {
  const events = hasProperty(input, "length")
    ? (input as readonly NewEvent[])
    : [input as NewEvent];
  if (events.length > limits.transactionEvents) throw tooManyEvents();
  for (const event of events) {
    const type = event?.definition?.type;
    if (type === undefined) {
      throw new FoldworkError("invalid_input", "expected an event made with YourEvent.of(data)");
    }
    const stray = Object.keys(event).find((key) => key !== "definition" && key !== "data");
    if (stray !== undefined) {
      const remedy =
        stray === "actor" || stray === "meta"
          ? "pass it in the options"
          : "the store sets that; to keep a value of your own, put it in the data";
      throw new FoldworkError(
        "invalid_input",
        `an event of ${type} cannot be given ${quote(stray)}; ${remedy}`,
      );
    }
    if (isBuiltInType(type)) {
      throw new FoldworkError(
        "forbidden",
        `types like ${quote(type)} are reserved for built-in commands; use those, or another prefix`,
        { type },
      );
    }
  }
  return events;
}

export function tooManyEvents(): FoldworkError {
  const max = limits.transactionEvents.toLocaleString("en");
  return new FoldworkError("limit_exceeded", `a transaction holds at most ${max} events; split it`);
}

type Envelope = Omit<StoredEvent, "data" | "meta" | "hash" | "transactionEnd">;

/**
 * Builds the event that reducers receive. Live writes and replay both use this function, so their
 * events are identical, down to the order of keys.
 */
export function eventOf(envelope: Envelope, data: Json, meta: Json | undefined): Event {
  const { seq, at, realm, namespace, stream, type, version, actor } = envelope;
  const event: Mutable<Event> = { seq, at, realm, namespace, stream, type, version, data };
  if (actor !== null) event.actor = actor;
  if (meta !== undefined) event.meta = meta;
  return finished(event, envelope);
}

function finished<E extends Mutable<Event>>(event: E, { occurredAt, cause }: Envelope): E {
  if (cause !== null) event.cause = cause;
  if (occurredAt !== null) [event.at, event.imported] = [occurredAt, true];
  return Object.freeze(event);
}

export function decodeForFold(stored: StoredEvent): Event {
  return eventOf(
    stored,
    parse(stored, stored.data),
    stored.meta === null ? undefined : parse(stored, stored.meta),
  );
}

/**
 * Truncates a hash for feeds. With full hashes, a reader could test guesses about the other
 * tenants' events that lie between its own.
 */
export function shortHash(hash: string): string {
  return hash.slice(0, 16);
}

export function decode(stored: StoredEvent): LoggedEvent {
  const { seq, at, realm, namespace, stream, type, version, actor, meta, transactionEnd } = stored;
  const data = parse(stored, stored.data);
  const event: Mutable<LoggedEvent> = {
    seq,
    at,
    realm,
    namespace,
    stream,
    type,
    version,
    data,
    transactionEnd,
  };
  if (actor !== null) event.actor = actor;
  if (meta !== null) event.meta = parse(stored, meta);
  if (stored.hash !== "") event.hash = shortHash(stored.hash);
  return finished(event, stored);
}

function parse({ seq }: StoredEvent, text: string): Json {
  try {
    return parseFrozen(text);
  } catch (cause) {
    const message = `event ${seq} is damaged: it is not JSON; restore the store from a backup`;
    throw new FoldworkError("corrupt", message, { seq }, { cause });
  }
}
