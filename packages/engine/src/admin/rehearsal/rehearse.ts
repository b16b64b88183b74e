// A rehearsal finds what new code would do to a store, from its log. It only reads.

import { quote } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { builtInProjections, Rows } from "@foldwork/projections";
import type { Job } from "../../jobs/define.ts";
import { readPages } from "../../log/read.ts";
import { storedSource } from "../../read/reads.ts";
import { rootAccess } from "../../read/scope.ts";
import type { Runtime } from "../../runtime.ts";
import type { LongOptions } from "../long.ts";
import { progressIn } from "../long.ts";
import { MisfitCounter } from "../misfits.ts";
import { JobRehearsal } from "./jobs.ts";
import type { RehearsalProblem, RehearsalReport } from "./report.ts";
import { counted } from "./report.ts";
import { rehearseProjections } from "./rows.ts";

/** With `names`, only those projections and their events are rehearsed. */
export async function rehearseOn(
  runtime: Runtime,
  jobs: readonly Job[],
  options: LongOptions,
  names?: readonly string[],
): Promise<RehearsalReport> {
  const { connection, projectionRegistry, time } = runtime;
  const head = await connection.head();
  const report = progressIn(3, head, options);
  const definitions = names
    ? projectionRegistry.named(names)
    : projectionRegistry.all.filter((one) => !builtInProjections.includes(one));
  const rehearsal = new JobRehearsal(jobs);
  const {
    seq,
    projections,
    problems: ofRows,
  } = await rehearseProjections(runtime, definitions, (done) => report(0, done));
  const ofEvents = await invalidEvents(runtime, names && definitions, seq, (done) =>
    report(1, done),
  );
  if (!names)
    await connection.read(
      (snapshot) =>
        rehearsal.run(
          new Rows(storedSource(snapshot, time.of(snapshot.state)), rootAccess),
          (share) => report(2, Math.floor(share * head)),
        ),
      "long",
    );
  report(2, head);
  const problems = [...ofEvents, ...ofRows, ...rehearsal.problems.all];
  return { ok: problems.length === 0, seq, projections, problems, jobs: rehearsal.checked };
}

/** Checks the events of every known type or, with `only`, the events that those projections fold. */
async function invalidEvents(
  { connection, eventRegistry }: Runtime,
  only: readonly Definition[] | undefined,
  through: number,
  onPage: (seq: number) => void,
): Promise<RehearsalProblem[]> {
  const types = eventRegistry.usersTypes.filter(
    (type) => only?.some(({ layout }) => layout.events.has(type)) ?? true,
  );
  const misfits = new MisfitCounter(eventRegistry);
  for await (const page of readPages(connection, { types, after: 0, through })) {
    await misfits.check(connection, page.events);
    onPage(page.through);
  }
  return misfits.found.map(({ type, error, count, seqs }) => ({
    kind: "event_invalid",
    name: type,
    count,
    ids: seqs,
    message: `${counted(count, "stored event")} of ${quote(type)} would halt any projection that is built from the log: ${error.message}`,
  }));
}
