// This file decides what an import takes from a line (one item in the imported file) whose id is
// already in the store. The decision is a three-way merge of the line, the stored item and their
// common ancestor, which is the last state that both sides had. `import-identity.ts` checks that
// the two are the same item, `import-fields.ts` resolves conflicts between fields, and
// `import-edges.ts` merges the edges. A merge only reads, and `import-update.ts` applies the
// result. Unless the caller asks to overwrite, a change made only in the store is kept, and a line
// older than every imported one is skipped. A part (a field, a label or a key of `data`) that both
// sides changed goes to the side that the caller chose, or else to the file if the file changed it
// later. Otherwise the part stays as it is, and the conflict is recorded so that later imports
// report it again. Comments are only ever added.

import { type Link, quote, sameJson } from "@foldwork/events";
import { collect, evidence, type Rows } from "@foldwork/projections";
import { loadItem } from "./change.ts";
import { recordOfLine } from "./import-base.ts";
import { edgeChanges } from "./import-edges.ts";
import {
  canExpress,
  groupConflicts,
  resolveConflict,
  type Verdict,
  vetoOf,
  withOpenConflicts,
} from "./import-fields.ts";
import { type Content, History, type RecordedLine } from "./import-history.ts";
import { collision, hasHadTitle, isCreatedElsewhere } from "./import-identity.ts";
import type { Conflict, Differing, ImportLine, MergeOptions } from "./import-input.ts";
import { differing, digestsOf, type Parts, partsOf, sidesOf } from "./import-parts.ts";

/** The changes that one imported line would make to its item. */
export interface Update {
  readonly id: string;
  readonly given: ImportLine;
  /** The file's value of every part. */
  readonly file: Parts;
  /** The names of the parts to take from `file`. */
  readonly parts: readonly string[];
  readonly values: Differing["values"];
  readonly link: readonly Link[];
  readonly unlink: readonly Link[];
  readonly notes: ImportLine["evidence"];
  /** The line to record as the next merge's base. Absent if the line adds nothing new. */
  readonly said?: RecordedLine;
}

export interface Merge {
  readonly update?: Update;
  readonly conflicts: readonly Conflict[];
  readonly warnings?: readonly string[];
}

/** Returns the names of everything that an update changes, for the import's report. */
export function fieldsOf(update: Pick<Update, "parts" | "link" | "unlink" | "notes">): string[] {
  const { parts, link, unlink, notes } = update;
  return [
    ...parts,
    ...(link.length + unlink.length > 0 ? ["edges"] : []),
    ...(notes.length > 0 ? ["comments"] : []),
  ];
}

/** Merges one line with the stored item that has its id. Writes nothing. */
export async function merge(
  rows: Rows,
  id: string,
  given: ImportLine,
  { stated, winner, overwrite = false }: MergeOptions,
): Promise<Merge> {
  const item = await loadItem(rows, { id });
  const history = await History.of(rows, item, given.edges);
  const ours = partsOf(item);
  const versions = new Map(Object.entries(given.versions ?? {}));
  const exported = history.exportFor(versions);
  const isUnrelated = !exported && isCreatedElsewhere(item, given, history);
  if (isUnrelated && winner !== "theirs" && !hasHadTitle(item, given, history))
    return { conflicts: [collision(item, given, winner)] };

  const base = history.baseFor(versions, given.updatedAt ?? null);
  const isOlder = !base && !exported && !isUnrelated;
  if (isOlder && !overwrite) {
    const warning = `the line of ${quote(id)} is older than any that was imported, and was skipped`;
    const isSame = differing(digestsOf(ours), digestsOf(partsOf(given))).length === 0;
    return { conflicts: [], warnings: isSame ? [] : [warning] };
  }
  const common = isUnrelated
    ? emptyAncestor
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
      (file.has(name) || canExpress(given, name)),
  );

  const verdicts = new Map<string, Verdict>();
  for (const name of changed) {
    const isBoth = here.get(name) !== ancestor.get(name);
    const wasOpen = history.last.said?.conflicts?.some(
      (one) => one.name === name && sameJson({ file: one.file }, { file: file.get(name) }),
    );
    const isLater = !wasOpen && !isUnrelated && (given.updatedAt ?? "") > history.changedAt(name);
    const verdict =
      vetoOf(name, item, file, history, winner) ??
      (isBoth ? resolveConflict(winner, isLater) : undefined);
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
  const said = recordOfLine(id, given, open);
  const hasChanges =
    fieldsOf(changes).length > 0 || !sameJson(open, history.last.said?.conflicts ?? []);
  // A line from before the latest base is worth recording only if it has changes of its own.
  const isCurrent =
    base === history.last && (base.said !== undefined || given.origin !== undefined);
  const isNew = hasChanges || isUnrelated || (isCurrent && !isSameLine(history.last.said, said));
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
    conflicts: groupConflicts(id, verdicts, ours, file),
  };
}

/** The ancestor to use when the line and the stored item have no common history. */
const emptyAncestor: Content = {
  digests: digestsOf(partsOf({ status: "open" })),
  edges: new Map(),
};

/** Compares two recorded lines, ignoring `createdAt`, which a base of log format 2 lacks. */
function isSameLine(before: RecordedLine | undefined, now: RecordedLine): boolean {
  return (
    before !== undefined && sameJson({ ...before, createdAt: null }, { ...now, createdAt: null })
  );
}

/**
 * Returns the line's evidence that the item lacks. Entries are matched by author and text, because
 * a tracker may renumber them. Evidence is immutable, so an edited entry is added as a new one.
 */
async function newNotes(
  rows: Rows,
  id: string,
  given: ImportLine,
): Promise<ImportLine["evidence"]> {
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
