// The detail panel of an item or a job: its fields, why it is not ready, and its history.
import type { Edge, EdgeKind, Explanation } from "@foldwork/engine";
import type { JSX } from "preact";
import { stateOf } from "../graph/state.ts";
import { Events } from "../parts/events.tsx";
import { ItemActions } from "../parts/item-actions.tsx";
import { Link, Open } from "../parts/links.tsx";
import { Steps } from "../parts/steps.tsx";
import { Pager, Table } from "../parts/table.tsx";
import { Badge, errorView, Facts, Held, inLocalTime, jsonView, Time } from "../parts/values.tsx";
import { type PageContext, paged } from "../scene.ts";
import { timeOf } from "../words.ts";

const relations: Readonly<Record<EdgeKind, readonly [from: string, to: string]>> = {
  blocks: ["blocks", "waits for"],
  parent: ["is part of", "has the part"],
  related: ["relates to", "relates to"],
  supersedes: ["supersedes", "is superseded by"],
  derived_from: ["comes from", "led to"],
};

export async function item(
  { view, address }: PageContext,
  id: string,
): Promise<JSX.Element | undefined> {
  const item = await view.items.get(id);
  if (!item) return undefined;
  const [why, evidence, history, outward, inward, steps] = await Promise.all([
    view.items.explain(id, { skills: item.requires }),
    view.items.evidence(id, paged(address, "evidence")),
    view.items.history(id, paged(address, "history")),
    view.edges.list({ from: id, ...paged(address, "from") }),
    view.edges.list({ to: id, ...paged(address, "to") }),
    item.journal && view.jobs.steps(id, paged(address, "steps")),
  ]);
  const otherOf = ({ from, to }: Edge): string => (from === id ? to : from);
  const { nodes } = await view.items.around([
    id,
    ...[...outward.rows, ...inward.rows].map(otherOf),
  ]);
  const nodeOf = new Map(nodes.map((node) => [node.id, node]));
  const badgeOf = (id: string): JSX.Element | undefined => {
    const node = nodeOf.get(id);
    return node && <Badge of={stateOf(node)} />;
  };
  const { job, group, lease, dueAt, scheduleId, closedAt } = item;
  return (
    <>
      {badgeOf(id)}
      <h2>{item.title}</h2>
      <ItemActions item={item} steps={steps?.rows ?? []} />
      <Facts
        of={{
          Id: id,
          Reason: errorView(item.reason),
          Job: job && <Link to={{ job }}>{job}</Link>,
          Group: group && <Link to={{ group }}>{group}</Link>,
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
        }}
      />
      {item.description && <p class="text">{item.description}</p>}
      {!why.ready && !closedAt && <Reasons why={why} />}
      {steps && [<h3>Steps</h3>, <Steps id={id} steps={steps} />]}
      {nodes.length > 1 && (
        <h3>
          Links <Link to={{ around: id }}>Show its neighbours</Link>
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
                }}
              />
            </div>
          ),
      )}
      {evidence.rows.length > 0 && <h3>Evidence</h3>}
      {evidence.rows.map(({ kind, author, text, data, createdAt }) => (
        <div class="evidence">
          <small>{[kind, author, timeOf(createdAt)].filter(Boolean).join(" · ")}</small>
          <p class="text">{text}</p>
          {jsonView(data)}
        </div>
      ))}
      <Pager cursor="after.evidence" next={evidence.next} />
      <h3>History</h3>
      <Events of={history} cursor="after.history" isHistory />
    </>
  );
}

export function Labels({ of }: { of: readonly string[] }): JSX.Element {
  return (
    <>
      {of.map((label) => (
        <Link key={label} class="label" to={{ label }}>
          {label}
        </Link>
      ))}
    </>
  );
}

/** The maximum number of reasons to list. The panel's Links section shows the other blockers. */
const maxReasons = 10;

function Reasons({ why }: { why: Explanation }): JSX.Element {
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
          return (
            <li>
              {words}
              <Open page="items" id={reason.id} /> <Badge of={reason.status} />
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
