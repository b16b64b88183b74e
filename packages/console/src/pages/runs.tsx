import { runStatuses } from "@foldwork/events";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Act, reasonField } from "../parts/action.tsx";
import { Events } from "../parts/events.tsx";
import { Chips } from "../parts/filters.tsx";
import { Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Repair } from "../parts/repair.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, errorView, Facts, Held, jsonView, Time } from "../parts/values.tsx";
import { type PageContext, paged, pageSize } from "../scene.ts";

export async function runs(context: PageContext): Promise<JSX.Element> {
  const { view, address } = context;
  const status = oneOf(runStatuses, address.status);
  const [summary, found, detail] = await Promise.all([
    view.runs.summary(),
    view.runs.list({ status, order: "desc", after: address.after, limit: pageSize }),
    detailOf(context, run),
  ]);
  return (
    <Split detail={detail}>
      <div class="tools">
        <Chips name="status" chosen={status ?? "all"} values={{ all: undefined, ...summary }} />
      </div>
      <Table
        of={found}
        cursor="after"
        keyOf={({ id }) => id}
        none="There are no runs here."
        columns={{
          Run: ({ id, name, reason }) => (
            <>
              <Open page="runs" id={id}>
                {name ?? id}
              </Open>
              {name && <small class="under">{id}</small>}
              {errorView(reason)}
            </>
          ),
          Status: ({ status }) => <Badge of={status} />,
          Steps: ({ steps }) => `${steps.succeeded} of ${steps.total}`,
          Changed: ({ updatedAt }) => <Time of={updatedAt} brief />,
        }}
      />
    </Split>
  );
}

async function run({ view, address }: PageContext, id: string): Promise<JSX.Element | undefined> {
  const run = await view.runs.get(id);
  if (!run) return undefined;
  const [failed, repairs, steps, attempts, history] = await Promise.all([
    view.runs.steps(id, { status: "failed", limit: 5 }),
    view.runs.attempts(id, { needRepair: true, limit: 5 }),
    view.runs.steps(id, paged(address, "steps")),
    view.runs.attempts(id, paged(address, "attempts")),
    view.runs.history(id, paged(address, "history")),
  ]);
  const { status, lease, closedAt } = run;
  const on = run.name ?? id;
  return (
    <>
      <Badge of={status} />
      <h2>{on}</h2>
      <div class="actions">
        {status === "running" && (
          <Act
            label="Pause"
            operation="runs.pause"
            on={on}
            fields={[reasonField]}
            run={({ runs }, { reason }) => runs.pause(id, { reason })}
          />
        )}
        {status === "paused" && (
          <Act label="Resume" operation="runs.resume" on={on} run={({ runs }) => runs.resume(id)} />
        )}
        {!closedAt && (
          <Act
            label="Cancel"
            operation="runs.cancel"
            on={on}
            fields={[reasonField]}
            run={({ runs }, { reason }) => runs.cancel(id, { reason })}
          />
        )}
      </div>
      <Facts
        of={{
          Id: id,
          Reason: errorView(run.reason ?? run.pause?.reason),
          Lease: lease && <Held lease={lease} />,
          Started: <Time of={run.createdAt} />,
          Finished: closedAt && <Time of={closedAt} />,
        }}
      />
      <ul class="reasons">
        {failed.rows.map(({ step, reason }) => (
          <li>
            the step <b>{step}</b> failed {errorView(reason)}
          </li>
        ))}
        {repairs.rows.map(({ step, reason, dispatchId }) => (
          <li key={dispatchId}>
            the outcome of <b>{step}</b> is unknown {errorView(reason)}{" "}
            <Repair
              operation="runs.repair"
              step={step}
              run={({ runs }, repair) => runs.repair(dispatchId, repair)}
            />
          </li>
        ))}
      </ul>
      <h3>Steps</h3>
      <Table
        of={steps}
        cursor="after.steps"
        columns={{
          Step: ({ step, needs, reason, input }) => (
            <>
              {step}
              {needs.length > 0 && <small class="under">after {needs.join(", ")}</small>}
              {errorView(reason)}
              {jsonView(input)}
            </>
          ),
          Status: ({ status }) => <Badge of={status} />,
        }}
      />
      <h3>Attempts</h3>
      <Table
        of={attempts}
        cursor="after.attempts"
        columns={{
          Attempt: ({ step, member, attempt, reason, output }) => (
            <>
              {step}
              {member !== null && ` [${member}]`}, attempt {attempt}
              {errorView(reason)}
              {jsonView(output)}
            </>
          ),
          Status: ({ status }) => <Badge of={status} />,
        }}
      />
      <h3>History</h3>
      <Events of={history} cursor="after.history" isHistory />
    </>
  );
}
