// Decides what to take from a line: whatever it has changed since the last state that both sides had.

import {
  completionSchema,
  EdgeUnlinked,
  itemStream,
  type Link,
  quote,
  sameJson,
} from "@foldwork/events";
import { collect, edgeKey, edges, evidence, type Item, type Rows } from "@foldwork/projections";
import { first } from "../../kernel/due.ts";
import { isLiveDeadlock } from "../edges/deadlock.ts";
import { describe } from "../edges/rules.ts";
import { loadItem } from "./change.ts";
import { saidBy } from "./import-base.ts";
import { isAbsent, linksOf, nameOf } from "./import-differences.ts";
import { type Base, type Content, History, type Said, slackMs } from "./import-history.ts";
import type { Conflict, Differing, Given } from "./import-input.ts";
import {
  differing,
  digestOf,
  digestsOf,
  ownFields,
  type Parts,
  partsOf,
  replaced,
  sidesOf,
} from "./import-parts.ts";
import { isPolicyMet, isTighter } from "./policy.ts";

/** What a line would change. */
export interface Update {
  readonly id: string;
  readonly given: Given;
  /** The file's side of every part. */
  readonly file: Parts;
  /** The names of the parts to take from it. */
  readonly parts: readonly string[];
  readonly values: Differing["values"];
  readonly link: readonly Link[];
  readonly unlink: readonly Link[];
  readonly notes: Given["evidence"];
  /** The base to record, if the line says anything new. */
  readonly said?: Said;
}

export interface Merge {
  readonly update?: Update;
  readonly conflicts: readonly Conflict[];
  readonly warnings?: readonly string[];
}

export interface MergeOptions {
  /** The names of the edges on any line of the file. */
  readonly stated: ReadonlySet<string>;
  /** Who wins each conflict. */
  readonly winner?: "theirs" | "ours";
  /** The file also wins where only this side has changed. */
  readonly overwrite?: boolean;
}

type Verdict = Pick<Conflict, "outcome" | "reason">;

export function fieldsOf(update: Pick<Update, "parts" | "link" | "unlink" | "notes">): string[] {
  const { parts, link, unlink, notes } = update;
  return [
    ...parts,
    ...(link.length + unlink.length > 0 ? ["edges"] : []),
    ...(notes.length > 0 ? ["comments"] : []),
  ];
}

export async function merge(
  rows: Rows,
  id: string,
  given: Given,
  { stated, winner, overwrite = false }: MergeOptions,
): Promise<Merge> {
  const item = await loadItem(rows, { id });
  const history = await History.of(rows, item, given.edges);
  const ours = partsOf(item);
  const versions = new Map(Object.entries(given.versions ?? {}));
  const exported = history.exportFor(versions);
  const isStranger = !exported && isMadeElsewhere(item, given, history);
  if (isStranger && winner !== "theirs" && !hasHadTitle(item, given, history))
    return { conflicts: [collision(item, given, winner)] };

  const base = history.baseFor(versions, given.updatedAt ?? null);
  const isOlder = !base && !exported && !isStranger;
  if (isOlder && !overwrite) {
    const warning = `the line of ${quote(id)} is older than any that was imported, and was passed over`;
    const isSame = differing(digestsOf(ours), digestsOf(partsOf(given))).length === 0;
    return { conflicts: [], warnings: isSame ? [] : [warning] };
  }
  const common = isStranger
    ? nothingShared
    : isOlder
      ? history.latestState
      : history.ancestor(base ?? history.made, exported);
  const { file, ancestor } = withOpenConflicts(
    partsOf(given),
    common,
    history.last,
    base,
    exported,
  );
  const [here, there] = [digestsOf(ours), digestsOf(file)];
  const changed = differing(here, there).filter(
    (name) =>
      (overwrite || there.get(name) !== ancestor.get(name)) &&
      (file.has(name) || canSay(given, name)),
  );

  const verdicts = new Map<string, Verdict>();
  for (const name of changed) {
    const isBoth = here.get(name) !== ancestor.get(name);
    const wasOpen = history.last.said?.conflicts?.some(
      (one) => one.name === name && sameJson({ file: one.file }, { file: file.get(name) }),
    );
    const isLater = !wasOpen && !isStranger && (given.updatedAt ?? "") > history.changedAt(name);
    const verdict =
      obstacleTo(name, item, file, history, winner) ??
      (isBoth ? settle(winner, isLater) : undefined);
    if (verdict) verdicts.set(name, verdict);
  }
  const parts = changed.filter(
    (name) => (verdicts.get(name)?.outcome ?? "replaced") === "replaced",
  );
  const { warnings, ...links } = await edgeChanges(
    rows,
    item,
    given,
    common,
    base ?? history.made,
    { stated, overwrite },
  );
  const changes = {
    parts,
    ...links,
    notes: await newNotes(rows, id, given),
  };
  const open = changed
    .filter((name) => verdicts.get(name)?.outcome === "left")
    .map((name) => ({
      name,
      ancestor: ancestor.get(name) ?? null,
      ...(file.has(name) && { file: file.get(name) }),
    }));
  const said = saidBy(id, given, open);
  const bringsNews =
    fieldsOf(changes).length > 0 || !sameJson(open, history.last.said?.conflicts ?? []);
  // A line from before the last one has nothing to say, unless it was changed on the side.
  const isCurrent =
    base === history.last && (base.said !== undefined || given.origin !== undefined);
  const isNew = bringsNews || isStranger || (isCurrent && !isSameLine(history.last.said, said));
  const isPast =
    !isNew &&
    !exported &&
    base !== history.last &&
    differing(history.last.digests, there).length > 0;
  if (isPast && base?.said && isSameLine(base.said, said))
    warnings.push(
      `the line of ${quote(id)} is one that a later import has overtaken; to go back to it, overwrite`,
    );
  const update = { id, given, file, ...changes, values: sidesOf(ours, file, parts) };
  return {
    update: isNew ? { ...update, said } : update,
    warnings,
    conflicts: grouped(id, verdicts, ours, file),
  };
}

const nothingShared: Content = {
  digests: digestsOf(partsOf({ status: "open" })),
  edges: new Map(),
};

/** A base of format 2 has no `createdAt`. */
function isSameLine(before: Said | undefined, now: Said): boolean {
  return (
    before !== undefined && sameJson({ ...before, createdAt: null }, { ...now, createdAt: null })
  );
}

/** A line that was never through an export of ours has no place for these fields. */
function canSay({ origin, versions }: Given, name: string): boolean {
  return origin === undefined || versions !== undefined || !ownFields.some((one) => one === name);
}

/** Whether a tracker's line began as another item than this one did. */
function isMadeElsewhere(item: Item, { origin, createdAt }: Given, history: History): boolean {
  if (origin === undefined || createdAt === undefined) return false;
  const lines = history.bases.flatMap(({ said }) => (said?.origin ? [said] : []));
  // An item from a line with no time has that of its import.
  if (lines.length > 0 && !history.hasOwnCreatedAt && lines.every((one) => !one.createdAt))
    return false;
  return ![item.createdAt, ...lines.flatMap((one) => one.createdAt ?? [])].some(
    (known) =>
      Math.abs(Date.parse(known) - Date.parse(createdAt)) <=
      Math.max(slackMs(createdAt), slackMs(known)),
  );
}

/** Two stores that were filled from one plan have the same items, made at different times. */
function hasHadTitle(item: Item, { title }: Given, { made }: History): boolean {
  return item.title === title || made.digests.get("title") === digestOf(title);
}

function collision(item: Item, given: Given, winner: MergeOptions["winner"]): Conflict {
  return {
    id: item.id,
    outcome: winner === "ours" ? "kept" : "left",
    reason: "the file has another item with this id",
    fields: ["id"],
    values: [
      ...sidesOf(partsOf(item), partsOf(given), ["title"]),
      { field: "createdAt", here: item.createdAt, file: given.createdAt ?? "" },
    ],
  };
}

/** A part that is still in conflict keeps the ancestor that it had, and the file's side unless the line has moved on. */
function withOpenConflicts(
  line: Parts,
  { digests }: Content,
  last: Base,
  base: Base | undefined,
  exported: { readonly seq: number } | undefined,
): { file: Parts; ancestor: Content["digests"] } {
  const open = last.said?.conflicts ?? [];
  const isFromBefore = base !== last && (exported?.seq ?? 0) < last.seq;
  const own = digestsOf(line);
  const unaware = open.filter(({ name }) => isFromBefore && own.get(name) === digests.get(name));
  return {
    file: replaced(
      line,
      unaware.map(({ name, file }) => [name, file]),
    ),
    ancestor: replaced(
      digests,
      open.map(({ name, ancestor }) => [name, ancestor ?? undefined]),
    ),
  };
}

function settle(winner: MergeOptions["winner"], isLater: boolean): Verdict {
  if (winner)
    return { outcome: winner === "theirs" ? "replaced" : "kept", reason: "that was asked for" };
  return isLater
    ? { outcome: "replaced", reason: "the file changed it later" }
    : { outcome: "left", reason: "it was changed both here and in the file" };
}

/** Why the file cannot have its way with this part, whoever changed it last. */
function obstacleTo(
  name: string,
  item: Item,
  file: Parts,
  history: History,
  winner: MergeOptions["winner"],
): Verdict | undefined {
  const because = (reason: string): Verdict => ({
    outcome: winner === "ours" ? "kept" : "left",
    reason,
  });
  if (name === "completion") {
    const policy = completionSchema.parse(file.get(name) ?? { kind: "self" });
    if (isTighter(policy, item.completion)) return undefined;
    const reason = "a file never loosens a policy";
    return isTighter(item.completion, policy) ? { outcome: "kept", reason } : because(reason);
  }
  if (item.job !== undefined) return because("it is a job");
  if (name === "group" && item.lease) return because("its group cannot change under a lease");
  if (name !== "status") return undefined;
  if (item.lease && !history.isImported(item.lease.token))
    return because(`it is claimed by ${item.lease.owner}`);
  const completes = [file.get(name)].flat()[0] === "completed";
  return completes && item.status !== "completed" && !isPolicyMet(item)
    ? because("it needs a confirmation")
    : undefined;
}

function grouped(
  id: string,
  verdicts: ReadonlyMap<string, Verdict>,
  ours: Parts,
  file: Parts,
): Conflict[] {
  const distinct = new Map([...verdicts.values()].map((one) => [JSON.stringify(one), one]));
  return [...distinct.values()].map((verdict) => {
    const fields = [...verdicts].flatMap(([name, one]) => (sameJson(one, verdict) ? name : []));
    return { id, ...verdict, fields, values: sidesOf(ours, file, fields) };
  });
}

async function edgeChanges(
  rows: Rows,
  { id }: Item,
  given: Given,
  common: Content,
  base: Base,
  { stated, overwrite }: MergeOptions,
): Promise<{ link: Link[]; unlink: Link[]; warnings: string[] }> {
  const warnings: string[] = [];
  const [link, unlink]: [Link[], Link[]] = [[], []];
  for (const edge of linksOf(id, given)) {
    if (!(await isAbsent(rows, edge))) continue;
    const standIn: Link = { ...edge, kind: "related" };
    if (
      common.edges.has(nameOf(edge)) &&
      (await rows.get(edges, edgeKey(standIn))) &&
      !(await wasUnlinked(rows, edge))
    ) {
      if (await isLiveDeadlock(rows, edge))
        warnings.push(
          `${describe(edge)} would deadlock, and is here as related; unlink an edge of the loop`,
        );
      else {
        link.push(edge);
        unlink.push(standIn);
      }
      continue;
    }
    // One that both sides had was unlinked here. One to an item that came later never was.
    const other = itemStream(edge.from === id ? edge.to : edge.from);
    const madeAt = (await first(rows.source.stream(rows.scope, other, 0)))?.seq ?? 0;
    const wasShared =
      common.edges.has(nameOf(edge)) && (common !== base || madeAt <= base.transactionEnd);
    if (overwrite || !wasShared) link.push(edge);
  }
  for (const [name, edge] of common.edges)
    if (!stated.has(name) && (await rows.get(edges, edgeKey(edge)))) unlink.push(edge);
  return { link, unlink, warnings };
}

async function wasUnlinked(rows: Rows, edge: Link): Promise<boolean> {
  const stream = itemStream(edge.kind === "blocks" ? edge.to : edge.from);
  for await (const event of rows.source.stream(rows.scope, stream, 0))
    if (EdgeUnlinked.is(event) && nameOf(event.data) === nameOf(edge)) return true;
  return false;
}

/** Told apart by what they say, since a tracker numbers them anew. Evidence never changes, so an edited one is added. */
async function newNotes(rows: Rows, id: string, given: Given): Promise<Given["evidence"]> {
  if (given.evidence.length === 0) return [];
  const unmatched = (await collect(rows.scan(evidence, { equals: [id] }))).map(({ row }) => row);
  const ids = new Set(unmatched.map((one) => one.id));
  return given.evidence.flatMap((note) => {
    const at = unmatched.findIndex(
      ({ author, text }) => author === note.author && text === note.text,
    );
    if (at >= 0) unmatched.splice(at, 1);
    return at >= 0 ? [] : [note.id && ids.has(note.id) ? { ...note, id: undefined } : note];
  });
}
