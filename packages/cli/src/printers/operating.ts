// Prints causes, workers and the backlog of jobs.

import type { Causes, JobSummary, LoggedEvent, WorkerStatus } from "@foldwork/engine";
import { propertiesOf, propertyOf } from "@foldwork/engine/catalogue";
import type { Presentation, Printer } from "../derive/run.ts";

const endings: Record<Causes["end"], string[]> = {
  start: [],
  removed: ["What came before has been removed from the log."],
  scope: ["What came before is beyond this scope."],
  limit: ["More came before; ask again for the first of these."],
};

function sentenceOf({ seq, at, type, stream, actor, data }: LoggedEvent): string {
  const { job, id, owner, step, caller } = propertiesOf(data);
  const isClaim = type.endsWith(".claimed");
  const who = actor ?? (isClaim ? String(owner) : "The application");
  const thing = type.startsWith("item.") && typeof job === "string" ? `job ${job} (${id})` : stream;
  const stepName = propertyOf(step, "name") ?? propertyOf(caller, "step");
  const what = isClaim ? `claimed ${thing}` : `wrote ${type} on ${thing}`;
  return `${String(seq).padStart(5)}  ${at}  ${who} ${what}${stepName === undefined ? "" : `, in step ${JSON.stringify(stepName)}`}.`;
}

const causes: Printer<Causes> = {
  noun: "event",
  show: (value, { out }) =>
    out.value(value, ...endings[value.end], ...value.events.map(sentenceOf).reverse()),
};

const worker: Printer<WorkerStatus> = {
  noun: "worker",
  columns: {
    owner: (one) => one.owner,
    host: (one) => one.host,
    kind: (one) => one.kind,
    takes: ({ takes }) =>
      Object.entries(takes)
        .map(([name, value]) => `${name}: ${value}`)
        .join("; ") || null,
    holds: (one) => one.holds.join(", ") || null,
    "last seen": (one) => `${one.seenAt}${one.alive ? "" : " (dead)"}`,
  },
};

const summary: Printer<JobSummary> = {
  noun: "job",
  columns: {
    job: (one) => one.job,
    waiting: (one) => one.waiting,
    running: (one) => one.running,
    parked: (one) => one.parked,
    blocked: (one) => one.blocked,
    failed: (one) => one.failed,
    "waiting since": (one) => one.waitingSince,
    limits: ({ limits }) =>
      limits.some(({ paused }) => paused) ? "paused" : limits.length || null,
    workers: (one) => one.workers,
  },
};

export const operating: Presentation = {
  printers: { Causes: causes, WorkerStatus: worker, JobSummary: summary },
  specials: {},
};
