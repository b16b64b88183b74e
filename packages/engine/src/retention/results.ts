// Finds the sink tasks and the recorded request results that hold copies of redacted data.

import type { Json, Scope } from "@foldwork/events";
import { isJsonObject, OutboxEnqueued, RequestRecorded, storeScope } from "@foldwork/events";
import { readEach } from "../log/read.ts";
import type { Runtime } from "../runtime.ts";
import type { Log, StoredEvent } from "../store/port.ts";
import { sourceOfStream } from "../write/sources.ts";
import type { EventSelection, Findings } from "./copies.ts";
import type { Secrets } from "./secrets.ts";

const sinksKey = /^task\/[\w.-]+\/(\d+)\/\d+(?:\/[0-9a-f]{16})?(?:\/again-\d+)?$/;

/**
 * Returns the tasks that sinks created from the found events, and the requests whose results
 * contain any of those events' data.
 */
export async function tasksAndRequests(
  { connection }: Runtime,
  scope: Scope,
  found: Findings,
): Promise<EventSelection[]> {
  const streams = new Set(found.selections.map(({ stream }) => stream));
  const after = [...found.seqs].reduce(
    (least, seq) => Math.min(least, seq),
    Number.MAX_SAFE_INTEGER,
  );
  const isOwn = (event: Scope): boolean =>
    event.realm === scope.realm && event.namespace === scope.namespace;
  // A built-in row is a copy only if its own stream is redacted, whatever matching text it has.
  const judge = (part: Json): boolean | undefined => {
    if (!isJsonObject(part) || typeof part.realm !== "string" || typeof part.namespace !== "string")
      return undefined;
    const named = streamsOfRow(part);
    if (named.length === 0) return undefined;
    return (
      isOwn({ realm: part.realm, namespace: part.namespace }) &&
      named.some((stream) => streams.has(stream))
    );
  };
  const affected = new Set(
    found.selections.map((selection) => sourceOfStream(selection, selection.stream)),
  );
  const distinctive = found.secrets.distinctive();
  // A request that read none of these streams can have their data only from its caller, so only
  // distinctive values count as copies.
  const secretsFor = ({ data }: StoredEvent): Secrets => {
    const { sources }: { sources?: string[] } = JSON.parse(data);
    return (sources?.some((source) => affected.has(source)) ?? true) ? found.secrets : distinctive;
  };
  const selections: EventSelection[] = [];
  const types = [RequestRecorded.type, OutboxEnqueued.type];
  for await (const event of readEach(connection, {
    types,
    after,
    through: await connection.head(),
  })) {
    const { realm, namespace, stream } = event;
    // Formats 1 and 2 recorded a request in its caller's scope, whichever scopes it touched.
    const mayHold = isOwn(event) || realm === storeScope.realm || event.version === 1;
    const isCopy =
      event.type === OutboxEnqueued.type
        ? isOwn(event) && isCopyingTask(event, found)
        : mayHold && holds(await resultOf(connection, event), secretsFor(event), judge);
    if (!isCopy) continue;
    selections.push({ realm, namespace, stream });
    affected.add(sourceOfStream(event, stream));
  }
  return selections;
}

/** Whether a sink made the task from a found event, or a handler of one put its data in the payload. */
function isCopyingTask({ stream, cause, data }: StoredEvent, { seqs, secrets }: Findings): boolean {
  if (seqs.has(Number(sinksKey.exec(stream)?.[1]))) return true;
  const { payload }: { payload?: Json } = seqs.has(cause ?? 0) ? JSON.parse(data) : {};
  return secrets.isIn(payload, () => undefined);
}

/**
 * Whether a result contains any secret. A lone `seq` or `count`, as `append` and a few other
 * commands return, is not a copy even if it equals a secret number.
 */
function holds(
  result: Json | undefined,
  secrets: Secrets,
  judge: (part: Json) => boolean | undefined,
): boolean {
  const isBookkeeping = (part: Json): boolean =>
    isJsonObject(part) && ["seq", "count"].includes(Object.keys(part).join());
  return secrets.isIn(result, (part) => (isBookkeeping(part) ? false : judge(part)));
}

/**
 * Returns the streams that a built-in row in a result may be folded from, or none for a user's
 * value.
 */
function streamsOfRow(row: { readonly [key: string]: Json | undefined }): string[] {
  const { id, key, target, scheduleId } = row;
  if ("priority" in row && "revision" in row) return [`item/${id}`];
  if ("graphRevision" in row && "concurrency" in row) return [`run/${id}`];
  if ("orderingKey" in row) return [`task/${key}`];
  if ("pending" in row && "processing" in row) return [`mailbox/${target}`];
  if ("trigger" in row && "misfire" in row) return [`schedule/${id}`];
  return "ordinal" in row && "phase" in row ? [`schedule/${scheduleId}`] : [];
}

/** Returns the result of a `request.recorded` event, reassembled from its parts if it was split. */
export async function resultOf(log: Log, stored: StoredEvent): Promise<Json | undefined> {
  const { result, parts }: { result?: Json; parts?: number } = JSON.parse(stored.data);
  if (!parts) return result;
  const { realm, namespace, stream, seq } = stored;
  let text = "";
  for await (const part of readEach(log, {
    realm,
    namespace,
    stream,
    after: seq - parts - 1,
    through: seq - 1,
  }))
    text += JSON.parse(part.data).text;
  return JSON.parse(text);
}
