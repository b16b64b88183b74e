import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";

export const positionStream = ({ id }: { id: string }): string => `events-import/${id}`;

/** The first `count` events of an import are in the log. `digest` tells their source from any other. */
export const EventsImported = defineEvent({
  type: "foldwork.events_imported",
  schema: z.object({ id: z.string(), count: z.int(), digest: z.string() }),
  stream: positionStream,
});
