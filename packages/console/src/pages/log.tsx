// The log, newest first. The cursor is the highest `seq` that the page may show.
import type { Causes, LoggedEvent, Page } from "@foldwork/engine";

import { propertiesOf, propertyOf } from "@foldwork/events";
import type { JSX } from "preact";
import type { Address } from "../address.ts";
import { seqView, typeView, Why } from "../parts/events.tsx";
import { Search } from "../parts/filters.tsx";
import { Link, pagesOfStreams, Stream } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Facts, jsonView, Time } from "../parts/values.tsx";
import { type PageContext, pageSize } from "../scene.ts";
import { reachOf, type Server } from "../server.ts";
import { timeOf } from "../words.ts";

export async function log(context: PageContext): Promise<JSX.Element> {
  const { server, address } = context;
  const { seq } = await server.moment(address.at);
  const through = Math.min(Number(address.after ?? seq), seq);
  const [found, detail] = await Promise.all([
    search(server, address, through),
    detailOf(context, event),
  ]);
  return (
    <Split detail={detail}>
      <div class="tools">
        <Search fields={{ stream: "Id or stream, such as item/*", type: "Type, such as item.*" }} />
      </div>
      <div class="events">
        <Table
          of={found}
          cursor="after"
          keyOf={(one) => one.seq}
          none={found.next ? "No events match on this page." : "No events match."}
          columns={{
            Seq: seqView,
            // Opening an event also fixes the page, so that new events do not push it away.
            Event: (one) => (
              <Link
                to={{ id: String(one.seq), after: String(through) }}
                isCurrent={address.id === String(one.seq)}
              >
                {typeView(one)}
              </Link>
            ),
            Stream: (one) => <Stream of={one} />,
            Time: ({ at }) => timeOf(at),
          }}
        />
      </div>
    </Split>
  );
}

const termsOf = (text = ""): string[] => text.split(/[\s,]+/).filter(Boolean);
const maxTerms = 10;

/** Each term is a pattern, a stream or a bare id. The whole text is tried too, since an id may have a space or a comma. */
function streamFiltersOf(text: string | undefined): object[] {
  if (!text) return [{}];
  return [...new Set([text, ...termsOf(text).slice(0, maxTerms)])].flatMap((term): object[] => {
    if (term.includes("*")) return termsOf(term).length > 1 ? [] : [{ streams: term }];
    const kinds = [...pagesOfStreams.keys()];
    const isStream = kinds.some((kind) => term.startsWith(`${kind}/`));
    return [term, ...(isStream ? [] : kinds.map((kind) => `${kind}/${term}`))].map((stream) => ({
      stream,
    }));
  });
}

async function search(
  server: Server,
  { stream, type }: Address,
  through: number,
): Promise<Page<LoggedEvent>> {
  const types = type ? termsOf(type).join() : undefined;
  const parts = await Promise.all(
    streamFiltersOf(stream).map((filter) =>
      lastEvents(server, { ...filter, types, through }, pageSize),
    ),
  );
  // Below this, one of the parts may have more.
  const floor = Math.max(0, ...parts.map(({ after }) => after));
  const bySeq = new Map(parts.flatMap(({ rows }) => rows.map((one) => [one.seq, one] as const)));
  const rows = [...bySeq.values()].filter(({ seq }) => seq > floor).sort((a, b) => b.seq - a.seq);
  const next = rows[pageSize]?.seq ?? floor;
  return { rows: rows.slice(0, pageSize), next: next > 0 ? String(next) : undefined };
}

/** Reads the newest events that match, which are all that do after `after`. The server cuts a page of large events short, which drops the newest ones, so this asks for fewer until they fit. */
async function lastEvents(
  server: Server,
  query: object,
  size: number,
): Promise<{ rows: readonly LoggedEvent[]; after: number }> {
  const { rows, next, after = 0 } = await server.events({ ...query, last: size + 1 });
  if (next !== undefined && size > 1)
    return lastEvents(server, query, Math.max(1, rows.length - 1));
  return rows.length > size ? { rows: rows.slice(1), after: rows[0]?.seq ?? 0 } : { rows, after };
}

const endings: Readonly<Record<Exclude<Causes["end"], "start">, string>> = {
  removed: "What came before has been removed from the log.",
  scope: "What came before is in a scope that you may not see from here.",
  limit: "More came before. Open the first of these to go on.",
};

async function event(
  { server, caller }: PageContext,
  seq: string,
): Promise<JSX.Element | undefined> {
  const { events, end } = await server.client.why(Number(seq), reachOf(caller));
  const [own] = events;
  if (!own) return undefined;
  return (
    <>
      <small>seq {own.seq}</small>
      <h2>{own.type}</h2>
      <Facts
        of={{
          Stream: <Stream of={own} />,
          Actor: own.actor,
          Time: <Time of={own.at} />,
          Data: jsonView(own.data),
          Meta: jsonView(own.meta),
        }}
      />
      <h3>Why</h3>
      {end !== "start" && <p class="none">{endings[end]}</p>}
      <ol class="causes">
        {events.toReversed().map((one) => (
          <li key={one.seq}>
            {one === own ? typeView(one) : <Why of={one}>{typeView(one)}</Why>}
            <small class="under">
              seq {one.seq} on <Stream of={one} />
              {stepOf(one)}, {timeOf(one.at)}
            </small>
          </li>
        ))}
      </ol>
    </>
  );
}

function stepOf({ data }: LoggedEvent): string {
  const { job, step, caller } = propertiesOf(data);
  const parts = { job, step: propertyOf(step, "name") ?? propertyOf(caller, "step") };
  return Object.entries(parts)
    .map(([noun, name]) => (typeof name === "string" ? `, ${noun} ${name}` : ""))
    .join("");
}
