// Prometheus's text format, version 0.0.4.
import type { ScopedEngine, TaskTarget } from "@foldwork/engine";
import { problemKinds } from "@foldwork/engine/tool";
import type { CallerStatus } from "./status.ts";

type Sample = readonly [
  labels: Readonly<Record<string, string | number | undefined>>,
  value: number,
];

export async function metrics(
  engine: ScopedEngine,
  status: CallerStatus,
  reach: object,
): Promise<Response> {
  const items = await engine.items.counts(reach);
  const tasks = await engine.outbox.summary(reach);
  const backlog = (await engine.outbox.backlog({ ...reach, limit: 1000 })).rows;
  const gauges: [name: string, help: string, samples: readonly Sample[]][] = [
    [
      "problems",
      "What needs a person, by kind, up to 100 for each check.",
      problemKinds.map((kind) => [
        { kind },
        status.problems.filter((one) => one.kind === kind).length,
      ]),
    ],
    ["head", "The seq of the last event.", [[{}, status.head]]],
    [
      "projection_lag_events",
      "Events that a projection has yet to fold.",
      status.projections.map(({ name, version, lag }) => [{ projection: name, version }, lag]),
    ],
    [
      "consumer_lag_events",
      "Events that a consumer has yet to pass.",
      status.consumers.map(({ name, realm, namespace, lag }) => [
        { consumer: name, realm, namespace },
        lag,
      ]),
    ],
    ["ready_items", "Items that can be claimed now.", [[{}, await engine.items.readyCount(reach)]]],
    ["items", "Items, by status.", byStatus(items)],
    [
      "outbox_backlog_tasks",
      "Tasks that wait to be delivered.",
      backlog.map(({ target, count }) => [ofTarget(target), count]),
    ],
    [
      "outbox_backlog_age_seconds",
      "The age of the oldest task that waits.",
      backlog.map(({ target, oldestAgeMs }) => [ofTarget(target), oldestAgeMs / 1000]),
    ],
    ["outbox_dead_letters", "Tasks that used up their attempts.", [[{}, tasks.dead_letter]]],
    ["runs", "Runs, by status.", byStatus(await engine.runs.summary(reach))],
  ];
  const lines = gauges.flatMap(([name, help, samples]) => [
    `# HELP foldwork_${name} ${help}`,
    `# TYPE foldwork_${name} gauge`,
    ...samples.map(([labels, value]) => `foldwork_${name}${labelsOf(labels)} ${value}`),
  ]);
  const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
  return new Response(`${lines.join("\n")}\n`, { headers });
}

/** Renames `instance`, because Prometheus reserves that label for the server that it scraped. */
function ofTarget({ backend, instance }: TaskTarget): Sample[0] {
  return { backend, target_instance: instance };
}

function byStatus(counts: Readonly<Record<string, number>>): Sample[] {
  return Object.entries(counts).map(([status, count]) => [{ status }, count]);
}

function labelsOf(labels: Sample[0]): string {
  const pairs = Object.entries(labels)
    .filter(([, value]) => value !== undefined)
    .map(
      ([name, value]) =>
        `${name}="${String(value).replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`,
    );
  return pairs.length > 0 ? `{${pairs.join(",")}}` : "";
}
