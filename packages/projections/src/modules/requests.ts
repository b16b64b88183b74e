import type { Scope } from "@foldwork/events";
import { field, type Json, RequestRecorded, storeScope } from "@foldwork/events";
import { z } from "zod";
import { defineProjection, replace } from "../kernel/define.ts";
import type { Access } from "../kernel/rows.ts";
import { digest, maybeText, text, titled, whole } from "./shared.ts";

/** The command and result that were recorded under a `requestId`. */
export interface RecordedRequest {
  readonly id: string;
  /** The command's name, or "transaction". */
  readonly command: string;
  /** A digest of the input; `null` for a callback. */
  readonly input: string | null;
  readonly result?: Json;
  /** Set if a redaction removed the result. A repeat of the request is then refused. */
  readonly redacted?: true;
  readonly seq: number;
  readonly at: string;
}

export const requestSchema: z.ZodType<RecordedRequest> = titled("RecordedRequest", {
  id: text,
  command: text,
  input: maybeText,
  result: field.storedJson.optional(),
  redacted: z.literal(true).optional(),
  seq: whole,
  at: text,
});

/**
 * Returns the scope that records a caller's requests that go beyond its namespace, so that no
 * scoped reader sees their results.
 */
export function wideRequestScope({ scope, root }: Access): Scope {
  return { realm: storeScope.realm, namespace: digest([root, scope.realm, scope.namespace]) };
}

/** The row of a request. It holds no result, since only a repeat needs that, and can read the event at `seq`. */
const rowSchema = z.object({
  id: text,
  command: text,
  input: maybeText,
  redacted: z.literal(true).optional(),
  /** The number of events that hold the result, ending with the one at `seq`. */
  resultEvents: whole,
  seq: whole,
  at: text,
});

export const requests = defineProjection({
  name: "requests",
  version: 2,
  schema: rowSchema,
  initial: (): z.output<typeof rowSchema> => ({
    id: "",
    command: "",
    input: null,
    resultEvents: 0,
    seq: 0,
    at: "",
  }),
}).on(RequestRecorded, {
  key: (event) => event.data.id,
  reduce: (_, { data: { id, command, input, result, parts, redacted }, seq, at }) => {
    const resultEvents = parts ? parts + 1 : Number(result !== undefined);
    return replace({ id, command, input, redacted, resultEvents, seq, at });
  },
});
