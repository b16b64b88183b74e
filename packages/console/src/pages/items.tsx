// The page of items and jobs that match the filters, as a table and as a graph.
import type { Item, ItemStatus, Page as Rows } from "@foldwork/engine";
import { itemStatuses, liveStatuses } from "@foldwork/events";
import type { JSX } from "preact";
import { type Address, oneOf } from "../address.ts";
import { GraphView } from "../graph/graph.tsx";
import { type Node, stateOf } from "../graph/state.ts";
import { Act, reasonField } from "../parts/action.tsx";
import { Chips, Search } from "../parts/filters.tsx";
import { Link, Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, errorView, Held, Time } from "../parts/values.tsx";
import { type PageContext, pageSize } from "../scene.ts";
import { isRefusal, serverOf } from "../server.ts";
import { item, Labels } from "./item.tsx";

const fields = {
  q: "Words or an id",
  label: "Label",
  job: "Job",
  group: "Group",
  owner: "Owner",
  under: "Under",
};

export async function items(context: PageContext): Promise<JSX.Element> {
  const { view, address } = context;
  const [counts, ready, detail] = await Promise.all([
    view.items.counts(),
    view.items.readyCount(),
    detailOf(context, item),
  ]);
  if (address.around !== undefined) return neighbours(context, address.around, detail);

  const sum = (statuses: readonly ItemStatus[]): number =>
    statuses.reduce((total, status) => total + counts[status], 0);
  const isFiltered = Object.keys(fields).some((name) => address[name]);
  // `items.ready` filters only by label and ancestor. With other filters, list the open items,
  // whose badges show which are ready.
  const hasReady = ["q", "job", "group", "owner"].every((name) => !address[name]);
  const asked = address.status === "ready" && !hasReady ? "open" : address.status;
  const chosen =
    oneOf(["all", "unfinished", "ready", ...itemStatuses], asked) ??
    (isFiltered || sum(itemStatuses) <= pageSize ? "all" : "unfinished");
  const found: Found = await find(context, chosen).catch((error: unknown) =>
    isRefusal(error) ? { rows: [], refusal: error.message } : Promise.reject(error),
  );
  const graph = await view.items.around(found.rows.map(({ id }) => id));
  const states = new Map(graph.nodes.map((node) => [node.id, stateOf(node)]));
  const sizes = { all: sum(itemStatuses), unfinished: sum(liveStatuses), ready, ...counts };
  // The counts are of the whole namespace, so they would mislead beside a filter.
  const unsized = Object.fromEntries(
    Object.keys(sizes).map((name) => [name, name === "ready" && !hasReady ? 0 : undefined]),
  );
  const refine = async ({ q }: Address): Promise<Address> => ({
    status: q && q !== address.q ? undefined : address.status,
    id: q ? (await serverOf(address).client.items.get(q))?.id : address.id,
  });
  const nothing = chosen === "ready" ? "No item can be claimed." : "There are no items here.";
  const jobsNote = chosen === "ready" ? " Ready jobs are listed under “open”." : "";
  const none = found.refusal ?? `${isFiltered ? "Nothing matches." : nothing}${jobsNote}`;
  return (
    <Split detail={detail}>
      <div class="tools">
        <Search fields={fields} refine={refine} />
        <Chips name="status" chosen={chosen} values={isFiltered ? unsized : sizes} />
        {found.rows.length > 0 && <Many address={address} chosen={chosen} />}
      </div>
      <div class="pair">
        <div class="rows">
          <Table
            of={found}
            cursor="after"
            keyOf={({ id }) => id}
            none={none}
            columns={{
              Item: (item) => (
                <>
                  <Open page="items" id={item.id}>
                    {item.title}
                  </Open>
                  <small class="under">
                    {item.id} <Labels of={item.labels} />
                  </small>
                  {errorView(item.reason)}
                </>
              ),
              Status: ({ id, status }) => <Badge of={states.get(id) ?? status} />,
              Owner: ({ owner, lease }) =>
                lease?.expiresAt && lease.expiresAt <= context.now ? <Held lease={lease} /> : owner,
              Changed: ({ updatedAt }) => <Time of={updatedAt} brief />,
            }}
          />
        </div>
        {found.rows.length > 0 && <GraphView key={subjectOf(address)} graph={graph} />}
      </div>
    </Split>
  );
}

/**
 * Identifies the graph that an address shows. Changing the log position or the selection keeps the
 * graph, and changing a filter or the list's page replaces it.
 */
const subjectOf = (address: Address): string =>
  JSON.stringify(Object.entries(address).filter(([name]) => !/^(id$|at$|after\.)/.test(name)));

const labelsOf = ({ label }: Address): string[] | undefined => (label ? [label] : undefined);

function statusesOf(chosen: string): readonly ItemStatus[] {
  const status = oneOf(itemStatuses, chosen);
  return status ? [status] : chosen === "unfinished" ? liveStatuses : itemStatuses;
}

type Found = Rows<Item> & { readonly refusal?: string };

async function find({ view: { items }, address }: PageContext, chosen: string): Promise<Found> {
  const { q, label, job, group, owner, under, after } = address;
  const page = { labels: labelsOf(address), after, limit: pageSize };
  const status = statusesOf(chosen);
  if (chosen === "ready") return items.ready({ ...page, under });
  if (!q) return items.list({ ...page, status, job, group, owner, under, order: "desc" });
  if (job || group || owner || under)
    return {
      rows: [],
      refusal: "A search goes with a label and a status, but with no other filter.",
    };
  const exact = after === undefined ? await items.get(q) : undefined;
  if (exact && status.includes(exact.status) && (!label || exact.labels.includes(label)))
    return { rows: [exact] };
  return items.search(q, { ...page, status });
}

/** A bulk action on all matching items, offered only if the operation can express the filter. */
function Many({ address, chosen }: { address: Address; chosen: string }): JSX.Element | null {
  const { q, owner, job, group, under } = address;
  if (q || owner || ["ready", "completed", "all"].includes(chosen)) return null;
  const filter = { job, group, under, labels: labelsOf(address) };
  const ended = oneOf(["failed", "cancelled"], chosen);
  const status = oneOf(liveStatuses, chosen) ?? liveStatuses;
  return ended ? (
    <Act
      label="Retry all"
      operation="items.retryMany"
      on="item"
      count={async ({ items }) =>
        (await items.retryMany({ ...filter, status: ended, dryRun: true })).count
      }
      run={({ items }) => items.retryMany({ ...filter, status: ended })}
    />
  ) : (
    <Act
      label="Cancel all"
      operation="items.cancelMany"
      on="item"
      fields={[reasonField]}
      count={async ({ items }) =>
        (await items.cancelMany({ ...filter, status, dryRun: true })).count
      }
      run={({ items }, { reason }) => items.cancelMany({ ...filter, status, reason })}
    />
  );
}

async function neighbours(
  { view, address }: PageContext,
  id: string,
  detail?: JSX.Element,
): Promise<JSX.Element> {
  const depth = oneOf(["1", "2", "3"], address.depth) ?? "2";
  const graph = await view.items.around([id], { depth: Number(depth) });
  return (
    <Split detail={detail}>
      <div class="tools">
        <span>
          Around <Open page="items" id={id} />, to a depth of:
        </span>
        <Chips name="depth" chosen={depth} values={{ 1: undefined, 2: undefined, 3: undefined }} />
        <Link to={{ around: undefined, depth: undefined }}>Back to the list</Link>
        {graph.truncated && (
          <small>Only the nearest are shown. An item's links have the rest.</small>
        )}
      </div>
      <div class="pair">
        <div class="rows">
          <Table<Node>
            of={{ rows: graph.nodes }}
            keyOf={({ id }) => id}
            columns={{
              Item: ({ id, title }) => (
                <Open page="items" id={id}>
                  {title}
                </Open>
              ),
              Status: (node) => <Badge of={stateOf(node)} />,
            }}
          />
        </div>
        <GraphView key={subjectOf(address)} graph={graph} />
      </div>
    </Split>
  );
}
