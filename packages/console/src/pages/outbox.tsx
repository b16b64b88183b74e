import type { Client } from "@foldwork/client";
import type { Task, TaskTarget } from "@foldwork/engine";
import { taskStatuses } from "@foldwork/events";
import type { JSX } from "preact";
import { type Address, oneOf } from "../address.ts";
import { Act, type ActionProps, reasonField, type Subject, untied } from "../parts/action.tsx";
import { BulkActs } from "../parts/bulk.tsx";
import { Chips, Search } from "../parts/filters.tsx";
import { Link, Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, Facts, Held, jsonView, reasonView, Time } from "../parts/values.tsx";
import { type PageContext, pageSize } from "../scene.ts";

export async function outbox(context: PageContext): Promise<JSX.Element> {
  const { view, address } = context;
  const { backend, after } = address;
  const status = oneOf(taskStatuses, address.status);
  const [summary, found, detail] = await Promise.all([
    view.outbox.summary(),
    view.outbox.list({ status: status ?? taskStatuses, backend, after, limit: pageSize }),
    detailOf(context, task),
  ]);
  const sizes = Object.fromEntries(
    taskStatuses.map((one) => [one, backend ? undefined : summary[one]]),
  );
  return (
    <Split detail={detail}>
      <div class="tools">
        <Search fields={{ backend: "Backend" }} />
        <Chips name="status" chosen={status ?? "all"} values={{ all: undefined, ...sizes }} />
        {status === "dead_letter" && found.rows.length > 0 && (
          <BulkActs status={status} actionsOn={requeueAll} />
        )}
      </div>
      <Table
        of={found}
        cursor="after"
        keyOf={({ key }) => key}
        none="There are no tasks here."
        columns={{
          Task: (task) => (
            <>
              <Open page="outbox" id={task.key} />
              <small class="under">to {targetOf(task.target)}</small>
              {reasonView({ task })}
            </>
          ),
          Status: (task) => <Badge of={{ task }} />,
          Attempts: ({ attempts }) => attempts,
          Changed: ({ updatedAt }) => <Time of={updatedAt} brief />,
        }}
      />
    </Split>
  );
}

function requeueAll({ backend }: Address): ActionProps<null>[] {
  return [
    {
      label: "Requeue all",
      operation: "outbox.requeue",
      on: untied(
        "dead letter",
        backend ? `Every dead letter for “${backend}”` : "Every dead letter, for any backend",
      ),
      count: (client) => countDeadLetters(client, backend),
      run: ({ outbox }) => outbox.requeue({ backend: backend }),
    },
  ];
}

const targetOf = ({ backend, instance }: TaskTarget): string =>
  instance ? `${backend} / ${instance}` : backend;

async function countDeadLetters(
  { outbox }: Pick<Client, "outbox">,
  backend?: string,
  after?: string,
): Promise<number> {
  const { rows, next } = await outbox.deadLetters({ after, limit: 1000 });
  const own = rows.filter(({ target }) => (backend ?? target.backend) === target.backend);
  const rest = next === undefined ? 0 : await countDeadLetters({ outbox }, backend, next);
  return own.reduce((sum, { count }) => sum + count, rest);
}

async function task({ view }: PageContext, key: string): Promise<JSX.Element | undefined> {
  const task = await view.outbox.get(key);
  if (!task) return undefined;
  const { status, lease, nextAttemptAt } = task;
  const on: Subject<Task> = {
    noun: "task",
    name: key,
    row: task,
    read: (client) => client.outbox.get(key),
    essenceOf: (row) => [row.status, row.updatedAt, row.lastError],
  };
  return (
    <>
      <Badge of={{ task }} />
      <h2>{key}</h2>
      {status === "dead_letter" && (
        <div class="actions">
          <Act
            label="Requeue"
            operation="outbox.requeue"
            on={on}
            run={({ outbox }) => outbox.requeue({ key })}
          />
          <Act
            label="Discard"
            operation="outbox.discard"
            on={on}
            fields={[reasonField]}
            run={({ outbox }, { reason }) => outbox.discard(key, { reason })}
          />
        </div>
      )}
      <Facts
        of={{
          Error: reasonView({ task }),
          Target: targetOf(task.target),
          Source: task.source,
          Operation: task.operation,
          Order: task.orderingKey,
          Attempts: `${task.attempts} of ${task.retry.maxAttempts}`,
          Lease: lease && <Held lease={lease} />,
          "Next try": nextAttemptAt && <Time of={nextAttemptAt} />,
          Created: <Time of={task.createdAt} />,
          Payload: jsonView(task.payload),
          Log: <Link to={{ page: "log", stream: `task/${key}` }}>Its events</Link>,
        }}
      />
    </>
  );
}
