import type { Item, JobStep, Page } from "@foldwork/engine";
import type { JSX } from "preact";
import { useScene } from "../scene.ts";
import { counted, durationOf, msBetween } from "../words.ts";
import { itemSubject, needsRepair } from "./item-actions.tsx";
import { Open } from "./links.tsx";
import { Repair } from "./repair.tsx";
import { Pager } from "./table.tsx";
import { Badge, errorView, Facts, jsonView, Time } from "./values.tsx";

/** A job's steps, each as a bar from its start to its end. */
export function Steps({ job, steps }: { job: Item; steps: Page<JobStep> }): JSX.Element {
  const { now } = useScene();
  const times = steps.rows.flatMap(({ startedAt, endedAt }) => [startedAt, endedAt ?? now]).sort();
  const [first = now, last = now] = [times[0], times.at(-1)];
  const share = (from: string, to: string): string =>
    `${(99 * msBetween(from, to)) / (msBetween(first, last) || 1)}%`;
  return (
    <>
      <ol class="steps">
        {steps.rows.map((step) => {
          const { name, status, startedAt, attempts, child, wakeAt, undo } = step;
          const end = step.endedAt ?? now;
          return (
            <li key={name} class={status}>
              <b>{name}</b> <Badge of={status} />{" "}
              <small>
                {step.kind}, {durationOf(Math.max(0, msBetween(startedAt, end)))}
                {attempts > 1 && `, ${counted(attempts, "attempt")}`}
              </small>
              <div class="track">
                <i style={{ left: share(first, startedAt), width: share(startedAt, end) }} />
              </div>
              <Facts
                of={{
                  Reason: errorView(step.reason),
                  Until: wakeAt && !step.endedAt && <Time of={wakeAt} />,
                  Child: child && <Open page="items" id={child} />,
                  Undo: undo && <Badge of={undo} />,
                  Output: jsonView(step.output),
                }}
              />
              {needsRepair(step) && (
                <Repair
                  operation="jobs.repair"
                  on={{
                    ...itemSubject(job),
                    name: `The ${status === "repair_required" ? "" : "undo of the "}step ${name} of ${job.title}`,
                  }}
                  run={({ jobs }, repair) => jobs.repair(job.id, name, repair)}
                />
              )}
            </li>
          );
        })}
      </ol>
      <Pager cursor="after.steps" next={steps.next} />
    </>
  );
}
