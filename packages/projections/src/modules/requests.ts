import type { Scope } from "@foldwork/events";
import { field, type Json, RequestRecorded, storeScope } from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable } from "../kernel/define.ts";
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

export const requests = defineProjection({
  name: "requests",
  version: 1,
  schema: requestSchema,
  initial: (): Mutable<RecordedRequest> => ({ id: "", command: "", input: null, seq: 0, at: "" }),
}).on(RequestRecorded, {
  key: (event) => event.data.id,
  reduce: (
    row,
    { data: { realms: _realms, anyRealm: _anyRealm, sources: _sources, ...data }, seq, at },
  ) => {
    Object.assign(row, data, { seq, at });
  },
});
