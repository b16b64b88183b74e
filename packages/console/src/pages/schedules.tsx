import type { Schedule, Trigger } from "@foldwork/engine";
import type { JSX } from "preact";
import { Act, type Subject } from "../parts/action.tsx";
import { Link, Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, errorView, Facts, jsonView, Time } from "../parts/values.tsx";
import { type PageContext, paged, pageSize, useScene } from "../scene.ts";
import { exactDurationOf, msBetween, timeOf } from "../words.ts";

export async function schedules(context: PageContext): Promise<JSX.Element> {
  const [found, detail] = await Promise.all([
    context.view.schedules.list({ after: context.address.after, limit: pageSize }),
    detailOf(context, schedule),
  ]);
  return (
    <Split detail={detail}>
      <Table
        of={found}
        cursor="after"
        keyOf={({ id }) => id}
        none="There are no schedules."
        columns={{
          Schedule: ({ id, name, trigger }) => (
            <>
              <Open page="schedules" id={id}>
                {name ?? id}
              </Open>
              <small class="under">{whenOf(trigger)}</small>
            </>
          ),
          Status: ({ phase }) => <Badge of={phase} />,
          "Next firing": (schedule) => <NextFiring of={schedule} />,
        }}
      />
    </Split>
  );
}

/**
 * How late a firing may be before it is shown as overdue, since a worker needs a moment to claim
 * it.
 */
const graceMs = 5000;

export function NextFiring({ of: { phase, nextDueAt } }: { of: Schedule }): JSX.Element {
  const { now } = useScene();
  if (phase !== "active" || nextDueAt === null) return <small>none</small>;
  return (
    <>
      <Time of={nextDueAt} /> {msBetween(nextDueAt, now) > graceMs && <Badge of="overdue" />}
    </>
  );
}

function whenOf(trigger: Trigger): string {
  if (trigger.kind === "once") return `once, at ${timeOf(trigger.at)}`;
  if (trigger.kind === "interval") return `every ${exactDurationOf(trigger.everyMs)}`;
  return `${trigger.expression} in ${trigger.timeZone ?? "UTC"}`;
}

async function schedule(
  { view, address }: PageContext,
  id: string,
): Promise<JSX.Element | undefined> {
  const schedule = await view.schedules.get(id);
  if (!schedule) return undefined;
  const firings = await view.schedules.occurrences({
    scheduleId: id,
    order: "desc",
    ...paged(address, "firings"),
  });
  const { phase } = schedule;
  const on: Subject<Schedule> = {
    noun: "schedule",
    name: schedule.name ?? id,
    row: schedule,
    read: (client) => client.schedules.get(id),
    essenceOf: (row) => [row.revision, row.phase],
  };
  return (
    <>
      <Badge of={phase} />
      <h2>{on.name}</h2>
      <div class="actions">
        {phase === "active" && (
          <Act
            label="Trigger"
            operation="schedules.trigger"
            on={on}
            run={async ({ schedules }, _, { revision }) => {
              const firing = await schedules.trigger(id, { expectedRevision: revision });
              if (firing.phase !== "skipped") return firing;
              return "It did not fire: the work of an earlier firing has not finished, and this schedule skips a firing that would overlap.";
            }}
          />
        )}
        {phase === "active" && schedule.nextDueAt !== null && (
          <Act
            label="Pause"
            operation="schedules.pause"
            on={on}
            run={({ schedules }, _, { revision }) =>
              schedules.pause(id, { expectedRevision: revision })
            }
          />
        )}
        {phase === "paused" && (
          <Act
            label="Resume"
            operation="schedules.resume"
            on={on}
            run={({ schedules }, _, { revision }) =>
              schedules.resume(id, { expectedRevision: revision })
            }
          />
        )}
      </div>
      <Facts
        of={{
          Id: id,
          About: schedule.description,
          Fires: whenOf(schedule.trigger),
          Next: <NextFiring of={schedule} />,
          Overlap: schedule.overlap,
          Target: jsonView(schedule.target),
          Log: <Link to={{ page: "log", stream: `schedule/${id}` }}>Its events</Link>,
        }}
      />
      <h3>Firings</h3>
      <Table
        of={firings}
        cursor="after.firings"
        columns={{
          Due: ({ dueAt, manual, itemId, lastError }) => (
            <>
              {timeOf(dueAt)} {manual && <small>by hand</small>}
              <small class="under">{itemId && <Open page="items" id={itemId} />}</small>
              {errorView(lastError)}
            </>
          ),
          Status: ({ phase }) => <Badge of={phase} />,
        }}
      />
    </>
  );
}
