// Decides what to take from a line: whatever it has changed since the last state that both sides had.

import { type Link, quote, sameJson } from "@foldwork/events";
import { collect, evidence, type Rows } from "@foldwork/projections";
import { loadItem } from "./change.ts";
import { saidBy } from "./import-base.ts";
import { edgeChanges } from "./import-edges.ts";
import {
  canSay,
  grouped,
  obstacleTo,
  settle,
  type Verdict,
  withOpenConflicts,
} from "./import-fields.ts";
import { type Content, History, type Said } from "./import-history.ts";
import { collision, hasHadTitle, isMadeElsewhere } from "./import-identity.ts";
import type { Conflict, Differing, Given, MergeOptions } from "./import-input.ts";
import { differing, digestsOf, type Parts, partsOf, sidesOf } from "./import-parts.ts";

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
