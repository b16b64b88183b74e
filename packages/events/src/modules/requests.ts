import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";

/** A command or a transaction with a `requestId` succeeded, with this result. */
export const RequestRecorded = defineEvent({
  type: "request.recorded",
  // Version 1 may be in its caller's scope though its result is of another.
  version: 2,
  upcast: { 1: (data) => data },
  schema: z.object({
    id: z.string(),
    command: z.string(),
    /** A digest of the input; `null` for a callback, which has none. */
    input: z.string().nullable(),
    result: storedJson.optional(),
    /** In place of a result that does not fit: how many events before this one hold its text. */
    parts: z.number().optional(),
    /** Set if it went beyond its caller's namespace: the realms that it named or wrote to. */
    realms: z.array(z.string()).readonly().optional(),
    /** Set if the user's code read across realms, so the result may be made of any. */
    anyRealm: z.literal(true).optional(),
    /** Short digests of the things that the user's code read or wrote, if those are few and known. */
    sources: z.array(z.string()).readonly().optional(),
    /** Its result was removed by a redaction. */
    redacted: z.literal(true).optional(),
  }),
  stream: ({ id }) => `request/${id}`,
});

/** A piece of the JSON text of a result that does not fit one event. */
export const RequestPart = defineEvent({
  type: "foldwork.request_part",
  version: 2,
  upcast: { 1: (data) => data },
  schema: z.object({ id: z.string(), text: z.string() }),
  stream: ({ id }) => `request/${id}`,
});
