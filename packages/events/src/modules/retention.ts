import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";

export const retentionStream = "retention";

/** The retention policy was set. `ages` has the milliseconds for which each kind is kept once it has finished. */
export const RetentionSet = defineEvent({
  type: "foldwork.retention_set",
  schema: z.object({ ages: z.record(z.string(), z.int()), archive: z.string().optional() }),
  stream: () => retentionStream,
});
