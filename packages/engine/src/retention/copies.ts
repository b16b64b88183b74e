// Finds the copies that the engine itself has made of what is redacted: in a job's children and its
// caller, in what a schedule has made, and of a command's `meta`.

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

/** Some events of one stream, by default all. */
export interface EventSelection extends Scope {
  readonly stream: string;
  readonly seqs?: ReadonlySet<number>;
  /** Those events keep their data, and lose only their `meta`. */
  readonly onlyMeta?: boolean;
}

/** What a redaction of some selections takes away. */
export interface Findings {
  /** The selections that were given, and then those that hold their copies. */
  readonly selections: EventSelection[];
  /** Those of them that a job, a run, a task or a schedule cannot go on without. */
  readonly essential: EventSelection[];
  readonly secrets: Secrets;
  readonly seqs: Set<number>;
  /** How many events have something to lose in each selection. */
  readonly changing: Map<EventSelection, number>;
  /** The transactions whose events lose a `meta`, by their last `seq`. */
  readonly metas: Map<number, Set<string | null>>;
}

/** A built-in stream is redacted in one transaction, with its rows. */
const longestStream = 100_000;

/** Compaction may have restated what a chosen event said. */
export function isChosen({ seq, type }: StoredEvent, { seqs, onlyMeta }: EventSelection): boolean {
  if (!seqs || seqs.has(seq)) return true;
  return (
    !onlyMeta &&
    (type === MailboxRestated.type || type === JobRestated.type) &&
    [...seqs].some((one) => one < seq)
  );
}

/** Tries each event of the selections and of the work that copied from them, so that one which cannot be redacted is refused before anything changes. */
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

/** Gives the chosen events that say where their data went. */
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
    if (isBuiltInType(event.type) && ++builtIn > longestStream) {
      const message = `stream ${quote(stream)} has over ${longestStream.toLocaleString("en")} events; compact it first`;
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

/** The selections of other work into which the engine copied from this one. */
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
  // All of what a thing made derives from the whole of it. Of a part, only what holds that part does.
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

/** A command stamps its `meta` on each of its events, in whichever streams. */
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
