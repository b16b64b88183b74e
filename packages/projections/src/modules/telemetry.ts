// Telemetry reports are not stored in the log. They are still folded like events, so that their
// table gets the same indexes, counts and paging as any projection, on every store.

import { defineEvent, field, type Json } from "@foldwork/events";
import { z } from "zod";
import { defineProjection, remove } from "../kernel/define.ts";
import { text, titled, whole } from "./shared.ts";

/** The latest telemetry report under one id. */
export interface Report {
  readonly subject: string;
  readonly generation: string | number;
  readonly id: string;
  readonly sequence: number | null;
  readonly payload: Json;
  readonly at: string;
  /** The report's position among its subject's reports, ordered by last write. */
  readonly ordinal: number;
}

export const reportSchema: z.ZodType<Report> = titled("Report", {
  subject: text,
  generation: z.union([text, whole]),
  id: text,
  sequence: z.number().nullable(),
  payload: field.storedJson,
  at: text,
  ordinal: whole,
});

/** The generation of a job's `progress`. Its followers need every report, so only the limit of its subject applies. */
export const progressGeneration = "progress";

type Address = Pick<Report, "subject" | "generation" | "id">;

export const reportKey = ({ subject, generation, id }: Address) =>
  [subject, generation, id] as const;

const change = { schema: z.custom<Report>(), stream: (): string => "telemetry" };
export const Reported = defineEvent({ type: "reported", ...change });
export const Trimmed = defineEvent({ type: "trimmed", ...change });

const blank: Report = {
  subject: "",
  generation: "",
  id: "",
  sequence: null,
  payload: null,
  at: "",
  ordinal: 0,
};

export const reports = defineProjection({
  name: "telemetry",
  version: 1,
  schema: reportSchema,
  initial: () => blank,
  indexes: {
    subject: { by: (report) => [report.subject, report.ordinal], counted: 1 },
    generation: { by: (report) => [report.subject, report.generation, report.ordinal], counted: 2 },
  },
})
  .on(Reported, {
    key: ({ data }) => reportKey(data),
    reduce: (report, { data }) => {
      Object.assign(report, data);
    },
  })
  .on(Trimmed, { key: ({ data }) => reportKey(data), reduce: () => remove });
