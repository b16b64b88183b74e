// Records and reads merge bases. A base is the line that an import read for an item, and lets a
// later import tell which side changed what.

import { field, ItemImported, type Json, type Link, limits, quote } from "@foldwork/events";
import { maybeText, type Rows, text, titled } from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { linkInput } from "../edges/commands.ts";
import { loadItem } from "./change.ts";
import { linksOf } from "./import-differences.ts";
import { History, type RecordedLine, recordedBases } from "./import-history.ts";
import type { ImportLine } from "./import-input.ts";
import { differing, digestsOf, fieldsFrom, partsOf, replaced } from "./import-parts.ts";

/** What the last import recorded about an item. */
export interface Origin {
  /** The value that the importer passed as `origin`. */
  readonly origin: Json;
  /** The edges that were imported with the item, whether or not they could be added. */
  readonly edges: readonly Link[];
  /**
   * The parts that differ from the imported line, and that an export must therefore update, such as
   * `status`, `labels.core` or `data.notes`.
   */
  readonly changed: readonly string[];
  /** The fields with an unresolved conflict, each with the file's value, for an export to write. */
  readonly theirs?: Readonly<Record<string, Json>>;
}

export const originSchema: z.ZodType<Origin> = titled("Origin", {
  origin: field.storedJson,
  edges: z.array(linkInput),
  changed: z.array(text),
  theirs: z.record(text, field.storedJson).optional(),
});

/** An item's version, for an export to write on the item's line. */
export interface Version {
  /** Pass this as `versions` in a later import. */
  readonly versions: Readonly<Record<string, string>>;
  /** When a field or an edge last changed in this store. */
  readonly changedAt: string;
  /** The latest `updatedAt` that any imported line had. */
  readonly fileUpdatedAt: string | null;
}

export const versionSchema: z.ZodType<Version> = titled("Version", {
  versions: z.record(text, text),
  changedAt: text,
  fileUpdatedAt: maybeText,
});

const inOrder = <Value>(map: Iterable<[string, Value]>): [string, Value][] =>
  [...map].sort(([a], [b]) => (a < b ? -1 : 1));

/** Returns the record of a line that `recordBase` stores. */
export function recordOfLine(
  id: string,
  given: ImportLine,
  conflicts: RecordedLine["conflicts"] = [],
): RecordedLine {
  return {
    id,
    updatedAt: given.updatedAt ?? null,
    parts: inOrder(digestsOf(partsOf(given))),
    edges: linksOf(id, given).map(({ kind, from, to }) => [kind, from, to]),
    origin: given.origin ?? null,
    ...(given.createdAt && { createdAt: given.createdAt }),
    ...(given.versions && { versions: inOrder(Object.entries(given.versions)) }),
    ...(conflicts.length > 0 && { conflicts }),
  };
}

/** Records a line as a merge base. Returns a warning instead if it is too large for an event. */
export async function recordBase(ctx: CommandContext, said: RecordedLine): Promise<string[]> {
  const base = { ...said, revision: (await loadItem(ctx.rows, { id: said.id })).revision };
  if (Buffer.byteLength(JSON.stringify(base)) > limits.dataBytes)
    return [`the line of ${quote(said.id)} is too large to keep as it was written`];
  await ctx.emit([ItemImported.of(base)]);
  return [];
}

export async function originOf(rows: Rows, id: string): Promise<Origin | undefined> {
  const item = await loadItem(rows, { id });
  const base = (await recordedBases(rows, id)).at(-1);
  if (!base?.said) return undefined;
  const { origin, conflicts = [] } = base.said;
  const parts = replaced(
    partsOf(item),
    conflicts.map(({ name, file }) => [name, file]),
  );
  const names = conflicts.map(({ name }) => name);
  return {
    origin,
    edges: [...base.edges.values()],
    changed: differing(base.digests, digestsOf(parts)),
    ...(names.length > 0 && { theirs: fieldsFrom(parts, names) }),
  };
}

export async function versionOf(rows: Rows, id: string): Promise<Version> {
  const history = await History.of(rows, await loadItem(rows, { id }));
  const times = history.bases.flatMap(({ updatedAt }) => updatedAt ?? []);
  return {
    versions: Object.fromEntries(inOrder(history.versions())),
    changedAt: history.changedAt(),
    fileUpdatedAt: times.sort().at(-1) ?? null,
  };
}
