import { isBuiltInName } from "@foldwork/projections";
import type { JSX } from "preact";
import { Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { progressOf } from "../parts/progress.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, jsonView, reasonView } from "../parts/values.tsx";
import { type PageContext, paged } from "../scene.ts";
import { isRefusal } from "../server.ts";
import type { ProjectionStatus } from "../status.ts";
import { count } from "../words.ts";

export async function projections(context: PageContext): Promise<JSX.Element> {
  if (context.isPast)
    return <p class="notice">This page has no past. Go back to live to see it.</p>;
  const { projections: all } = await context.server.client.status();
  const rows = all.filter(({ name, fault }) => fault || !isBuiltInName(name));
  return (
    <Split
      detail={
        await detailOf(context, (_, name) =>
          projection(
            context,
            all.findLast((one) => one.name === name),
          ),
        )
      }
    >
      <Table
        of={{ rows }}
        keyOf={({ name, version }) => `${name} ${version}`}
        none="You have no projections. A built-in one is listed here if it halts."
        columns={{
          Projection: (one) => [
            <Open page="projections" id={one.name} />,
            reasonView({ projection: one }),
          ],
          Status: (one) => <Badge of={{ projection: one }} />,
          Version: ({ version }) => version,
          Behind: ({ lag }) => count(lag),
        }}
      />
    </Split>
  );
}

async function projection(
  context: PageContext,
  found: ProjectionStatus | undefined,
): Promise<JSX.Element | undefined> {
  if (!found) return undefined;
  const { server, address } = context;
  const { name, fault, version } = found;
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
      <Badge of={{ projection: found }} />
      <h2>{name}</h2>
      {await progressOf(context, found, { Version: version })}
      <h3>Rows</h3>
      {rows}
    </>
  );
}
