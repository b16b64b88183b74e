// Events on their way into the log and out of it.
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

/** An event that has passed its schema and has its final text. */
export interface Prepared {
  readonly type: string;
  readonly version: number;
  readonly stream: string;
  readonly data: Json;
  readonly text: string;
}

/** A built-in stream is a prefix and one or two ids. */
const builtInStreamBytes = 3 * limits.idBytes;

export function prepare({ definition, data }: NewEvent): Awaitable<Prepared> {
  const { type, version } = definition;
  const what = `the data of ${type}`;
  return andThen(validate(definition.schema, data, what), (valid) => {
    const { value, text } = encodeJson(valid, what);
    const bytes = isBuiltInType(type) ? builtInStreamBytes : limits.idBytes;
    const stream = checkId(definition.stream(value), `the stream of ${type}`, bytes);
    return { type, version, stream, data: value, text };
  });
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

/** One event or several from a user, who may not emit built-in types. */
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
  const most = limits.transactionEvents.toLocaleString("en");
  return new FoldworkError(
    "limit_exceeded",
    `a transaction holds at most ${most} events; split it`,
  );
}

type Envelope = Omit<StoredEvent, "data" | "meta" | "hash" | "transactionEnd">;

/** The event that reducers get. Live and replay both build it here, so it is the same to the key. */
export function eventOf(envelope: Envelope, data: Json, meta: Json | undefined): Event {
  const { seq, at, realm, namespace, stream, type, version, actor } = envelope;
  const event: Mutable<Event> = { seq, at, realm, namespace, stream, type, version, data };
  if (actor !== null) event.actor = actor;
  if (meta !== undefined) event.meta = meta;
  return Object.freeze(event);
}

export function decodeForFold(stored: StoredEvent): Event {
  return eventOf(
    stored,
    parse(stored, stored.data),
    stored.meta === null ? undefined : parse(stored, stored.meta),
  );
}

/** What feeds show of a hash. With whole ones, a reader could test guesses at the other tenants' events that lie between. */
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
  return Object.freeze(event);
}

function parse({ seq }: StoredEvent, text: string): Json {
  try {
    return parseFrozen(text);
  } catch (cause) {
    const message = `event ${seq} is damaged: it is not JSON; restore the store from a backup`;
    throw new FoldworkError("corrupt", message, { seq }, { cause });
  }
}
