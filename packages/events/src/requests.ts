import { z } from "zod";
import { defineEvent } from "./define.ts";
import { storedJson } from "./fields.ts";

/** A command or a transaction with a `requestId` succeeded, with this result. */
export const RequestRecorded = defineEvent({
  type: "request.recorded",
  schema: z.object({
    id: z.string(),
    command: z.string(),
    /** A digest of the input; `null` for a callback, which has none. */
    input: z.string().nullable(),
    result: storedJson.optional(),
  }),
  stream: ({ id }) => `request/${id}`,
});
