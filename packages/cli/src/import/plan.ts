// Plans and runs the import of a whole file, and traces each failure back to its line.

import { isDeepStrictEqual } from "node:util";
import {
  FoldworkError,
  type ImportedItem,
  type ImportReport,
  type Progress,
  type ScopedEngine,
} from "@foldwork/engine";
import { everyRow } from "../arguments.ts";
import type { Session } from "../session.ts";
import { localOf } from "../session.ts";
import { counted } from "../text.ts";
import type { Fields } from "./fields.ts";
import { instantOf, isObject, Unreadable, wordOf } from "./fields.ts";
import { applyGraphRules } from "./graph.ts";
import type { Draft } from "./item.ts";
import { isTombstone, type Line, nameInBeads, readLine } from "./item.ts";
import type { OtherLines } from "./other-lines.ts";
import { changesBetween, idOfOther, isIssueId, otherLinesIn } from "./other-lines.ts";
import { type Placed, refusal } from "./records.ts";

interface Plan {
  readonly lines: readonly Line[];
  /**
   * The Beads lines for which the file has a newer line with the same id. An update merges these
   * first.
   */
  readonly earlier: readonly Line[];
  readonly skipped: number;
  /** The records that create no item, by the ids under which they are kept. */
  readonly others: ReadonlyMap<string, Placed<Fields>>;
  readonly warnings: Warnings;
}

interface Report extends ImportReport {
  readonly skipped: number;
  readonly dryRun: boolean;
}

export interface PlanOptions {
  readonly dryRun?: boolean;
  readonly update?: boolean;
  readonly overwrite?: boolean;
  readonly resolve?: "theirs" | "ours";
  readonly actor?: string;
  onProgress?(progress: Progress): void;
}

/** Collects warnings. Each message is listed once, with the first place where it applies. */
class Warnings {
  readonly #places = new Map<string, { first: string; more: number }>();

  add(place: string, message: string): void {
    const known = this.#places.get(message);
    if (known) known.more++;
    else this.#places.set(message, { first: place, more: 0 });
  }

  list(): string[] {
    return [...this.#places].map(
      ([message, { first, more }]) =>
        `${first}${more > 0 ? ` and ${counted(more, "other")}` : ""}: ${message}`,
    );
  }
}

export function planOf(records: readonly Placed<unknown>[]): Plan {
  const read: Line[] = [];
  const others = new Map<string, Placed<Fields>>();
  const warnings = new Warnings();
  for (const record of records) {
    const warn = (message: string): void => warnings.add(record.place, message);
    try {
      const line = readLine(record, warn);
      if (!line) {
        const value = isObject(record.value) ? record.value : {};
        const id = idOfOther(value, isTombstone(value));
        if (!(timeOf(others.get(id)?.value) > timeOf(value))) others.set(id, { ...record, value });
        continue;
      }
      if (line.item.id === undefined)
        warn("an item has no id, so importing it again would add it again");
      if (hasInexactNumber(line.record))
        warn("a whole number is over 2^53, and was rounded; write it as a string to keep it");
      read.push(line);
    } catch (error) {
      throw error instanceof Unreadable ? refusal(record.place, error.message) : error;
    }
  }
  const lines = newestOfEach(read, warnings).filter(({ item: { id = "" }, record }) => {
    const isNewer = timeOf(record) > timeOf(others.get(id)?.value);
    if (isNewer) others.delete(id);
    return !others.has(id);
  });
  if (omitsPriorityZero(records)) {
    for (const { place, item, isBeads } of lines) {
      if (!isBeads || item.priority !== undefined) continue;
      item.priority = "critical";
      warnings.add(
        place,
        "there is no priority, which some versions of Beads write for 0; it was read as critical",
      );
    }
  }
  const [newest, ids] = [new Set(lines), new Set(lines.map(({ item }) => item.id))];
  const earlier = read.filter((line) => line.isBeads && !newest.has(line) && ids.has(line.item.id));
  return { lines, earlier, skipped: records.length - lines.length, others, warnings };
}

function hasInexactNumber(value: unknown): boolean {
  if (typeof value === "number") return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === "object" && value !== null && Object.values(value).some(hasInexactNumber);
}

const timeOf = (record: Fields | undefined): number =>
  instantOf(record?.updated_at ?? record?.updatedAt);

/**
 * Warns of items that are deleted in the file but live in the store. An import deletes nothing, so
 * workers would still claim them.
 */
async function warnOfDeleted({ engine }: Session, { others, warnings }: Plan): Promise<void> {
  if (![...others.keys()].some(isIssueId)) return;
  const status = ["open", "in_progress", "in_review", "blocked"] as const;
  for await (const { id } of everyRow((page) => engine.items.list({ status, ...page }))) {
    const place = others.get(id)?.place;
    if (place)
      warnings.add(
        place,
        `${JSON.stringify(id)} is deleted in the file and live here; close it if it is not wanted`,
      );
  }
}

/**
 * Whether the file seems to come from a version of Beads that omits a priority of 0: it has numeric
 * priorities, but never 0. Lines that Foldwork exported are not counted.
 */
function omitsPriorityZero(records: readonly Placed<unknown>[]): boolean {
  const given = records.map(({ value }) =>
    isObject(value) && !(isObject(value.metadata) && "foldwork" in value.metadata)
      ? value.priority
      : undefined,
  );
  const isZero = (priority: unknown): boolean => priority === 0 || /^p?0$/.test(wordOf(priority));
  return given.some((priority) => typeof priority === "number") && !given.some(isZero);
}

export async function runPlan(
  session: Session,
  given: Plan,
  options: PlanOptions,
): Promise<Report> {
  const { engine } = session;
  const { dryRun = false, ...rest } = options;
  const before = await otherLinesIn(engine);
  // A line from an old git branch must not restore an issue that was deleted later.
  const isUpdate = Boolean(options.update || options.overwrite || options.resolve);
  const lines = [...(isUpdate ? given.earlier : []), ...given.lines].filter(
    ({ item: { id = "" }, record }) => {
      const kept = before.get(id);
      return !(kept && isTombstone(kept) && timeOf(record) <= timeOf(kept));
    },
  );
  const skipped = given.skipped + given.lines.length - lines.length;
  const plan = { ...given, lines };
  await applyGraphRules(lines, engine, ({ place }, message) => plan.warnings.add(place, message));
  await warnOfDeleted(session, plan);
  const noted = lines.length + skipped === 0 ? ["the file holds no items"] : plan.warnings.list();
  // The engine validates each item, so the cast is safe.
  const items = lines.map(
    ({ item, origin }) => (origin ? { ...item, origin } : item) as ImportedItem,
  );
  const after = otherLinesAfter(before, plan, isUpdate);
  const all = { ...rest, otherLines: changesBetween(before, after) };
  try {
    const report = await (dryRun
      ? dryRunImport(localOf(session), items, all)
      : engine.items.import(items, all));
    const otherLines = report.conflicts
      ? changesBetween(after, withIdConflicts(after, plan, report))
      : [];
    if (!dryRun && otherLines.length > 0)
      await engine.items.import([], { actor: rest.actor, otherLines });
    const { warnings, ...counts } = report;
    return { ...counts, skipped, warnings: [...noted, ...warnings], dryRun };
  } catch (error) {
    throw error instanceof FoldworkError ? placed(error, plan) : error;
  }
}

/**
 * The non-item lines to keep after the import. A tombstone stays until its issue returns. In an
 * update from Beads, any other line that the file lacks counts as deleted.
 */
function otherLinesAfter(
  before: OtherLines,
  { lines, others }: Plan,
  isUpdate: boolean,
): OtherLines {
  const isWhole = isUpdate && (others.size > 0 || lines.some(({ isBeads }) => isBeads));
  const after = new Map([...before].filter(([id]) => isIssueId(id) || !isWhole));
  for (const {
    item: { id = "" },
  } of lines)
    if (isTombstone(after.get(id) ?? {})) after.delete(id);
  for (const [id, { value }] of others) after.set(id, value);
  return after;
}

/**
 * Adds to the kept lines each line whose id belongs to a different item in the store, so that an
 * export does not erase that line.
 */
function withIdConflicts(
  kept: OtherLines,
  { lines }: Plan,
  { conflicts = [] }: ImportReport,
): OtherLines {
  const taken = new Set(
    conflicts.flatMap(({ id, outcome, fields }) =>
      outcome === "left" && fields[0] === "id" ? id : [],
    ),
  );
  const after = new Map(
    [...kept].filter(
      ([id, line]) => !isIssueId(id) || isTombstone(line) || !lines.some(({ isBeads }) => isBeads),
    ),
  );
  for (const {
    item: { id = "" },
    record,
  } of lines)
    if (taken.has(id)) after.set(id, record);
  return after;
}

/** Runs the import in a transaction that is rolled back, and returns its report. */
async function dryRunImport(
  engine: ScopedEngine,
  items: readonly ImportedItem[],
  options: Parameters<ScopedEngine["items"]["import"]>[1],
): Promise<ImportReport> {
  const done = new Error("rehearsed");
  let report: ImportReport | undefined;
  const failure = await engine
    .transaction(
      async (tx) => {
        report = await tx.items.import(items, options);
        throw done;
      },
      { timeoutMs: Number.MAX_SAFE_INTEGER },
    )
    .catch((error: unknown) => error);
  if (report && failure === done) return report;
  throw failure;
}

/**
 * Keeps the newest line for each id, since git's union merge can leave an item on two lines. Throws
 * if two lines differ and their times do not show which one is meant.
 */
function newestOfEach(lines: readonly Line[], warnings: Warnings): Line[] {
  const newest = new Map<string | undefined, Line>();
  for (const line of lines) {
    const { id } = line.item;
    const earlier = id === undefined ? undefined : newest.get(id);
    if (!earlier) newest.set(id, line);
    if (!earlier || isDeepStrictEqual(earlier.item, line.item)) continue;
    const also = `the id ${JSON.stringify(id)} is also on ${earlier.place}`;
    if (areTwoItems(earlier.item, line.item))
      throw refusal(
        line.place,
        `${also}, for an item that was made at another time; give one of them a new id`,
        "conflict",
      );
    const lead = timeOf(line.record) - timeOf(earlier.record);
    // Two stores that change one line within a second give it the same time. The later line wins,
    // and the other store fixes the result at its next sync.
    const isTie = lead === 0 && line.isBeads;
    if (!lead && !isTie)
      throw refusal(line.place, `${also}, with other content; remove one of them`);
    if (lead >= 0) newest.set(id, line);
    warnings.add(line.place, `${also}; the newer line counts`);
  }
  // An exact duplicate is harmless, and is counted as already existing.
  return lines.filter(
    ({ item }) => item.id === undefined || isDeepStrictEqual(newest.get(item.id)?.item, item),
  );
}

function areTwoItems(a: Draft & { title?: unknown }, b: Draft & { title?: unknown }): boolean {
  const [first, second] = [a, b].map(({ createdAt }) => instantOf(createdAt));
  const isRounded = Number(first) % 1000 === 0 || Number(second) % 1000 === 0;
  return Math.abs(Number(first) - Number(second)) > (isRounded ? 999 : 0) && a.title !== b.title;
}

function placed(error: FoldworkError, { lines }: Plan): FoldworkError {
  const details: { index?: number; issues?: { path: PropertyKey[]; message: string }[] } =
    error.details;
  const [issue] = details.issues ?? [];
  const [, index = details.index, ...path] = issue?.path ?? [];
  const line = typeof index === "number" ? lines[index] : undefined;
  if (!line) return error;
  const name = path.map(String).join(".");
  const field = name && `${line.isBeads ? nameInBeads(name) : name}: `;
  return refusal(line.place, issue ? field + issue.message : error.message, error.code);
}
