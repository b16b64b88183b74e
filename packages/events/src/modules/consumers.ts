import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";

/** A named actor moved a consumer's checkpoint. */
export const ConsumerReset = defineEvent({
  type: "foldwork.consumer_reset",
  schema: z.object({ name: z.string(), from: z.int(), to: z.int() }),
  stream: ({ name }) => `consumer/${name}`,
});
