// Updates the built-in rows to match the log once compaction has removed some units from it.

import {
  type Event,
  JobRestated,
  LaneMoved,
  LanesRestated,
  MailboxRestated,
  type NewEvent,
  NumbersRestated,
  OccurrenceClaimed,
  OccurrencePlanned,
  propertiesOf,
  ScheduleRestated,
} from "@foldwork/events";
import {
  type Agenda,
  type AnyProjection,
  agendas,
  type Definition,
  definitionOf,
  itemNumbers,
  items,
  type Key,
  lanes,
  mailboxes,
  type RowStep,
  remove,
  rowId,
  stepsOf,
} from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import type { UnknownRow } from "../log/removals.ts";
import { recordUnknownRows } from "../log/removals.ts";
import { unindex } from "../read/item-words.ts";
import { rootAccess } from "../read/scope.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { applySteps, setRows } from "./forgetting.ts";
import { oppositeLinks } from "./large-graph.ts";
import type { CompactionUnit } from "./unit.ts";

/**
 * Builds an event from an untyped row. The cast is safe because the event's schema validates it.
 */
const asEvent = <Data>(type: { of(data: Data): NewEvent }, row: object): NewEvent =>
  type.of(row as Data);

/**
 * For each projection whose rows outlive their events, builds the event that restates a row. The
 * event's schema drops the row's other fields.
 */
const restaters = new Map<
  AnyProjection,
  (row: object, key: Key, gone: readonly Event[]) => NewEvent
>([
  [itemNumbers, (row, prefix) => asEvent(NumbersRestated, { ...row, prefix })],
  [lanes, (row, key) => asEvent(LanesRestated, { ...row, ofJobs: key[2] })],
  [mailboxes, (row) => asEvent(MailboxRestated, row)],
  [
    agendas,
    (row, id, gone) => asEvent(ScheduleRestated, { ...row, id, firedOnce: firedOnce(row, gone) }),
  ],
]);

const maxFiredOnce = 100;

/**
 * Returns the final times of triggers that have fired, so that a schedule that is given one of them
 * again does not fire twice. A trigger's final time is planned with `unplanned: null`.
 */
function firedOnce(
  { firedOnce: before = [] }: Partial<Agenda>,
  gone: readonly Event[],
): string[] | undefined {
  const started = new Set(gone.filter(OccurrenceClaimed.is).map(({ data }) => data.ordinal));
  const last = gone
    .filter(OccurrencePlanned.is)
    .filter(({ data }) => !data.manual && data.unplanned === null && started.has(data.ordinal));
  const times = [...before, ...last.map(({ data }) => data.dueAt)].slice(-maxFiredOnce);
  return times.length > 0 ? times : undefined;
}

export async function removeRows(
  writeScope: WriteScope,
  units: readonly CompactionUnit[],
): Promise<void> {
  const gone = new TouchedRows();
  const outliving = new TouchedRows();
  const unlinking: RowStep[] = [];
  for (const { events, owns = [], isSuperseded, leavesGraph } of units) {
    if (isSuperseded) continue;
    for (const event of events.map(decodeForFold)) {
      const opposite = leavesGraph !== undefined && oppositeLinks.get(event.type);
      if (opposite) unlinking.push(...stepsOf(definitionOf(items), { ...event, type: opposite }));
      for (const projection of owns)
        if (!opposite || projection !== items) gone.add(definitionOf(projection), event);
      for (const projection of restaters.keys()) outliving.add(definitionOf(projection), event);
    }
  }
  // A link only counts up or down in an item's row, so its opposite leaves what a replay without it gives.
  await applySteps(writeScope, definitionOf(items), unlinking);
  const ofItems = units.filter(({ owns, isSuperseded }) => !isSuperseded && owns?.includes(items));
  await unindex(writeScope.batch.transaction, () =>
    ofItems.flatMap(({ events }) => events.map(decodeForFold)),
  );
  for (const [definition, rows] of gone.rows)
    await setRows(
      writeScope,
      definition,
      [...rows.values()].map(({ step }) => step),
      () => remove,
    );
  const ctx = commandContextOf(writeScope, rootAccess);
  const rounds = new Map(
    units.flatMap(({ roundsOf: job }) => (job ? [[rowId(job, job.id), job] as const] : [])),
  );
  for (const job of rounds.values())
    await ctx.within(job).emit([JobRestated.of(job as Parameters<typeof JobRestated.of>[0])]);
  const restated = [];
  for (const [projection, restate] of restaters) {
    for (const { step, events } of outliving.rows.get(definitionOf(projection))?.values() ?? []) {
      const scoped = ctx.within(step.event);
      const row = await scoped.rows.get(projection, step.key);
      if (row) await scoped.emit([restate(propertiesOf(row), step.key, events)]);
      if (row || projection === lanes) restated.push({ projection, step, events });
    }
  }
  const until = writeScope.head + 1;
  const unknown = restated.flatMap(({ projection, step, events }) =>
    unknownRows(projection, step, events, until),
  );
  await recordUnknownRows(writeScope.batch.transaction, unknown, until);
}

/**
 * Returns the spans in which a row's past state cannot be computed without the removed events. From
 * `until` on, the row has been restated.
 */
function unknownRows(
  { name }: AnyProjection,
  { id, event }: RowStep,
  gone: readonly Event[],
  until: number,
): UnknownRow[] {
  const from = gone.reduce((least, { seq }) => Math.min(least, seq), until);
  const row = { projection: name, realm: event.realm, namespace: event.namespace, id, from, until };
  if (name !== lanes.name) return name === itemNumbers.name ? [] : [row];
  // If a lane's last removed move left it empty, its state is known from that move on.
  const lanesOf = (one: Event): UnknownRow[] =>
    LaneMoved.is(one)
      ? [{ ...row, id: id + one.data.job, until: one.data.head ? until : one.seq, isRevised: true }]
      : [{ ...row, isRevised: true }];
  return gone.flatMap(lanesOf);
}

/** Collects the rows that events touch, each with its first step and all of its events. */
class TouchedRows {
  readonly rows = new Map<Definition, Map<string, { step: RowStep; events: Event[] }>>();

  add(definition: Definition, event: Event): void {
    for (const step of stepsOf(definition, event)) {
      const rows = this.rows.get(definition) ?? new Map();
      this.rows.set(definition, rows);
      if (!rows.get(step.id)?.events.push(event)) rows.set(step.id, { step, events: [event] });
    }
  }
}
