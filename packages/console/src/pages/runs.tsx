import type { Attempt, Run } from "@foldwork/engine";
import { runStatuses } from "@foldwork/events";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Act, reasonField, type Subject } from "../parts/action.tsx";
import { History } from "../parts/events.tsx";
import { Chips } from "../parts/filters.tsx";
import { Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Repair } from "../parts/repair.tsx";
import { Pager, Table } from "../parts/table.tsx";
import { Badge, errorView, Facts, Held, jsonView, reasonView, Time } from "../parts/values.tsx";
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
          Run: (run) => (
            <>
              <Open page="runs" id={run.id}>
                {run.name ?? run.id}
              </Open>
              {run.name && <small class="under">{run.id}</small>}
              {reasonView({ run })}
            </>
          ),
          Status: (run) => <Badge of={{ run }} />,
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
    view.runs.attempts(id, { needRepair: true, ...paged(address, "repairs") }),
    view.runs.steps(id, paged(address, "steps")),
    view.runs.attempts(id, paged(address, "attempts")),
    view.runs.history(id, paged(address, "history")),
  ]);
  const { lease, closedAt, stopping, pause } = run;
  const on: Subject<Run> = {
    noun: "run",
    name: run.name ?? id,
    row: run,
    read: (client) => client.runs.get(id),
    essenceOf: (row) => [row.seq, row.status, row.pause, row.stopping, row.graphRevision],
  };
  const isSteerable = !closedAt && !stopping;
  const unsure = repairs.rows.toSorted(
    (a, b) => a.step.localeCompare(b.step) || (a.member ?? 0) - (b.member ?? 0),
  );
  return (
    <>
      <Badge of={{ run }} />
      <h2>{on.name}</h2>
      <div class="actions">
        {isSteerable && !pause && (
          <Act
            label="Pause"
            operation="runs.pause"
            on={on}
            fields={[reasonField]}
            run={({ runs }, { reason }) => runs.pause(id, { reason })}
          />
        )}
        {isSteerable && pause && (
          <Act label="Resume" operation="runs.resume" on={on} run={({ runs }) => runs.resume(id)} />
        )}
        {isSteerable && (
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
          Reason: reasonView({ run }),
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
        {unsure.map(repairView)}
      </ul>
      <Pager cursor="after.repairs" next={repairs.next} />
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
      <History of={history} cursor="after.history" />
    </>
  );
}

function repairView(attempt: Attempt): JSX.Element {
  const { step, member, reason, dispatchId, receipt } = attempt;
  const unit = member === null ? step : `${step}, member ${member}`;
  const on: Subject<Attempt> = {
    noun: "attempt",
    name: `The step ${unit}, with dispatch id ${dispatchId} and ${receipt === undefined ? "no receipt" : `receipt ${JSON.stringify(receipt)}`}`,
    row: attempt,
    read: (client) => client.runs.attempt(dispatchId),
    essenceOf: (row) => [row.status, row.receipt],
  };
  return (
    <li key={dispatchId}>
      the outcome of <b>{unit}</b> is unknown {errorView(reason)}
      <Facts of={{ Dispatch: dispatchId, Receipt: jsonView(receipt) ?? "none" }} />
      <Repair
        operation="runs.repair"
        on={on}
        run={({ runs }, repair) => runs.repair(dispatchId, repair)}
      />
    </li>
  );
}
