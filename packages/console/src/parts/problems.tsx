// What needs a person, in every scope that the caller may see.
import type { Problem } from "@foldwork/engine";
import type { JSX } from "preact";
import { type Address, oneOf } from "../address.ts";
import { useScene } from "../scene.ts";
import { Chips } from "./filters.tsx";
import { Link, pagesOfStreams, useScopeOf } from "./links.tsx";
import { Table } from "./table.tsx";
import { Badge, inLocalTime, Time } from "./values.tsx";

const perPage = 10;

export function Problems({ of: all }: { of: readonly Problem[] }): JSX.Element {
  const { address } = useScene();
  if (all.length === 0) return <p class="none">Nothing does.</p>;
  const kinds = [...new Set(all.map(({ kind }) => kind))].sort();
  const chosen = oneOf(kinds, address.kind) ?? "all";
  const ofKind = (kind: string): readonly Problem[] =>
    all.filter((one) => kind === "all" || one.kind === kind);
  const shown = ofKind(chosen);
  const from = Number(address.after) < shown.length ? Number(address.after) : 0;
  return (
    <>
      <Chips
        name="kind"
        chosen={chosen}
        values={Object.fromEntries(["all", ...kinds].map((kind) => [kind, ofKind(kind).length]))}
      />
      <div class="card problems">
        <Table
          of={{
            rows: shown.slice(from, from + perPage),
            next: from + perPage < shown.length ? String(from + perPage) : undefined,
          }}
          cursor="after"
          columns={{
            Kind: ({ kind }) => <Badge of={kind} />,
            Problem: (problem) => <Described of={problem} />,
            Scope: ({ realm, namespace }) =>
              realm === undefined ? "the store" : `${realm} / ${namespace}`,
            Since: ({ at }) => <Time of={at} brief />,
          }}
        />
      </div>
    </>
  );
}

function Described({ of: problem }: { of: Problem }): JSX.Element {
  const [scope, place] = [useScopeOf(problem), placeOf(problem)];
  const message = <span class="brief">{inLocalTime(problem.message)}</span>;
  // Where the console has no page for a problem, the way on is a command.
  return place ? (
    <Link to={{ ...scope, ...place }}>{message}</Link>
  ) : (
    <>
      {message}
      <small>{problem.next}.</small>
    </>
  );
}

function placeOf({ subjectKind, subject }: Problem): Address | undefined {
  if (subjectKind === "job") return { page: "jobs" };
  if (subjectKind === "backend") return { page: "outbox", backend: subject };
  const page = subjectKind === "projection" ? "projections" : pagesOfStreams.get(subjectKind);
  return page === undefined ? undefined : { page, id: subject };
}
