// What every process of the orchestrator shares.
import { defineRecords, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { z } from "zod";

export const decisions = defineRecords({
  name: "decision",
  schema: z.object({ about: z.string(), text: z.string() }),
  belongsTo: "item",
  immutable: true,
});

export const open = (path) => openEngine({ store: sqlite(path), records: [decisions] });
