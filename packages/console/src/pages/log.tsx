// The log, newest first. The cursor is the highest `seq` that the page may show.
import type { LoggedEvent } from "@foldwork/engine";
import type { JSX } from "preact";
import { Events } from "../parts/events.tsx";
import { Search } from "../parts/filters.tsx";
import { Split } from "../parts/panel.tsx";
import { type PageContext, pageSize } from "../scene.ts";
import type { Server } from "../server.ts";

export async function log({ server, address, seq }: PageContext): Promise<JSX.Element> {
  const { stream, type, after = seq } = address;
  const through = Math.min(Number(after), seq);
  const { rows, hasEarlier } = await lastEvents(server, { stream, types: type, through }, pageSize);
  const next = rows[0] && hasEarlier ? String(rows[0].seq - 1) : undefined;
  return (
    <Split>
      <div class="tools">
        <Search fields={{ stream: "Stream, such as item/a", type: "Type, such as item.*" }} />
      </div>
      <Events of={{ rows: rows.toReversed(), next }} cursor="after" />
    </Split>
  );
}

/**
 * Reads the newest events that match. The server cuts a page of large events short, which drops the
 * newest ones, so this asks for fewer until they fit.
 */
async function lastEvents(
  server: Server,
  query: object,
  size: number,
): Promise<{ rows: readonly LoggedEvent[]; hasEarlier: boolean }> {
  const { rows, next } = await server.events({ ...query, last: size + 1 });
  if (next !== undefined && size > 1)
    return lastEvents(server, query, Math.max(1, rows.length - 1));
  return { rows: rows.slice(-size), hasEarlier: rows.length > size };
}
