// Finds the copies that the engine itself has made of redacted data: in a job's children and its
// caller, in the items and signals that a schedule created, and in the events that share a
// command's `meta`.

import type { Awaitable, Event, Scope } from "@foldwork/events";
import {
  FoldworkError,
  ItemClosed,
  ItemCreated,
  isBuiltInType,
  itemStream,
  JobRestated,
  JobStepRecorded,
  MailboxRestated,
  quote,
  ScheduleCreated,
  ScheduleUpdated,
} from "@foldwork/events";
import { edges, items, jobSteps, Rows, rowId } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import { findLast, readEach } from "../log/read.ts";
import { isEssential } from "../log/stubs.ts";
import { readCurrent } from "../read/reads.ts";
import type { Runtime } from "../runtime.ts";
import type { StoredEvent } from "../store/port.ts";
import { replacementOf, requireFoldable } from "./replacement.ts";
import { Secrets } from "./secrets.ts";

/** The events of one stream: those in `seqs`, or by default all. */
export interface EventSelection extends Scope {
  readonly stream: string;
  readonly seqs?: ReadonlySet<number>;
  /** If set, the selected events keep their data, and lose only their `meta`. */
  readonly onlyMeta?: boolean;
}

/** The result of `survey`: everything that redacting some selections would remove. */
export interface Findings {
  /** The requested selections, followed by the selections that hold copies of their data. */
  readonly selections: EventSelection[];
  /** The selections whose data a job, a run, a task or a schedule needs in order to continue. */
  readonly essential: EventSelection[];
  readonly secrets: Secrets;
  readonly seqs: Set<number>;
  /** The number of events that would change in each selection. */
  readonly changing: Map<EventSelection, number>;
  /** The `meta` texts to remove, keyed by the last `seq` of their transaction. */
  readonly metas: Map<number, Set<string | null>>;
}

/**
 * The maximum number of built-in events in a stream to redact. Such a stream is redacted in one
 * transaction, together with its rows.
 */
const maxStreamEvents = 100_000;

/**
 * Whether a selection includes an event. It also includes a later restatement, into which
 * compaction may have copied a selected event's data.
 */
export function isChosen({ seq, type }: StoredEvent, { seqs, onlyMeta }: EventSelection): boolean {
  if (!seqs || seqs.has(seq)) return true;
  return (
    !onlyMeta &&
    (type === MailboxRestated.type || type === JobRestated.type) &&
    [...seqs].some((one) => one < seq)
  );
}

/**
 * Computes the redaction of each selected event and of its copies, without writing. An event that
 * cannot be redacted therefore throws before anything has changed.
 */
export async function survey(
  runtime: Runtime,
  given: readonly EventSelection[],
): Promise<Findings> {
  const found: Findings = {
    selections: [...given],
    essential: [],
    secrets: new Secrets(),
    seqs: new Set(),
    changing: new Map(),
    metas: new Map(),
  };
  const through = await runtime.connection.head();
  const whole = new Set(given.filter(({ seqs }) => !seqs).map((one) => rowId(one, one.stream)));
  for (const selection of found.selections) {
    const chosen = await surveyOne(runtime, selection, through, found);
    for (const copy of await copiesIn(runtime, selection, chosen, through, found.secrets)) {
      if (whole.has(rowId(copy, copy.stream))) continue;
      const seqs = copy.seqs && new Set([...copy.seqs].filter((seq) => !found.seqs.has(seq)));
      if (seqs?.size === 0) continue;
      if (seqs) for (const seq of seqs) found.seqs.add(seq);
      else whole.add(rowId(copy, copy.stream));
      found.selections.push({ ...copy, seqs });
    }
  }
  return found;
}

/** Adds one selection's events to `found`, and returns the events that can lead to copies. */
async function surveyOne(
  runtime: Runtime,
  selection: EventSelection,
  through: number,
  found: Findings,
): Promise<Event[]> {
  const { realm, namespace, stream } = selection;
  const leads: Event[] = [];
  let [builtIn, changing, isNeeded] = [0, 0, false];
  for await (const event of readEach(runtime.connection, {
    realm,
    namespace,
    stream,
    after: 0,
    through,
  })) {
    if (isBuiltInType(event.type) && ++builtIn > maxStreamEvents) {
      const message = `stream ${quote(stream)} has over ${maxStreamEvents.toLocaleString("en")} events; compact it first`;
      throw new FoldworkError("limit_exceeded", message);
    }
    if (!isChosen(event, selection)) continue;
    found.seqs.add(event.seq);
    if (leadTypes.has(event.type)) leads.push(decodeForFold(event));
    const replacement = replacementOf(runtime, event);
    if (!replacement) continue;
    requireFoldable(runtime, replacement);
    found.secrets.add(replacement);
    changing++;
    isNeeded ||= isEssential(event) && replacement.data !== event.data;
    if (replacement.meta !== event.meta)
      found.metas.set(
        event.transactionEnd,
        (found.metas.get(event.transactionEnd) ?? new Set<string | null>()).add(event.meta),
      );
  }
  found.changing.set(selection, changing);
  if (isNeeded) found.essential.push(selection);
  return leads;
}

const leadTypes = new Set<string>([ItemClosed.type, ScheduleCreated.type, ScheduleUpdated.type]);

/** Returns the selections of other streams into which the engine copied this selection's data. */
async function copiesIn(
  runtime: Runtime,
  selection: EventSelection,
  leads: readonly Event[],
  through: number,
  secrets: Secrets,
): Promise<EventSelection[]> {
  const { realm, namespace, stream, seqs } = selection;
  const scope = { realm, namespace };
  const [, kind, id = ""] = /^(item|schedule)\/(.+)$/s.exec(stream) ?? [];
  const holding = async (
    other: string,
    isCopy = (_: Event): boolean => false,
  ): Promise<EventSelection> => {
    const copies = new Set<number>();
    for await (const event of readEach(runtime.connection, {
      ...scope,
      stream: other,
      after: 0,
      through,
    })) {
      const replacement = isBuiltInType(event.type) ? replacementOf(runtime, event) : undefined;
      if (
        replacement &&
        (isCopy(decodeForFold(event)) || secrets.areAmong(new Secrets().add(replacement)))
      )
        copies.add(event.seq);
    }
    return { ...scope, stream: other, seqs: copies };
  };
  // If a whole stream is redacted, so is every item that it created. If only some events are, so
  // are only the created item's events that contain their data.
  const made = (other: string): Awaitable<EventSelection> =>
    seqs ? holding(itemStream(other)) : { ...scope, stream: itemStream(other) };
  const copies: EventSelection[] = [];
  if (kind === "item") {
    const { caller, children } = await readCurrent(runtime, (source) =>
      relativesOf(new Rows(source, { scope, root: false }), id),
    );
    for (const child of children) copies.push(await made(child));
    const isEnded = leads.some(ItemClosed.is);
    const isItsStep = (event: Event): boolean =>
      isEnded && JobStepRecorded.is(event) && event.data.step.child === id;
    if (caller !== undefined) copies.push(await holding(itemStream(caller), isItsStep));
  }
  if (kind === "schedule" && leads[0]) {
    const stretch = { ...scope, types: [ItemCreated.type], after: leads[0].seq, through };
    for await (const stored of readEach(runtime.connection, stretch)) {
      const event = decodeForFold(stored);
      if (ItemCreated.is(event) && event.data.scheduleId === id)
        copies.push(await made(event.data.id));
    }
    const targets = leads.map(
      (event) =>
        (ScheduleCreated.is(event)
          ? event.data
          : ScheduleUpdated.is(event)
            ? event.data.changes
            : {}
        ).target,
    );
    for (const mailbox of new Set(
      targets.flatMap((target) => (target?.kind === "mailbox" ? target.target : [])),
    ))
      copies.push(await holding(`mailbox/${mailbox}`));
  }
  return copies;
}

async function relativesOf(
  rows: Rows,
  id: string,
): Promise<{ caller: string | undefined; children: string[] }> {
  const item = await rows.get(items, id);
  const linked = new Set<string>();
  if (item?.job !== undefined) {
    for await (const { row } of rows.scan(edges, { index: "to", equals: [id] }))
      linked.add(row.from);
    for await (const { row } of rows.scan(jobSteps, { equals: [id] }))
      if (row.step.child) linked.add(row.step.child);
  }
  const children: string[] = [];
  for (const other of linked)
    if ((await rows.get(items, other))?.caller?.id === id) children.push(other);
  return { caller: item?.caller?.id, children };
}

/**
 * Returns the other events that share a redacted `meta`. A command puts its `meta` on all of its
 * events, whatever their streams.
 */
export async function sharingMeta(
  { connection }: Runtime,
  { metas, seqs: found }: Findings,
): Promise<EventSelection[]> {
  const selections = new Map<string, EventSelection & { seqs: Set<number> }>();
  for (const [end, texts] of metas) {
    await findLast(connection, {}, end, (event) => {
      if (event.transactionEnd !== end) return true;
      if (!texts.has(event.meta) || found.has(event.seq)) return false;
      const { realm, namespace, stream } = event;
      const selection = selections.get(rowId(event, stream)) ?? {
        realm,
        namespace,
        stream,
        seqs: new Set(),
        onlyMeta: true,
      };
      selection.seqs.add(event.seq);
      selections.set(rowId(event, stream), selection);
      return false;
    });
  }
  return [...selections.values()];
}
