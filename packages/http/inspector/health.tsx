import type { Occurrence, Page, Run, Status, Task } from "@foldwork/engine";
import type { JSX } from "preact";
import { get } from "./api.ts";
import { useLoaded } from "./hooks.ts";
import { count, timeOf } from "./words.ts";

type Line = readonly [name: string, note: string, bad?: boolean];

interface Props {
  readonly status: Pick<Status, "projections" | "consumers">;
  readonly at: number | undefined;
  readonly version: unknown;
}

export function Health({ status, at, version }: Props): JSX.Element {
  const { value, error } = useLoaded(
    () =>
      Promise.all([
        get<Page<Occurrence>>("occurrences", { at, phase: "pending", limit: 5 }),
        get<Page<Task>>("outbox", { at, status: "dead_letter", limit: 5 }),
        get<Page<Run>>("runs", { at, status: "repair_required", limit: 5 }),
      ]),
    [at, version],
  );
  const [firings, dead, runs] = value ?? [];
  const lagOf = ({
    name,
    lag,
    fault,
  }: Pick<Status["consumers"][number], "name" | "lag" | "fault">): Line => [
    name,
    fault?.message ?? (lag > 0 ? `${count(lag)} behind` : "caught up"),
    fault !== null,
  ];
  const behind = status.projections.filter(({ lag, fault }) => lag > 0 || fault);
  const now = at === undefined ? "" : ", now";
  return (
    <section class="health" aria-label="Health">
      {error && <p class="bad">{error.message}</p>}
      <Part
        title="Runs that need repair"
        more={runs?.next}
        lines={runs?.rows.map(({ id, name }) => [name ?? id, name ? id : "", true])}
      />
      <Part
        title="Dead letters"
        more={dead?.next}
        lines={dead?.rows.map(({ key, target, lastError }) => [
          key,
          lastError ?? target.backend,
          true,
        ])}
      />
      <Part
        title="Next firings"
        more={firings?.next}
        lines={firings?.rows.map(({ scheduleId, dueAt }) => [scheduleId, timeOf(dueAt)])}
      />
      <Part title={`Consumers${now}`} lines={status.consumers.map(lagOf)} />
      <Part
        title={`Projections${now}`}
        lines={behind.map(lagOf)}
        none={`All ${status.projections.length} are caught up.`}
      />
    </section>
  );
}

function Part(props: {
  title: string;
  lines?: readonly Line[];
  more?: string;
  none?: string;
}): JSX.Element {
  const { title, lines, more, none = "None." } = props;
  return (
    <>
      <h3>{title}</h3>
      {lines?.length === 0 && <p class="none">{none}</p>}
      <ul class="lines">
        {lines?.map(([name, note, bad]) => (
          <li class={bad ? "bad" : ""}>
            <span>{name}</span>
            <small title={note}>{note}</small>
          </li>
        ))}
      </ul>
      {more && <p class="none">And more.</p>}
    </>
  );
}
