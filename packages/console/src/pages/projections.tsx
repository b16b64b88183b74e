import { isBuiltInName } from "@foldwork/projections";
import type { JSX } from "preact";
import { Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Progress } from "../parts/progress.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, errorView, jsonView } from "../parts/values.tsx";
import { type PageContext, paged } from "../scene.ts";
import { isRefusal, type ScopedStatus } from "../server.ts";
import { count } from "../words.ts";

type ProjectionStatus = ScopedStatus["projections"][number];

export async function projections(context: PageContext): Promise<JSX.Element> {
  if (context.isPast)
    return <p class="notice">This page has no past. Go back to live to see it.</p>;
  const rows = context.status.projections.filter(
    ({ name, fault }) => fault || !isBuiltInName(name),
  );
  return (
    <Split detail={await detailOf(context, projection)}>
      <Table
        of={{ rows }}
        keyOf={({ name, version }) => `${name} ${version}`}
        none="You have no projections. A built-in one is listed here if it halts."
        columns={{
          Projection: ({ name, fault }) => [
            <Open page="projections" id={name} />,
            errorView(fault?.message),
          ],
          Status: (projection) => <Badge of={stateOf(projection)} />,
          Version: ({ version }) => version,
          Behind: ({ lag }) => count(lag),
        }}
      />
    </Split>
  );
}

function stateOf({ fault, rebuilding, lag }: ProjectionStatus): string {
  if (fault) return "halted";
  if (rebuilding !== null) return "rebuilding";
  return lag > 0 ? "behind" : "caught_up";
}

async function projection(
  { status, server, address }: PageContext,
  name: string,
): Promise<JSX.Element | undefined> {
  const found = status.projections.findLast((one) => one.name === name);
  if (!found) return undefined;
  const { fault, version } = found;
  const rows = await server.client
    .projection(name)
    .list(paged(address, "rows"))
    .then(
      (page) => <Table of={page} cursor="after.rows" columns={{ Row: jsonView }} />,
      (error: unknown) =>
        isRefusal(error) ? (
          <p class="none">
            {fault
              ? "A halted projection cannot be read."
              : "The server shows the rows of a projection that it has loaded: to an admin, and to others if it is exposed."}
          </p>
        ) : (
          Promise.reject(error)
        ),
    );
  return (
    <>
      <Badge of={stateOf(found)} />
      <h2>{name}</h2>
      <Progress of={found} own={{ Version: version }} />
      <h3>Rows</h3>
      {rows}
    </>
  );
}
