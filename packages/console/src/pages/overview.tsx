// The overview page: problems that need a person's attention, and charts of throughput.
import type { Activity } from "@foldwork/engine";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Chart } from "../parts/chart.tsx";
import { Chips } from "../parts/filters.tsx";
import { Link, Open } from "../parts/links.tsx";
import { Problems } from "../parts/problems.tsx";
import { Table } from "../parts/table.tsx";
import type { PageContext } from "../scene.ts";
import { count, durationOf, timeOf } from "../words.ts";
import { NextFiring } from "./schedules.tsx";

const windows = { "5 min": 300_000, hour: 3_600_000, day: 86_400_000, month: 30 * 86_400_000 };

export async function overview(context: PageContext): Promise<JSX.Element> {
  const { view, server, address, isPast } = context;
  const window = oneOf(["5 min", "hour", "day", "month"], address.window) ?? "hour";
  const [status, items, runs, activity, schedules] = await Promise.all([
    isPast ? undefined : server.client.status(),
    view.items.counts(),
    view.runs.summary(),
    view.items.activity({ windowMs: windows[window] }),
    view.schedules.list({ phase: "active", limit: 200 }),
  ]);
  const firings = schedules.rows
    .filter(({ nextDueAt }) => nextDueAt !== null)
    .sort((a, b) => String(a.nextDueAt).localeCompare(String(b.nextDueAt)));
  return (
    <div class="overview">
      <h2>Needs a person</h2>
      {status ? (
        <Problems of={status.problems} />
      ) : (
        <p class="none">Problems have no past. Go back to live to see them.</p>
      )}
      {items.in_review + runs.failed > 0 && (
        <div class="chips">
          {items.in_review > 0 && (
            <Link class="chip in_review" to={{ page: "items", status: "in_review" }}>
              Waiting for review <b>{count(items.in_review)}</b>
            </Link>
          )}
          {runs.failed > 0 && (
            <Link class="chip failed" to={{ page: "runs", status: "failed" }}>
              Failed runs <b>{count(runs.failed)}</b>
            </Link>
          )}
        </div>
      )}
      <div class="tools">
        <h2>The last</h2>
        <Chips
          name="window"
          chosen={window}
          values={Object.fromEntries(Object.keys(windows).map((name) => [name, undefined]))}
        />
      </div>
      <div class="cards">
        <Charts intervals={activity.intervals} windowMs={windows[window]} />

        <section class="card firings">
          <h2>Next firings</h2>
          <Table
            of={{ rows: firings.slice(0, 8) }}
            columns={{
              Schedule: ({ id, name }) => (
                <Open page="schedules" id={id}>
                  {name ?? id}
                </Open>
              ),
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
