// Reads the log over HTTP, and resumes from its cursor whenever a connection is lost.

import type { LoggedEvent, Page } from "@foldwork/engine";
import { childOf } from "@foldwork/engine/portable";
import type { EventType } from "@foldwork/events";
import {
  FoldworkError,
  parseFrozen,
  patternsOf,
  propertyOf,
  throwIfAborted,
  upcaster,
} from "@foldwork/events";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Outgoing, Transport } from "./transport.ts";
import { beforeRetry } from "./transport.ts";

export interface RemoteFeedOptions {
  readonly after?: number;
  readonly afterHash?: string;
  readonly types?: readonly EventType[];
  readonly stream?: string;
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
  readonly acceptGaps?: boolean;
  readonly follow?: boolean;
  readonly signal?: AbortSignal;
  onCaughtUp?(seq: number): void;
}

/** The server sends a comment every 15 s, so a stream that is silent for this long is dead. */
const silenceMs = 60_000;

export async function* readEvents(
  transport: Transport,
  reading: RemoteFeedOptions,
): AsyncGenerator<LoggedEvent, void> {
  const {
    after: first = 0,
    afterHash: firstHash,
    follow,
    signal,
    onCaughtUp,
    types,
    ...rest
  } = reading;
  const filter = {
    ...rest,
    types: patternsOf(types),
  };
  const lift = upcaster((event) => event, types);
  // The hash lets the server refuse the cursor if its log has gone backwards, or if it was
  // restarted on another store.
  let [after, afterHash] = [first, firstHash];
  for (let more = true; more; ) {
    const retryMs = follow ? Number.POSITIVE_INFINITY : undefined;
    const page = await transport.json<EventPage>({
      path: "events",
      // A read that started at 0 wants whatever events remain, so its later pages accept gaps.
      query: {
        ...filter,
        after,
        afterHash,
        limit: 1000,
        ...(first === 0 && after > 0 && { acceptGaps: true }),
      },
      signal,
      retryMs,
    });
    for (const event of page.rows) yield lift(event);
    [after, afterHash, more] = [page.through, page.throughHash, page.next !== undefined];
  }
  onCaughtUp?.(after);

  if (!follow) return;
  const cursor = (storeId: string | null): Outgoing => ({
    path: "events",
    query: { ...filter, after, afterHash, storeId },
  });
  for await (const event of followStream<LoggedEvent>(transport, cursor, signal)) {
    [after, afterHash] = [event.seq, event.hash];
    yield lift(event);
  }
}

/**
 * Yields the messages of a stream, whose type is not checked. `request` is called for each connection,
 * with the id of the store that the last one had.
 */
export async function* followStream<Message>(
  transport: Transport,
  request: (storeId: string | null) => Outgoing,
  signal: AbortSignal | undefined,
): AsyncGenerator<Message, void> {
  let storeId: string | null = null;
  for (let failures = 1; ; failures++) {
    const life = childOf(signal);
    let failure: Pick<FoldworkError, "details"> = { details: {} };
    try {
      const headers = { accept: "text/event-stream" };
      const response = await transport.open({ ...request(storeId), headers, signal: life.signal });
      storeId = response.headers.get("foldwork-store-id");
      for await (const message of messagesOf(response, life)) {
        failures = 1;
        yield message as Message;
      }
    } catch (cause) {
      throwIfAborted(signal);
      const error = transport.toFoldworkError(cause);
      if (!error.details.transient) throw error;
      failure = error;
    } finally {
      life.abort(null);
    }
    await beforeRetry(failure, failures, signal);
    throwIfAborted(signal);
  }
}

async function* messagesOf(
  { body }: Response,
  life: AbortController,
): AsyncGenerator<unknown, void> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  const messages: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => messages.push(message) });
  while (reader) {
    const timer = setTimeout(() => life.abort(new Error("the stream fell silent")), silenceMs);
    const { done, value } = await reader.read().finally(() => clearTimeout(timer));
    if (done) return;
    parser.feed(value);
    for (const message of messages.splice(0)) {
      const data: unknown = parseFrozen(message.data);
      if (message.event !== "failure") yield data;
      else {
        const { code, message: why, details } = propertyOf(data, "error") as FoldworkError;
        if (code !== "closed") throw new FoldworkError(code, why, details);
      }
    }
  }
}

/** The response body of `GET /events`. */
interface EventPage extends Page<LoggedEvent> {
  readonly through: number;
  readonly throughHash?: string;
}
