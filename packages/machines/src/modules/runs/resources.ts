// A resource is a readers-writer lock: any number of readers or one writer may hold it, and no step
// may overtake a waiting writer.

import type { Resource } from "@foldwork/events";
import type { Rows, Unit } from "@foldwork/projections";
import {
  attempts,
  digest,
  resourceWaits,
  type StepState,
  stepStates,
  unitKey,
} from "@foldwork/projections";
import { first } from "../../kernel/due.ts";
import { skippingFaults } from "../../kernel/faults.ts";
import { loadRun } from "./load.ts";
import { freeSlots } from "./rules.ts";

/** Whether this step must wait for the resource. */
export async function mustWait(rows: Rows, step: Unit, resource: Resource): Promise<boolean> {
  return (await isHeld(rows, resource)) || isWriterAhead(rows, step, resource.name);
}

export async function isHeld(rows: Rows, { name, mode }: Resource): Promise<boolean> {
  const equals = mode === "write" ? [name] : [name, "write"];
  return (await first(rows.scan(attempts, { index: "holds", equals, expected: 1 }))) !== undefined;
}

/** The first of a run's steps that are blocked on this resource in this mode. */
export async function firstBlocked(
  rows: Rows,
  run: string,
  { name, mode }: Resource,
): Promise<StepState | undefined> {
  const line = { index: "blocked", equals: [run, digest([name, mode])], expected: 1 };
  return (await first(rows.scan(stepStates, line)))?.row;
}

/**
 * Whether a writer has waited for the resource longer than `unit`. Ignores a writer that could not
 * start anyway, because its run has no free slot or another writer of its run comes first.
 */
async function isWriterAhead(rows: Rows, unit: Unit, name: string): Promise<boolean> {
  const since = (await rows.get(resourceWaits, unitKey(unit)))?.since;
  const writers = rows.scan(resourceWaits, {
    index: "writers",
    equals: [name],
    lt: since,
    expected: 1,
  });
  for await (const {
    key: [run, step],
  } of writers) {
    const able = await skippingFaults(
      [],
      async () =>
        freeSlots(await loadRun(rows, run)) > 0 &&
        (await firstBlocked(rows, run, { name, mode: "write" }))?.step === step,
    );
    if (able) return true;
  }
  return false;
}
