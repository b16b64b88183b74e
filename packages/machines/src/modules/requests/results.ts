// Writes the result of a call with a `requestId` to the log, and reads it back. A result that is
// too large for one event is split into parts.

import type { Json, JsonBounds } from "@foldwork/events";
import {
  encodeJson,
  FoldworkError,
  hasCode,
  isJsonObject,
  limits,
  parseFrozen,
  propertyOf,
  quote,
  RequestPart,
  RequestRecorded,
  toJson,
} from "@foldwork/events";
import type { RecordedRequest, Rows } from "@foldwork/projections";
import { requests, wideRequestScope } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";

/**
 * The characters in one part of a result. A part fits an event even if each escapes to six bytes.
 */
const partChars = 170_000;

const anySize: JsonBounds = { bytes: Number.POSITIVE_INFINITY, nesting: 4 * limits.nesting };

/**
 * The suffix that store format 2 appends to the input digest when the result is split into parts.
 */
const partsSuffix = /\+parts$/;

type Request = Pick<RecordedRequest, "id" | "command" | "input"> & {
  readonly realms?: readonly string[];
  readonly anyRealm?: true;
  readonly sources?: readonly string[];
};

/** Returns the events that record a result, and the result as a repeated call will receive it. */
export function recordRequest(
  request: Request,
  value: unknown,
): { decision: Decision; result: Json | undefined } {
  if (value === undefined) return { decision: [RequestRecorded.of(request)], result: value };
  const what = `the result for requestId ${quote(request.id)}`;
  const small = asPartOfEvent(request, value);
  if (small !== undefined)
    return { decision: [RequestRecorded.of({ result: small, ...request })], result: small };
  const result = toJson(value, what, anySize);
  const text = JSON.stringify(result);
  const parts = Array.from({ length: Math.ceil(text.length / partChars) }, (_, at) =>
    RequestPart.of({ id: request.id, text: text.slice(at * partChars, (at + 1) * partChars) }),
  );

  return {
    decision: [...parts, RequestRecorded.of({ ...request, parts: parts.length })],
    result,
  };
}

/**
 * Loads the request that this caller recorded under `id`, whether the request stayed within the
 * caller's namespace or reached beyond it.
 */
export async function loadRequest(rows: Rows, id: string): Promise<RecordedRequest | undefined> {
  return (await loadFrom(rows, id)) ?? loadFrom(rows.within(wideRequestScope(rows)), id);
}

async function loadFrom(rows: Rows, id: string): Promise<RecordedRequest | undefined> {
  const stored = await rows.get(requests, id);
  if (!stored) return undefined;
  const { resultEvents, input, ...rest } = stored;
  const request = { ...rest, input: input?.replace(partsSuffix, "") || null };
  if (resultEvents === 0) return Object.freeze(request);
  let text = "";
  for await (const event of rows.source.stream(
    rows.scope,
    `request/${id}`,
    rest.seq - resultEvents,
  )) {
    if (event.type === RequestPart.type) text += propertyOf(event.data, "text");
    else if (isJsonObject(event.data))
      return Object.freeze({
        ...request,
        result: resultEvents > 1 ? parseFrozen(text) : event.data.result,
      });
  }
  const message = `the result of requestId ${quote(id)} is missing from the log; run verify`;
  throw new FoldworkError("corrupt", message, { seq: rest.seq });
}

/** The result as JSON, if it is JSON and fits one event together with its request. */
function asPartOfEvent(request: Request, result: unknown): Json | undefined {
  try {
    const { value } = encodeJson({ result, ...request }, "the result");
    return isJsonObject(value) ? value.result : undefined;
  } catch (error) {
    if (hasCode(error, "limit_exceeded", "invalid_input")) return undefined;
    throw error;
  }
}
