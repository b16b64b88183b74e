// The overview page: problems that need a person's attention, and charts of throughput.
import type { Activity, Limit } from "@foldwork/engine";
import type { JSX } from "preact";
import { type Address, oneOf } from "../address.ts";
import { Chart } from "../parts/chart.tsx";
import { Chips } from "../parts/filters.tsx";
import { Link, Open } from "../parts/links.tsx";
import { Table } from "../parts/table.tsx";
import { Time } from "../parts/values.tsx";
import type { PageContext } from "../scene.ts";
import { count, durationOf, exactDurationOf, timeOf } from "../words.ts";
import { ownConsumers } from "./consumers.tsx";
import { NextFiring } from "./schedules.tsx";

const windows = { "5 min": 300_000, hour: 3_600_000, day: 86_400_000, month: 30 * 86_400_000 };
const maxCases = 3;

/** One kind of problem, with its first few cases. */
interface Concern {
  readonly title: string;
  readonly size: number;
  readonly list: Address & { readonly page: string };
  readonly cases: readonly (readonly [id: string, name: string, why?: string | null])[];
}

export async function overview(context: PageContext): Promise<JSX.Element> {
  const { view, address } = context;
  const window = oneOf(["5 min", "hour", "day", "month"], address.window) ?? "hour";
  const [concerns, activity, limits, schedules] = await Promise.all([
    concernsOf(context),
    view.items.activity({ windowMs: windows[window] }),
    view.limits.list({ limit: 20, after: address.after }),
    view.schedules.list({ phase: "active", limit: 200 }),
  ]);
  const firings = schedules.rows
    .filter(({ nextDueAt }) => nextDueAt !== null)
    .sort((a, b) => String(a.nextDueAt).localeCompare(String(b.nextDueAt)));
  return (
    <div class="overview">
      {activity.untaken.map(({ job, since }) => (
        <p class="notice warning">
          Ready work is not being taken:{" "}
          <Link
            to={
              job === null
                ? { page: "items", status: "ready" }
                : { page: "items", job, status: "open" }
            }
          >
            {job === null ? "an item" : `a job ${job}`}
          </Link>{" "}
          has been ready since <Time of={since} />. Check that a worker runs, and that no limit
          holds it.
        </p>
      ))}
      <h2>Needs a person</h2>
      {concerns.length === 0 && <p class="none">Nothing does.</p>}
      <div class="cards concerns">{concerns.map(concernView)}</div>
      <div class="tools">
        <h2>The last</h2>
        <Chips
          name="window"
          chosen={window}
          values={Object.fromEntries(Object.keys(windows).map((name) => [name, undefined]))}
        />
      </div>
      <div class="cards wide">
        <Charts intervals={activity.intervals} windowMs={windows[window]} />
        <section class="card limits">
          <h2>Limits in force</h2>
          <Table
            of={limits}
            cursor="after"
            columns={{
              Job: ({ job }) => job ?? "any",
              Group: ({ group }) => group ?? "any",
              Allows: allowanceOf,
            }}
          />
        </section>
        <section class="card firings">
          <h2>Next firings</h2>
          <Table
            of={{ rows: firings.slice(0, 8) }}
            columns={{
              Schedule: ({ id }) => <Open page="schedules" id={id} />,
              Due: (schedule) => <NextFiring of={schedule} />,
            }}
          />
          {(firings.length > 8 || schedules.next) && (
            <Link to={{ page: "schedules" }}>All schedules</Link>
          )}
        </section>
      </div>
    </div>
  );
}

async function concernsOf(context: PageContext): Promise<Concern[]> {
  const { view, status, isPast } = context;
  const [items, runs, tasks] = await Promise.all([
    view.items.counts(),
    view.runs.summary(),
    view.outbox.summary(),
  ]);
  const few = { limit: maxCases, order: "desc" } as const;
  const ofItems = async (
    title: string,
    status: "failed" | "blocked" | "in_review",
  ): Promise<Concern> => ({
    title,
    size: items[status],
    list: { page: "items", status },
    cases: (await view.items.list({ ...few, status })).rows.map((one) => [
      one.id,
      one.title,
      one.reason,
    ]),
  });
  const ofRuns = async (title: string, status: "failed" | "repair_required"): Promise<Concern> => ({
    title,
    size: runs[status],
    list: { page: "runs", status },
    cases: (await view.runs.list({ ...few, status })).rows.map((one) => [
      one.id,
      one.name ?? one.id,
      one.reason,
    ]),
  });
  const deadLetters = async (): Promise<Concern> => ({
    title: "Dead letters",
    size: tasks.dead_letter,
    list: { page: "outbox", status: "dead_letter" },
    cases: (await view.outbox.list({ limit: maxCases, status: "dead_letter" })).rows.map((one) => [
      one.key,
      one.key,
      one.lastError,
    ]),
  });
  const parked = async (): Promise<Concern> => {
    const { rows } = await view.mailboxes.list({ parked: true });
    return {
      title: "Parked mailboxes",
      size: rows.length,
      list: { page: "mailboxes", status: "parked" },
      cases: rows.slice(0, maxCases).map(({ target, lastError }) => [target, target, lastError]),
    };
  };
  const ofFaults = (
    title: string,
    page: string,
    all: readonly { name: string; fault: { message: string } | null }[],
  ): Concern => {
    // Faults are not in the log, so a view of the past has none to show.
    const faulted = isPast ? [] : all.filter(({ fault }) => fault);
    const cases = faulted
      .slice(0, maxCases)
      .map(({ name, fault }) => [name, name, fault?.message] as const);
    return { title, size: faulted.length, list: { page }, cases };
  };
  const all = await Promise.all([
    ofItems("Failed items and jobs", "failed"),
    ofItems("Blocked, or in need of repair", "blocked"),
    ofItems("Waiting for review", "in_review"),
    ofRuns("Runs that need repair", "repair_required"),
    ofRuns("Failed runs", "failed"),
    deadLetters(),
    parked(),
    ofFaults("Stopped consumers", "consumers", ownConsumers(status)),
    ofFaults("Halted projections", "projections", status.projections),
  ]);
  return all.filter(({ size }) => size > 0);
}

function concernView({ title, size, list, cases }: Concern): JSX.Element {
  return (
    <section key={title} class={`card concern ${list.status ?? "failed"}`}>
      <h3>
        <b>{count(size)}</b> <Link to={list}>{title}</Link>
      </h3>
      <ul>
        {cases.map(([id, name, why]) => (
          <li>
            <Link to={{ ...list, id }}>{name}</Link>
            {why && <small class="under">{why}</small>}
          </li>
        ))}
      </ul>
      {size > cases.length && <Link to={list}>and {count(size - cases.length)} more</Link>}
    </section>
  );
}

const decimal = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((size) => [size, 2 * size, 5 * size]);
const durations = [
  ...decimal.slice(0, 14),
  ...[1, 2, 5, 15, 30, 60, 180, 360, 1440, 10_080, 144_000].map((minutes) => minutes * 60_000),
];

function Charts({
  intervals,
  windowMs,
}: Pick<Activity, "intervals"> & { windowMs: number }): JSX.Element {
  const times = intervals.map(({ from }) => from);
  const completed = intervals.map(({ completed }) => completed);
  const failed = intervals.map(({ failed }) => failed);
  const waited = intervals.map(({ waitedMs }) => waitedMs);
  const sum = (sizes: number[]): string => count(sizes.reduce((a, b) => a + b, 0));
  const latest = waited.findLast((ms) => ms !== null);
  return (
    <>
      <Chart
        title={`Finished in each ${durationOf(windowMs / times.length)}`}
        summary={`${sum(completed)} completed and ${sum(failed)} failed since ${timeOf(times[0] ?? "")}.`}
        times={times}
        series={{ completed, failed }}
        steps={decimal}
        format={count}
      />
      <Chart
        title="Wait for a first claim"
        summary={
          latest === undefined
            ? "Nothing was completed at its first claim."
            : `The latest median, of a sample, is ${durationOf(latest)}.`
        }
        times={times}
        series={{ waited }}
        steps={durations}
        format={durationOf}
      />
    </>
  );
}

function allowanceOf({ paused, concurrency, rate }: Limit): string {
  if (paused) return "none: it is paused";
  const parts = [
    concurrency !== null && `${concurrency} at once`,
    rate && `${rate.count} in ${exactDurationOf(rate.perMs)}`,
  ];
  return parts.filter(Boolean).join(", ");
}
