import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";

/** A command or a transaction with a `requestId` succeeded, with this result. */
export const RequestRecorded = defineEvent({
  type: "request.recorded",
  // A version 1 event may be in its caller's scope even if its result came from another scope.
  version: 2,
  upcast: { 1: (data) => data },
  schema: z.object({
    id: z.string(),
    command: z.string(),
    /** A digest of the input; `null` for a callback, which has none. */
    input: z.string().nullable(),
    result: storedJson.optional(),
    /**
     * Set instead of a `result` that is too large: the number of preceding `RequestPart` events
     * that hold its JSON text.
     */
    parts: z.number().optional(),
    /**
     * The realms that the request named or wrote to. Set only if the request went beyond its
     * caller's namespace.
     */
    realms: z.array(z.string()).readonly().optional(),
    /** Set if user code read across realms, so the result may contain data from any realm. */
    anyRealm: z.literal(true).optional(),
    /**
     * Short digests of everything that user code read or wrote. Absent if that set is large or
     * unknown.
     */
    sources: z.array(z.string()).readonly().optional(),
    /** Set if a redaction removed the result. */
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
