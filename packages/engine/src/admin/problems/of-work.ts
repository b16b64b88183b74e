// Finds the work that needs a person. Each check reads a bounded number of rows, so the cost does not grow with the store.

import {
  quote,
  RunPaused,
  RunRetryScheduled,
  RunStepRequeued,
  type Scope,
  timeAfter,
} from "@foldwork/events";
import {
  first,
  jobNames,
  limitsOn,
  longestWaiting,
  needsRepair,
  stepsSince,
  waitingSince,
} from "@foldwork/machines";
import type { Scan, Takes } from "@foldwork/projections";
import {
  agendas,
  agendaWakeAt,
  collect,
  handlerDueAt,
  type Item,
  items,
  laneOf,
  mailboxes,
  mayTake,
  occurrences,
  type Presence,
  type Reach,
  type Rows,
  rowId,
  runs,
  scanRealms,
  schedules,
  tasks,
  worksIn,
} from "@foldwork/projections";
import { findLast, only } from "../../log/read.ts";
import type { StoreSnapshot } from "../../store/port.ts";
import { type Problem, patienceMs, problem } from "./problem.ts";

/** The most problems that one check lists. */
const maxListed = 100;

export interface Inspection {
  readonly rows: Rows;
  readonly reach: Reach;
  readonly snapshot: StoreSnapshot;
  readonly workers: readonly Presence[];
}

type Check = (inspection: Inspection) => AsyncIterable<Problem>;

export async function problemsOfWork(inspection: Inspection): Promise<Problem[]> {
  const checks: Check[] = [
    failedItems,
    blockedItems,
    haltedRuns,
    deadLetters,
    parkedMailboxes,
    failingSchedules,
    untakenJobs,
    untakenItems,
    untakenTasks,
    untakenRuns,
    undrivenSchedules,
  ];
  const found: Problem[] = [];
  for (const check of checks) found.push(...(await collect(check(inspection), maxListed)));
  return found;
}

/** The newest rows in a status. A damaged row is skipped, since `verify` reports that. */
const newest = (status: string, reach: Reach): Scan => ({
  index: "status",
  equals: [status],
  reach,
  descending: true,
  expected: maxListed,
  faults: [],
});

const nameOf = ({ job, id }: Item): string =>
  job === undefined ? `item ${quote(id)}` : `job ${quote(job)} (${quote(id)})`;
const because = (reason: string | null | undefined): string => (reason ? `: ${reason}` : "");
const overdue = (rows: Rows): string => timeAfter(rows.now, -patienceMs);

async function* failedItems({ rows, reach }: Inspection): AsyncIterable<Problem> {
  // The failure of a step's child is for its workflow to handle.
  for (const { row } of await collect(
    scanRealms(rows, items, newest("failed", reach)),
    10 * maxListed,
  ))
    if (!row.caller)
      yield problem(
        "failed",
        row,
        ["item", row.id],
        row.updatedAt,
        `${nameOf(row)} failed${because(row.reason)}`,
      );
}

async function* blockedItems({ rows, reach }: Inspection): AsyncIterable<Problem> {
  for await (const { row } of scanRealms(rows, items, newest("blocked", reach))) {
    const isUnrepaired =
      row.job !== undefined && (await stepsSince(rows.within(row), row.id)).some(needsRepair);
    yield problem(
      isUnrepaired ? "unrepaired" : "blocked",
      row,
      ["item", row.id],
      row.updatedAt,
      `${nameOf(row)} is blocked${because(row.reason)}`,
    );
  }
}

async function* haltedRuns({ rows, reach, snapshot }: Inspection): AsyncIterable<Problem> {
  for await (const { row } of scanRealms(rows, runs, newest("repair_required", reach)))
    yield problem(
      "unrepaired",
      row,
      ["run", row.id],
      row.updatedAt,
      `run ${quote(row.id)} has an attempt whose outcome is unknown`,
    );
  for (const { row } of await collect(scanRealms(rows, runs, newest("paused", reach)), maxListed)) {
    const { realm, namespace, id } = row;
    const paused = await findLast(
      snapshot,
      { realm, namespace, stream: `run/${id}`, types: [RunPaused.type] },
      snapshot.state.head,
    );
    // An executor's pause comes right after the event that puts its step back.
    const [before] = paused
      ? await snapshot.events({
          ...only(paused.seq - 1),
          types: [RunRetryScheduled.type, RunStepRequeued.type],
        })
      : [];
    if (paused && before?.transactionEnd === paused.transactionEnd)
      yield problem(
        "run_paused",
        row,
        ["run", id],
        paused.at,
        `run ${quote(id)} was paused by its executor${because(row.pause?.reason)}`,
      );
  }
}

async function* deadLetters({ rows, reach }: Inspection): AsyncIterable<Problem> {
  for await (const { row } of scanRealms(rows, tasks, newest("dead_letter", reach)))
    yield problem(
      "dead_letter",
      row,
      ["task", row.key],
      row.updatedAt,
      `task ${quote(row.key)} for ${quote(row.target.backend)} has used up its attempts${because(row.lastError)}`,
    );
}

async function* parkedMailboxes({ rows, reach }: Inspection): AsyncIterable<Problem> {
  for await (const { row } of rows.scan(mailboxes, {
    index: "parked",
    reach,
    descending: true,
    faults: [],
  }))
    yield problem(
      "mailbox_parked",
      row,
      ["mailbox", row.target],
      row.updatedAt,
      `mailbox ${quote(row.target)} has used up its attempts${because(row.lastError)}`,
    );
}

async function* failingSchedules({ rows, reach }: Inspection): AsyncIterable<Problem> {
  const seen = new Set<string>();
  for (const phase of ["delivery_failed", "misfired"]) {
    for (const { row } of await collect(
      scanRealms(rows, occurrences, newest(phase, reach)),
      5 * maxListed,
    )) {
      const { scheduleId: id, dueAt } = row;
      // A time that was only too late was never started.
      if (row.startedAt === null || seen.size === seen.add(rowId(row, id)).size) continue;
      const own = rows.within(row);
      const later = own.scan(occurrences, {
        index: "schedule",
        equals: [id, "completed"],
        gte: dueAt,
        expected: 1,
        faults: [],
      });
      if ((await own.get(schedules, id))?.phase === "active" && !(await first(later)))
        yield problem(
          "schedule_failing",
          row,
          ["schedule", id],
          row.updatedAt,
          `the last firing of schedule ${quote(id)} failed${because(row.lastError)}`,
        );
    }
  }
}

async function* untakenJobs({ rows: all, reach, workers }: Inspection): AsyncIterable<Problem> {
  for await (const [rows, name] of jobNames(all, reach)) {
    const isUntaken = (job: Item): boolean =>
      waitingSince(job) < overdue(rows) && !workers.some((one) => one.alive && mayTake(one, job));
    const job = (await longestWaiting(rows, name)).find(isUntaken);
    if (job && !(await limitsOn(rows, laneOf(job))).some(({ paused }) => paused))
      yield problem(
        "untaken",
        job,
        ["job", name],
        waitingSince(job),
        `no live worker can take ${nameOf(job)}`,
      );
  }
}

/** A plain item may wait for a person for weeks. It is a problem only if the worker that would have taken it has died. */
async function* untakenItems({ rows, reach, workers }: Inspection): AsyncIterable<Problem> {
  if (workers.every(({ alive, kind }) => alive || kind !== "items")) return;
  for (const { row } of await collect(
    rows.scan(items, { index: "ready", reach, faults: [] }),
    maxListed,
  )) {
    const able = workers.filter((one) => mayTake(one, row) && (one.alive || one.kind === "items"));
    if (waitingSince(row) < overdue(rows) && able.length > 0 && able.every(({ alive }) => !alive))
      yield problem(
        "untaken",
        row,
        ["item", row.id],
        waitingSince(row),
        `the workers that could take ${nameOf(row)} have died`,
      );
  }
}

function hasWorker(
  { workers }: Inspection,
  kind: Presence["kind"],
  scope: Scope,
  fits = (_: Takes): boolean => true,
): boolean {
  return workers.some(
    (one) => one.alive && one.kind === kind && worksIn(one, scope) && fits(one.takes),
  );
}

async function* untakenTasks(inspection: Inspection): AsyncIterable<Problem> {
  const { rows: all, reach } = inspection;
  const scopes =
    reach === "namespace" ? [all.scope] : all.scopesIn(tasks, { index: "backlog", reach });
  for await (const scope of scopes) {
    const rows = all.within(scope);
    for await (const { key } of rows.groups(tasks, { index: "backlog" })) {
      const { row } =
        (await first(
          rows.scan(tasks, { index: "backlog", equals: [key], expected: 1, faults: [] }),
        )) ?? {};
      const since = row && (row.lease?.expiresAt ?? row.nextAttemptAt ?? row.updatedAt);
      if (!row || !since || since >= overdue(rows) || row.held) continue;
      const { backend, instance } = row.target;
      if (
        !hasWorker(
          inspection,
          "outbox",
          scope,
          (takes) =>
            (takes.backend ?? backend) === backend && (takes.instance ?? instance) === instance,
        )
      )
        yield problem(
          "untaken",
          row,
          ["backend", backend],
          since,
          `no live worker delivers the tasks for ${quote(backend)}`,
        );
    }
  }
}

async function* untakenRuns(inspection: Inspection): AsyncIterable<Problem> {
  const { rows, reach } = inspection;
  for (const { row } of await collect(
    rows.scan(runs, { index: "ready", reach, faults: [] }),
    maxListed,
  ))
    if (
      row.updatedAt < overdue(rows) &&
      !hasWorker(inspection, "runs", row, ({ names }) => names?.includes(row.name ?? "") ?? true)
    )
      yield problem(
        "untaken",
        row,
        ["run", row.id],
        row.updatedAt,
        `no live worker can take run ${quote(row.id)}`,
      );
}

async function* undrivenSchedules(inspection: Inspection): AsyncIterable<Problem> {
  const { rows, reach } = inspection;
  const seen = new Set<string>();
  for (const range of [{ index: "handler", equals: [null] }, { index: "wake" }]) {
    for (const hit of await collect(
      rows.scan(agendas, { ...range, reach, lt: overdue(rows), faults: [] }),
      maxListed,
    )) {
      const { key: id, row } = hit;
      const fits = ({ handlers }: Takes): boolean =>
        !row.handler || (handlers?.includes(row.handler) ?? true);
      if (
        seen.size < seen.add(rowId(hit, id)).size &&
        !hasWorker(inspection, "schedules", hit, fits)
      )
        yield problem(
          "untaken",
          hit,
          ["schedule", id],
          handlerDueAt(row) ?? agendaWakeAt(row) ?? rows.now,
          `schedule ${quote(id)} is due, and no live worker drives it`,
        );
    }
  }
}
