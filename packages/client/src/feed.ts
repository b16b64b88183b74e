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
import type { Transport } from "./transport.ts";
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

  let storeId: string | null = null;
  for (let failures = 1; follow; failures++) {
    const life = childOf(signal);
    let failure: Pick<FoldworkError, "details"> = { details: {} };
    try {
      const headers = { accept: "text/event-stream" };
      const response = await transport.open({
        path: "events",
        query: { ...filter, after, afterHash, storeId },
        headers,
        signal: life.signal,
      });
      storeId = response.headers.get("foldwork-store-id");
      for await (const event of messagesOf(response, life)) {
        [after, afterHash, failures] = [event.seq, event.hash, 1];
        yield lift(event);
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
): AsyncGenerator<LoggedEvent, void> {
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
      if (message.event !== "failure") yield data as LoggedEvent;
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
