// The backlog of each job name with its limits, and the workers.
import type { JobSummary, Limit, WorkerStatus } from "@foldwork/engine";

import { worksIn } from "@foldwork/projections";
import type { ComponentChildren, JSX } from "preact";
import { Act, numberOf, type Subject } from "../parts/action.tsx";
import { Link, Open } from "../parts/links.tsx";
import { Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, Time } from "../parts/values.tsx";
import { type PageContext, pageSize } from "../scene.ts";
import { reachOf } from "../server.ts";
import { count, exactDurationOf } from "../words.ts";

export async function jobs({
  view,
  server,
  isPast,
  caller,
  address,
}: PageContext): Promise<JSX.Element> {
  const [summary, limits, workers] = await Promise.all([
    view.jobs.summary(),
    view.limits.list({ limit: pageSize, after: address.after }),
    isPast ? undefined : server.client.workers.list(reachOf(caller)),
  ]);
  const listed =
    (status: string, size: (row: JobSummary) => number) =>
    (row: JobSummary): ComponentChildren =>
      size(row) === 0 ? (
        <span class="zero">0</span>
      ) : (
        <Link to={{ page: "items", job: row.job, status }}>{count(size(row))}</Link>
      );
  return (
    <Split>
      <div class="backlog">
        <Table
          of={summary}
          keyOf={({ job }) => job}
          none="No job has been enqueued here."
          columns={{
            Job: (row) => (
              <>
                <Link to={{ page: "items", job: row.job }}>{row.job}</Link>{" "}
                {limitOf(row)?.paused && <Badge of="paused" />}
                {row.limits.map((limit) => (
                  <small class="under">
                    {[
                      limit.group && `${limit.group}:`,
                      allowanceOf({ ...limit, paused: limit.paused && limit.group !== null }),
                    ]
                      .filter(Boolean)
                      .join(" ")}
                  </small>
                ))}
              </>
            ),
            Waiting: listed("open", ({ waiting }) => waiting),
            Running: listed("in_progress", ({ running }) => running),
            Parked: listed("open", ({ parked }) => parked),
            Blocked: listed("blocked", ({ blocked }) => blocked),
            Failed: listed("failed", ({ failed }) => failed),
            "Ready since": ({ waitingSince }) => waitingSince && <Time of={waitingSince} brief />,
            ...(workers && {
              Workers: (row: JobSummary) => (
                <span class={row.workers === 0 && row.waitingSince ? "bad" : undefined}>
                  {row.workers}
                </span>
              ),
            }),
            Actions: (row) => <Actions row={row} />,
          }}
        />
      </div>
      {workers && [
        <h2>Workers</h2>,
        <Workers rows={workers.rows.filter((one) => worksIn(one, caller))} />,
      ]}
      {limits.rows.some(({ group }) => group !== null) && (
        <>
          <h2>All limits</h2>
          <Table
            of={limits}
            cursor="after"
            columns={{
              Job: ({ job }) => job ?? "any",
              Group: ({ group }) => group ?? "any",
              Allows: allowanceOf,
            }}
          />
        </>
      )}
    </Split>
  );
}

const limitOf = ({ limits }: JobSummary): Limit | undefined =>
  limits.find(({ group }) => group === null);

function allowanceOf({ paused, concurrency, rate }: Limit): string {
  const parts = [
    paused && "paused",
    concurrency !== null && `${concurrency} at once`,
    rate && `${rate.count} in ${exactDurationOf(rate.perMs)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function Actions({ row }: { row: JobSummary }): JSX.Element {
  const { job } = row;
  const { paused, concurrency, rate } = limitOf(row) ?? {};
  const on: Subject<JobSummary> = {
    noun: "job's limit",
    name: `Every job named ${job}`,
    row,
    read: async (client) => (await client.jobs.summary()).rows.find((one) => one.job === job),
    essenceOf: limitOf,
  };
  const about = { on, operation: "limits.set" };
  const perSeconds = rate ? String(rate.perMs / 1000) : undefined;
  return (
    <div class="actions">
      <Act
        {...about}
        label={paused ? "Resume" : "Pause"}
        note={paused ? undefined : "No more of them start. Those that are running go on."}
        run={({ limits }) => limits.set({ job, paused: !paused })}
      />
      <Act
        {...about}
        label="Limits"
        note="An empty field sets no limit."
        fields={[
          {
            name: "concurrency",
            label: "At most this many at once",
            kind: "number",
            value: concurrency?.toString(),
          },
          {
            name: "count",
            label: "At most this many starts",
            kind: "number",
            value: rate?.count.toString(),
          },
          { name: "seconds", label: "In this many seconds", kind: "number", value: perSeconds },
        ]}
        run={async ({ limits }, answers) => {
          const starts = numberOf(answers.count, "The number of starts");
          const perMs =
            answers.seconds === perSeconds
              ? rate?.perMs
              : Math.round(1000 * (numberOf(answers.seconds, "The time") ?? 0));
          if ((starts === undefined) !== (answers.seconds === undefined))
            throw new Error("A rate needs both its starts and its seconds.");
          return limits.set({
            job,
            concurrency: numberOf(answers.concurrency, "The number at once") ?? null,
            rate: starts === undefined ? null : { count: starts, perMs: perMs ?? 0 },
          });
        }}
      />
    </div>
  );
}

const pagesOfKinds: Readonly<Record<WorkerStatus["kind"], string | undefined>> = {
  items: "items",
  jobs: "items",
  mcp: "items",
  mailboxes: "mailboxes",
  outbox: "outbox",
  runs: "runs",
  schedules: undefined,
};
const maxHolds = 5;

function Workers({ rows }: { rows: readonly WorkerStatus[] }): JSX.Element {
  const holdsView = ({ kind, holds, takes }: WorkerStatus): JSX.Element => {
    // A worker of several scopes may hold work of another one, where a link from here would not lead.
    const page = takes.allRealms || takes.allNamespaces ? undefined : pagesOfKinds[kind];
    return (
      <>
        {holds.slice(0, maxHolds).map((id) => (
          <span class="under">{page ? <Open page={page} id={id} /> : id}</span>
        ))}
        {holds.length > maxHolds && <small>and {holds.length - maxHolds} more</small>}
      </>
    );
  };
  return (
    <div class="workers">
      <Table
        of={{ rows }}
        keyOf={({ owner, id }) => `${owner} ${id}`}
        none="No worker has been seen here in the last hour."
        columns={{
          Worker: ({ owner, host }) => [owner, <small class="under">{host}</small>],
          Takes: ({ kind, takes }) => [kind, <small class="under">{takesOf(takes)}</small>],
          Holds: holdsView,
          Status: ({ alive }) => <Badge of={alive ? "live" : "dead"} />,
          Seen: ({ seenAt }) => <Time of={seenAt} brief />,
        }}
      />
    </div>
  );
}

function takesOf({ jobs: names, ...rest }: WorkerStatus["takes"]): string {
  const others = Object.entries(rest).flatMap(([name, value]) =>
    value === true
      ? name.replace("all", "all ").toLowerCase()
      : String(value) && value
        ? `${name}: ${value}`
        : [],
  );
  return [...(names ?? []), ...others].join(", ");
}
