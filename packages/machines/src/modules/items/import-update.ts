// Brings an item that is already there up to its line, without undoing what was done to it here.

import { EdgeUnlinked, itemStream, type Json, type Link, quote, sameJson } from "@foldwork/events";
import {
  collect,
  edgeKey,
  edges,
  evidence,
  type Item,
  isLive,
  type Rows,
} from "@foldwork/projections";
import type { Core, Decision } from "../../kernel/core.ts";
import { first } from "../../kernel/due.ts";
import type { Ripple } from "../edges/ripple.ts";
import { Changes, loadItem, openAgain } from "./change.ts";
import { attachEvidence } from "./commands.ts";
import * as fieldRules from "./field-rules.ts";
import {
  type Base,
  baseOf,
  differing,
  digestsOf,
  linksOf,
  type Parts,
  partsOf,
  plainFields,
  saidBy,
} from "./import-base.ts";
import { isMissing, nameOf, statedLinks } from "./import-differences.ts";
import type { Conflict, Differing, Given } from "./import-input.ts";
import { reachStatus } from "./import-status.ts";
import { patch, type ValidPatch } from "./inputs.ts";
import { isPolicyMet } from "./policy.ts";
import * as rules from "./rules.ts";

/** What a line would change. */
export interface Update {
  readonly id: string;
  readonly given: Given;
  /** The names of the parts to take from the file. */
  readonly parts: readonly string[];
  readonly values: Differing["values"];
  readonly link: readonly Link[];
  readonly unlink: readonly Link[];
  readonly notes: Given["evidence"];
  /** Whether the line says anything that the last one did not. */
  readonly isNew: boolean;
}

export function fieldsOf({
  parts,
  link,
  unlink,
  notes,
}: Pick<Update, "parts" | "link" | "unlink" | "notes">): string[] {
  const others = { edges: link.length + unlink.length, comments: notes.length };
  return [
    ...parts,
    ...Object.entries(others).flatMap(([name, count]) => (count > 0 ? [name] : [])),
  ];
}

export async function planUpdates(
  rows: Rows,
  existing: Iterable<[string, Given]>,
  addedLinks: readonly Link[],
  overwrite: boolean,
): Promise<{ updates: Update[]; conflicts: Conflict[] }> {
  const [updates, conflicts]: [Update[], Conflict[]] = [[], []];
  let stated: Set<string> | undefined;
  for (const [id, given] of existing) {
    stated ??= statedLinks(existing, addedLinks);
    const plan = await planUpdate(rows, id, given, { stated, overwrite });
    if (plan.update) updates.push(plan.update);
    conflicts.push(...plan.conflicts.filter(({ fields }) => fields.length > 0));
  }
  return { updates, conflicts };
}

async function planUpdate(
  rows: Rows,
  id: string,
  given: Given,
  { stated, overwrite }: { stated: ReadonlySet<string>; overwrite: boolean },
): Promise<{ update?: Update; conflicts: Conflict[] }> {
  const item = await loadItem(rows, { id });
  const base = await baseOf(rows, item);
  const [ours, theirs] = [partsOf(item), partsOf(given)];
  const [here, file] = [digestsOf(ours), digestsOf(theirs)];
  const valuesOf = (names: readonly string[]): Differing["values"] =>
    names
      .filter((name) => ours.has(name) || theirs.has(name))
      .map((field) => {
        const from = sharedLength(ours.get(field), theirs.get(field));
        return { field, here: shown(ours, field, from), file: shown(theirs, field, from) };
      });
  const conflict = (outcome: Conflict["outcome"], reason: string, names: string[]): Conflict => {
    const fields = names.filter((name) => ours.has(name) || !isImplied(name, theirs, item));
    return { id, outcome, reason, fields, values: valuesOf(fields) };
  };
  const apart = differing(here, file).filter(
    (name) => name !== "status" || !isCoarser(given, item),
  );
  const inFile = (name: string): boolean => file.get(name) !== base.digests.get(name);
  const inStore = (name: string): boolean =>
    here.get(name) !== base.digests.get(name) &&
    (base.said !== undefined || name !== "status" || item.status !== "open");
  // A line with the item's own time is an export from here, which may say less than the item does.
  const isEcho = base.touched && given.updatedAt === item.updatedAt;
  const parts = apart.filter((name) => overwrite || (inFile(name) && !(isEcho && inStore(name))));
  const { unlinkedHere, link, unlink } = await edgeChanges(rows, id, given, base, stated);
  const changes = {
    link: overwrite ? [...link, ...unlinkedHere] : link,
    unlink,
    notes: await newNotes(rows, id, given),
  };
  const isNew = base.said
    ? !sameJson(base.said, saidBy(id, given))
    : given.origin !== undefined || fieldsOf({ parts, ...changes }).length > 0;
  const update = { id, given, parts, values: valuesOf(parts), ...changes, isNew };

  const reason =
    obstacleTo(item, given, base, parts) ??
    (overwrite ? undefined : newerHere(item, given, base, isNew));
  if (reason)
    return { conflicts: [conflict("left", reason, fieldsOf({ ...update, parts: apart }))] };
  const kept = [
    ...apart.filter((name) => !parts.includes(name)),
    ...(unlinkedHere.length > 0 ? ["edges"] : []),
  ];
  const why = overwrite ? "that was asked for" : "the file changed it later";
  return {
    update,
    conflicts: [
      conflict("replaced", why, parts.filter(inStore)),
      conflict(
        "kept",
        "it was changed here, and the file says otherwise",
        isNew && !overwrite ? kept : [],
      ),
    ],
  };
}

/** What an export says of an item that has no such key in its `data`. */
function isImplied(name: string, file: Parts, { owner }: Item): boolean {
  const value = file.get(name);
  return name === "data.assignee"
    ? value === owner
    : name === "data.issue_type" && value === "task";
}

/** How much of two texts can be left out, so that a short quote shows where they differ. */
function sharedLength(a: unknown, b: unknown): number {
  if (typeof a !== "string" || typeof b !== "string") return 0;
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at > 60 ? at - 20 : 0;
}

function shown(parts: Parts, name: string, from: number): string {
  const value = parts.get(name);
  if (from > 0) return quote(`...${String(value).slice(from).toWellFormed()}`);
  if (name.startsWith("labels.")) return value ? "yes" : "no";
  if (name !== "status" || !Array.isArray(value))
    return value === undefined ? "unset" : quote(value);
  const [status, detail] = value;
  return detail === null ? String(status) : `${status} (${quote(detail)})`;
}

function newerHere(
  item: Item,
  { updatedAt }: Given,
  base: Base,
  isNew: boolean,
): string | undefined {
  if (base.touched && item.updatedAt > (updatedAt ?? ""))
    return isNew ? "it changed here later than in the file" : "it changed only here";
  const known = base.said ? base.said.updatedAt : item.updatedAt < base.at ? item.updatedAt : null;
  return known && updatedAt && updatedAt < known ? "a newer file was imported before" : undefined;
}

function obstacleTo(
  item: Item,
  given: Given,
  base: Base,
  parts: readonly string[],
): string | undefined {
  if (item.job !== undefined) return "it is a job";
  if (item.lease && item.lease.token > base.seq) return `it is claimed by ${item.lease.owner}`;

  if (parts.includes("group") && item.lease) return "its group cannot change under a lease";
  const completes = parts.includes("status") && given.status === "completed";
  return completes && !isPolicyMet(item) ? "it needs a confirmation" : undefined;
}

/** A tracker with fewer statuses gives ours back as the nearest that it has. */
function isCoarser({ origin, status, reason }: Given, item: Item): boolean {
  if (origin === undefined) return false;
  if (status === "blocked")
    return item.status === status && reason === status && item.reason !== "pinned";
  if (status === "completed") return item.status === "failed" || item.status === "cancelled";
  return status === "in_progress" && item.status === "in_review";
}

async function edgeChanges(
  rows: Rows,
  id: string,
  given: Given,
  base: Base,
  stated: ReadonlySet<string>,
): Promise<Record<"link" | "unlink" | "unlinkedHere", Link[]>> {
  const before = new Set(base.edges.map(nameOf));
  const [link, unlink, unlinkedHere]: [Link[], Link[], Link[]] = [[], [], []];
  for (const edge of linksOf(id, given)) {
    if (!(await isMissing(rows, edge))) continue;
    // One that an import once added was unlinked here. One to an item that came later never was.
    const other = await loadItem(rows, { id: edge.from === id ? edge.to : edge.from });
    if (!before.has(nameOf(edge)) || (await madeAt(rows, other)) > base.seq) link.push(edge);
    else unlinkedHere.push(edge);
  }
  for (const edge of base.said ? base.edges : await madeWith(rows, id, base)) {
    if (!stated.has(nameOf(edge)) && (await rows.get(edges, edgeKey(edge)))) unlink.push(edge);
  }
  return { link, unlink, unlinkedHere };
}

async function madeAt(rows: Rows, { id }: Item): Promise<number> {
  return (await first(rows.source.stream(rows.scope, itemStream(id), 0)))?.seq ?? 0;
}

/** The blockers and parents that an item has had from the start. */
async function madeWith(rows: Rows, id: string, { at }: Base): Promise<Link[]> {
  const blockers = await collect(rows.scan(edges, { index: "to", equals: [id, "blocks"] }));
  const parents = await collect(rows.scan(edges, { equals: [id, "parent"] }));
  return [...blockers, ...parents]
    .filter(({ row }) => row.createdAt === at)
    .map(({ row: { kind, from, to } }) => ({ kind, from, to }));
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

export async function removeEdges(core: Core, ripple: Ripple, { unlink }: Update): Promise<void> {
  for (const edge of unlink) {
    if (!(await core.rows.get(edges, edgeKey(edge)))) continue;
    await core.emit([EdgeUnlinked.of(edge)]);
    await ripple.edge(edge, false);
  }
}

export async function applyUpdate(core: Core, ripple: Ripple, update: Update): Promise<void> {
  const { id, given, parts, notes } = update;
  const changes = new Changes(core, ripple);
  const item = await ripple.item(id);
  const change = patchOf(item, partsOf(given), parts);
  await changes.make(item, fieldRules.update(item, change));
  for (const { createdAt, ...note } of notes) await attachEvidence(core, item, note, createdAt);
  if (!parts.includes("status")) return;
  const before = await ripple.item(id);
  await changes.make(before, await toOpen(core, before));
  const open = await ripple.item(id);
  await reachStatus(core, open, given, given.updatedAt ?? core.now);
  await changes.follow(open);
}

function patchOf(item: Item, file: Parts, names: readonly string[]): ValidPatch {
  const parts = new Map(partsOf(item));
  for (const name of names) {
    const value = file.get(name);
    if (value === undefined) parts.delete(name);
    else parts.set(name, value);
  }
  const under = (prefix: string): [string, Json][] =>
    [...parts].flatMap(([name, value]) =>
      name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [],
    );
  const keys = under("data.");
  const isDataChanged = names.some((name) => name.startsWith("data"));
  return patch.parse({
    ...Object.fromEntries(
      plainFields
        .filter((name) => names.includes(name))
        .map((name) => [name, parts.get(name) ?? null]),
    ),
    labels: under("labels.").map(([label]) => label),
    ...(isDataChanged && {
      data: keys.length > 0 ? Object.fromEntries(keys) : (parts.get("data") ?? null),
    }),
    includeFinished: true,
  });
}

async function toOpen(core: Core, item: Item): Promise<Decision> {
  if (!isLive(item)) return openAgain(core, item, rules.reopen(item));
  if (item.status === "blocked") return rules.unblock(item);
  if (item.status === "in_review")
    return openAgain(core, item, rules.reject(item, { reason: "an import changed its status" }), {
      from: 0,
    });
  return item.lease ? rules.release(item, { force: true }) : [];
}
