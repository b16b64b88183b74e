// The page of items and jobs that match the filters, as a table and as a graph.
import type { Item, ItemStatus, Page as Rows } from "@foldwork/engine";
import { itemStatuses, liveStatuses } from "@foldwork/events";
import type { ComponentChildren, JSX } from "preact";
import { type Address, oneOf } from "../address.ts";
import { GraphView, SkipToGraph } from "../graph/graph.tsx";
import { actionsOnItems, BulkActs } from "../parts/bulk.tsx";
import { Chips, Search } from "../parts/filters.tsx";
import { NewItem } from "../parts/item-editing.tsx";
import { Link, Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, Held, reasonView, Time } from "../parts/values.tsx";
import { type PageContext, pageSize, useScene } from "../scene.ts";
import { isRefusal, serverOf } from "../server.ts";
import type { GraphNode, Stated } from "../status.ts";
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
  // A watch starts over when its list changes before a query that depends on it is answered, which on a busy store is always.
  const { items: unwatched } = context.isPast ? view : context.server.client;
  const graph = await unwatched.around(found.rows.map(({ id }) => id));
  const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
  const stated = (item: Item): Stated => ({
    item: nodes.get(item.id) ?? { ...item, ready: false },
    reason: item.reason,
  });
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
  const jobsNote =
    chosen === "ready"
      ? " Jobs, and items that are assigned or need a skill, are listed under “open”."
      : "";
  const none = found.refusal ?? `${isFiltered ? "Nothing matches." : nothing}${jobsNote}`;
  return (
    <Split detail={detail}>
      {found.rows.length > 0 && <SkipToGraph />}
      <div class="tools">
        <Search fields={fields} refine={refine} />
        <Chips name="status" chosen={chosen} values={isFiltered ? unsized : sizes} />
        <div class="actions">
          <NewItem />
          {found.rows.length > 0 && (
            <BulkActs status={chosen} actionsOn={(shown) => actionsOnItems(shown, chosen)} />
          )}
        </div>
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
                    <span class="id">{item.id}</span> <Labels of={item.labels} />
                  </small>
                  {reasonView(stated(item))}
                </>
              ),
              Status: (item) => <Badge of={stated(item)} />,
              Owner: (item) => <Holder of={item} />,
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

function Holder({ of: { owner, lease } }: { of: Item }): ComponentChildren {
  const { now } = useScene();
  return lease?.expiresAt && lease.expiresAt <= now ? <Held lease={lease} /> : owner;
}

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
  const [exact, found] = await Promise.all([items.get(q), items.search(q, { ...page, status })]);
  if (!exact || !status.includes(exact.status) || (label && !exact.labels.includes(label)))
    return found;
  const others = found.rows.filter(({ id }) => id !== q);
  return { ...found, rows: after === undefined ? [exact, ...others] : others };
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
      <div class="pair around">
        <div class="rows">
          <Table<GraphNode>
            of={{ rows: graph.nodes }}
            keyOf={({ id }) => id}
            columns={{
              Item: ({ id, title }) => (
                <Open page="items" id={id}>
                  {title}
                </Open>
              ),
              Status: (node) => <Badge of={{ item: node }} />,
            }}
          />
        </div>
        <GraphView key={subjectOf(address)} graph={graph} />
      </div>
    </Split>
  );
}
