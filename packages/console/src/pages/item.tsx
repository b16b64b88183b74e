// The detail panel of an item or a job: its fields, why it is not ready, and its history.
import type { Edge, Explanation } from "@foldwork/engine";
import type { JSX } from "preact";

import { History } from "../parts/events.tsx";
import { ItemActions, policyOf } from "../parts/item-actions.tsx";
import { ItemEditing, relations, Unlink } from "../parts/item-editing.tsx";
import { JobReports } from "../parts/job-progress.tsx";
import { Link, Open } from "../parts/links.tsx";
import { Steps } from "../parts/steps.tsx";
import { Pager, Table } from "../parts/table.tsx";
import {
  Badge,
  Facts,
  Held,
  inLocalTime,
  jsonView,
  Long,
  reasonView,
  Time,
} from "../parts/values.tsx";
import { type PageContext, paged } from "../scene.ts";
import type { GraphNode } from "../status.ts";
import { timeOf } from "../words.ts";

export async function item(
  { view, address, isPast }: PageContext,
  id: string,
): Promise<JSX.Element | undefined> {
  const item = await view.items.get(id);
  if (!item) return undefined;
  const [why, origin, evidence, history, outward, inward, steps] = await Promise.all([
    view.items.explain(id),
    view.items.history(id, { limit: 1 }),
    view.items.evidence(id, paged(address, "evidence")),
    view.items.history(id, paged(address, "history")),
    view.edges.list({ from: id, ...paged(address, "from") }),
    view.edges.list({ to: id, ...paged(address, "to") }),
    item.journal && view.jobs.steps(id, paged(address, "steps")),
  ]);
  const otherOf = ({ from, to }: Edge): string => (from === id ? to : from);
  const named = [...why.reasons.slice(0, maxReasons), ...(why.roots ?? [])].flatMap((one) =>
    "id" in one ? one.id : [],
  );
  const linked = [...outward.rows, ...inward.rows].map(otherOf);
  const { nodes } = await view.items.around([...new Set([id, ...linked, ...named])]);
  const nodeOf = new Map(nodes.map((node) => [node.id, node]));
  const badgeOf = (id: string): JSX.Element | undefined => {
    const node = nodeOf.get(id);
    return node && <Badge of={{ item: node }} />;
  };
  const { job, group, lease, dueAt, scheduleId, closedAt } = item;
  const node = nodeOf.get(id);
  return (
    <>
      {badgeOf(id)}
      <h2>{item.title}</h2>
      <div class="actions">
        <ItemActions item={item} why={why} steps={steps?.rows ?? []} />
        <ItemEditing item={item} creator={origin.rows[0]?.actor} />
      </div>
      <Facts
        of={{
          Id: id,
          Reason: node && reasonView({ item: node, reason: item.reason }),
          Review: policyOf(item, why),
          Job: job && <Link to={{ job, id: undefined }}>{job}</Link>,
          Group: group && <Link to={{ group, id: undefined }}>{group}</Link>,
          "Made by": item.caller && <Open page="items" id={item.caller.id} />,
          Assigned: item.assignedTo,
          Skills: item.requires?.join(", "),
          Labels: item.labels.length > 0 && <Labels of={item.labels} />,
          Priority: item.priority,
          Owner: item.owner,
          Lease: lease && <Held lease={lease} />,
          Attempts: item.attempts > 0 && `${item.attempts} of ${item.retry.maxAttempts}`,
          Schedule: scheduleId && <Open page="schedules" id={scheduleId} />,
          Due: dueAt && <Time of={dueAt} />,
          Created: <Time of={item.createdAt} />,
          Finished: closedAt && <Time of={closedAt} />,
          Input: jsonView(item.input),
          Result: jsonView(item.output),
          Data: jsonView(item.data),
          Log: <Link to={{ page: "log", stream: `item/${id}` }}>Its events</Link>,
        }}
      />
      {item.description && (
        <p class="text">
          <Long text={item.description} lines={12} />
        </p>
      )}
      {why.reasons.some(({ kind }) => kind !== "status" && kind !== "claimed") && (
        <Reasons why={why} nodeOf={nodeOf} />
      )}
      {why.unattended && <p class="caution">It is ready, but no live worker can take it.</p>}
      {job !== undefined && !isPast && <JobReports job={item} />}
      {steps && [<h3>Steps</h3>, <Steps job={item} steps={steps} />]}
      {linked.length > 0 && (
        <h3>
          Links <Link to={{ around: id, id: undefined }}>Show its neighbours</Link>
        </h3>
      )}
      {Object.entries({ from: outward, to: inward }).map(
        ([side, edges]) =>
          edges.rows.length > 0 && (
            <div class="links" key={side}>
              <Table
                of={edges}
                cursor={`after.${side}`}
                columns={{
                  It: ({ kind, from }) => relations[kind][from === id ? 0 : 1],
                  Item: (edge) => (
                    <Open page="items" id={otherOf(edge)}>
                      {nodeOf.get(otherOf(edge))?.title}
                    </Open>
                  ),
                  Status: (edge) => badgeOf(otherOf(edge)),
                  Actions: (edge) => <Unlink edge={edge} />,
                }}
              />
            </div>
          ),
      )}
      {evidence.rows.length > 0 && <h3>Evidence</h3>}
      {evidence.rows.map(({ kind, author, text, data, createdAt }) => (
        <div class="evidence">
          <small>{[kind, author, timeOf(createdAt)].filter(Boolean).join(" · ")}</small>
          <p class="text">
            <Long text={text ?? ""} lines={8} />
          </p>
          {jsonView(data)}
        </div>
      ))}
      <Pager cursor="after.evidence" next={evidence.next} />
      <h3>History</h3>
      <History of={history} cursor="after.history" />
    </>
  );
}

export function Labels({ of }: { of: readonly string[] }): JSX.Element {
  return (
    <>
      {of.map((label) => (
        <Link key={label} class="label" to={{ label, id: undefined }}>
          {label}
        </Link>
      ))}
    </>
  );
}

/** The maximum number of reasons to list. The panel's Links section shows the other blockers. */
const maxReasons = 10;

function Reasons({
  why,
  nodeOf,
}: {
  why: Explanation;
  nodeOf: ReadonlyMap<string, GraphNode>;
}): JSX.Element {
  const reasons = why.reasons.slice(0, maxReasons);
  const roots = why.roots?.slice(0, maxReasons) ?? [];
  const strandedBy = why.strandedBy.slice(0, maxReasons);
  const more = why.reasons.length - reasons.length;
  const named = new Set(why.reasons.flatMap((reason) => ("id" in reason ? reason.id : [])));
  return (
    <>
      <h3>Why it is not ready</h3>
      <ul class="reasons">
        {reasons.map((reason) => {
          if (reason.kind === "status")
            return (
              <li>
                it is <Badge of={reason.status} />
              </li>
            );
          if (!("id" in reason)) return <li>{inLocalTime(reason.message)}</li>;
          const [words] = reason.message.split('"');
          const node = nodeOf.get(reason.id);
          return (
            <li>
              {words}
              <Open page="items" id={reason.id} /> {node && <Badge of={{ item: node }} />}
              {node?.status === "in_progress" && ` held by ${node.owner}`}
            </li>
          );
        })}
        {more > 0 && <li>and {more} more</li>}
        {roots.map(
          ({ id, message }) =>
            !named.has(id) && (
              <li>
                at the root is <Open page="items" id={id} />: {inLocalTime(message)}
              </li>
            ),
        )}
        {strandedBy.map((id) => (
          <li class="bad">
            it is stranded by <Open page="items" id={id} />
          </li>
        ))}
      </ul>
    </>
  );
}
