// The log over HTTP: as server-sent events, or a page at a time.

import { FoldworkError, type LoggedEvent, type ScopedEngine } from "@foldwork/engine";
import { internalsOf } from "@foldwork/engine/catalogue";
import { fits } from "./access.ts";
import { cloudEvent } from "./cloudevents.ts";
import { type Parameters, refuse, wholeNumber } from "./parameters.ts";

const pageBounds = { rows: 100, maxRows: 1000, chars: 4 * 1024 * 1024 };
/** Events that are already available are sent in one chunk, up to about this size. */
const chunkChars = 64 * 1024;
const encoder = new TextEncoder();

/**
 * A validated request for a range of the log. Validating first lets an error be sent before the
 * first byte of the response.
 */
interface FeedRequest {
  readonly head: number;
  /** Where a search for a pattern stopped, going back. */
  readonly after: number | undefined;
  hashAt(seq: number): Promise<string | undefined>;
  events(more?: { follow: true; signal: AbortSignal }): AsyncGenerator<LoggedEvent, void>;
  text(event: LoggedEvent): string;
}

/** Selects a page from its end: the `last` matching events up to the `seq` in `through`. */
interface FeedEnd {
  readonly last?: number;
  readonly through?: number;
  /** A pattern for the streams' names, in which `*` stands for any text. */
  readonly streams?: string;
}

/** No index serves a pattern, so a page looks among this many events. */
const maxSearched = 10_000;

export function parseFeedEnd(parameters: Parameters): FeedEnd {
  const last = parameters.number("last");
  if (last === 0 || (last ?? 0) > pageBounds.maxRows)
    throw refuse("last", `must be from 1 to ${pageBounds.maxRows}`);
  const streams = parameters.text("streams");
  if (streams !== undefined && last === undefined) throw refuse("streams", "needs last");
  return { last, streams, through: parameters.number("through") };
}

export async function parseFeedRequest(
  engine: ScopedEngine,
  storeId: string,
  parameters: Parameters,
  lastEventId: string | null,
  isShown: (event: LoggedEvent) => boolean,
  { last, streams, through = Number.POSITIVE_INFINITY }: FeedEnd = {},
): Promise<FeedRequest> {
  const format = parameters.text("format") ?? "foldwork";
  if (format !== "foldwork" && format !== "cloudevents") {
    throw refuse("format", "must be foldwork or cloudevents");
  }
  if ((parameters.text("storeId") ?? storeId) !== storeId) {
    const message = "the cursor belongs to another store; read this one from its start";
    throw new FoldworkError("conflict", message, { storeId });
  }
  const first = wholeNumber("after", parameters.text("after") ?? "0");
  // A client that reconnects sends its original URL, so the header takes precedence.
  const given = lastEventId ? wholeNumber("Last-Event-ID", lastEventId) : first;
  const afterHash = parameters.text("afterHash");
  const { types, stream, allNamespaces, allRealms, acceptGaps, ...unknown } = parameters.rest;
  const [stray] = Object.keys(unknown);
  if (stray !== undefined) throw refuse(stray, "is not a parameter of this route");
  const matching: object = { types, stream, allNamespaces, allRealms };
  // `last` asks for the last events that remain, so it accepts gaps.
  const filter: object = { ...matching, acceptGaps: last === undefined ? acceptGaps : true };
  const head = await engine.head();
  if (afterHash !== undefined)
    await engine.events({ ...filter, types: [], after: first, afterHash, acceptGaps: true }).next();
  // A read from the head or beyond costs almost nothing, but makes the engine validate the options.
  const check = engine.events({ ...filter, after: Math.max(given, head) });
  await check.next();
  await check.return();
  if (given > 0 && given < head)
    await internalsOf(engine).requireNoGaps({ ...filter, after: given });
  const end = Math.min(head, through);
  const isWanted = ({ stream }: { stream: string }): boolean =>
    streams === undefined || fits(streams, stream);
  const most = streams === undefined ? undefined : maxSearched;
  const after =
    last === undefined
      ? given
      : Math.max(
          given,
          await internalsOf(engine).cursorOfLast(matching, {
            count: last,
            through: end,
            isWanted,
            most,
          }),
        );
  if (last !== undefined) through = end;
  return {
    head: end,
    after: streams === undefined ? undefined : after,
    hashAt: (seq) => internalsOf(engine).hashAt(seq),
    async *events(more) {
      for await (const event of engine.events({ ...filter, after, ...more })) {
        if (event.seq > through) return;
        if (isShown(event) && isWanted(event)) yield event;
      }
    },
    text: (event) => JSON.stringify(format === "foldwork" ? event : cloudEvent(event, storeId)),
  };
}

/**
 * Responds with one page of events. Its `through` is the cursor to continue from, even if nothing
 * matched.
 */
export async function eventPage(reading: FeedRequest, limit = pageBounds.rows): Promise<Response> {
  if (limit === 0) throw refuse("limit", "must be at least 1");
  if (limit > pageBounds.maxRows) {
    throw new FoldworkError("limit_exceeded", `a page holds at most ${pageBounds.maxRows} rows`);
  }
  const rows: string[] = [];
  let [chars, last, more] = [0, 0, false];
  for await (const event of reading.events()) {
    more = rows.length === limit || chars > pageBounds.chars;
    if (more) break;
    const text = reading.text(event);
    rows.push(text);
    chars += text.length;
    last = event.seq;
  }
  const through = more ? last : Math.max(last, reading.head);
  const end = {
    after: reading.after,
    next: more ? String(last) : undefined,
    through,
    throughHash: await reading.hashAt(through),
  };
  const body = `{"rows":[${rows.join(",")}],${JSON.stringify(end).slice(1)}`;
  return new Response(body, { headers: { "content-type": "application/json" } });
}

/** Starts to produce server-sent events, each as its text. They end when the signal aborts. */
export type Messages = (signal: AbortSignal) => AsyncIterator<string, void>;

export function feedMessages(reading: FeedRequest): Messages {
  return async function* (signal) {
    for await (const event of reading.events({ follow: true, signal }))
      yield `id: ${event.seq}\ndata: ${reading.text(event)}\n\n`;
  };
}

interface Streaming {
  readonly keepAliveMs: number;
  /** Aborts when the stream is over, whichever side ends it. */
  readonly life: AbortController;
  describe(error: unknown): object;
}

/**
 * Responds with server-sent events. The log is read only when the socket asks for more, so a
 * stalled client holds just one page in memory.
 */
export function eventStream(
  messages: Messages,
  { keepAliveMs, life, describe }: Streaming,
): Response {
  const nextBefore = interruptible(messages(life.signal));
  const gather = async (): Promise<string> => {
    let text = "";
    let enough = (): void => {};
    const waited = new Promise<void>((resolve) => {
      enough = resolve;
    });
    const idle = setTimeout(enough, keepAliveMs);
    try {
      while (text.length < chunkChars) {
        const next = await nextBefore(waited);
        if (!next) break;
        if (next.done) return ended(text);
        if (text === "") setImmediate(enough);
        text += next.value;
      }
      return text || ": keep-alive\n\n";
    } catch (error) {
      if (life.signal.aborted) return "";
      return ended(`${text}event: failure\ndata: ${JSON.stringify(describe(error))}\n\n`);
    } finally {
      clearTimeout(idle);
    }
  };
  const ended = (text: string): string => {
    life.abort();
    return text;
  };
  let cancelled = false;
  const body = new ReadableStream<Uint8Array>(
    {
      start: (stream) => stream.enqueue(encoder.encode("retry: 1000\n\n")),
      async pull(stream) {
        const text = await gather();
        if (cancelled) return;
        if (text !== "") stream.enqueue(encoder.encode(text));
        if (life.signal.aborted) stream.close();
      },
      cancel() {
        cancelled = true;
        life.abort();
      },
    },
    { highWaterMark: 0 },
  );
  const headers = { "content-type": "text/event-stream", "x-accel-buffering": "no" };
  return new Response(body, { headers });
}

/**
 * Wraps an iterator in a function that returns the next value, or `undefined` if `waited` resolves
 * first. The pending value then goes to the next call. `Promise.race` would leak memory, by
 * attaching every wait to a promise that may take days to settle.
 */
function interruptible<T>(
  values: AsyncIterator<T, void>,
): (waited: Promise<void>) => Promise<IteratorResult<T, void> | undefined> {
  let coming: Promise<IteratorResult<T, void>> | undefined;
  let arrived = false;
  let wake = (): void => {};
  const arrive = (): void => {
    arrived = true;
    wake();
  };
  return async (waited) => {
    if (!coming) {
      coming = values.next();
      coming.then(arrive, arrive);
    }
    if (!arrived) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        void waited.then(resolve);
      });
    }
    if (!arrived) return undefined;
    const next = coming;
    [coming, arrived] = [undefined, false];
    return next;
  };
}
