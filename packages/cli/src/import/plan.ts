// A whole file as one import, with each failure traced back to its line.
import { isDeepStrictEqual } from "node:util";
import {
  FoldworkError,
  type ImportedItem,
  type ImportReport,
  type Progress,
  type ScopedEngine,
} from "@foldwork/engine";
import { counted } from "../text.ts";
import { readItem, Unreadable } from "./item.ts";
import { type Placed, refusal } from "./records.ts";

export interface Plan {
  readonly items: readonly Placed<{ readonly id?: unknown }>[];
  readonly skipped: number;
  readonly warnings: readonly string[];
}

export interface Report extends ImportReport {
  readonly skipped: number;
  readonly dryRun: boolean;
}

export interface PlanOptions {
  readonly dryRun?: boolean;
  readonly actor?: string;
  onProgress?(progress: Progress): void;
}

export function planOf(records: readonly Placed<unknown>[]): Plan {
  const items: Plan["items"][number][] = [];
  const warned = new Map<string, string[]>();
  for (const { place, value } of records) {
    const warn = (message: string): void => {
      if (!warned.get(message)?.push(place)) warned.set(message, [place]);
    };
    try {
      const item = readItem(value, warn);
      if (!item) continue;
      if (item.id === undefined)
        warn("an item has no id, so importing it again would add it again");
      items.push({ place, value: item });
    } catch (error) {
      throw error instanceof Unreadable ? refusal(place, error.message) : error;
    }
  }
  requireOneOfEach(items);
  const warnings = [...warned].map(([message, [first, ...more]]) => {
    const others = more.length > 0 ? ` and ${counted(more.length, "other")}` : "";
    return `${first}${others}: ${message}`;
  });
  if (records.length === 0) warnings.push("the file holds no items");
  return { items, skipped: records.length - items.length, warnings };
}

export async function carryOut(
  engine: ScopedEngine,
  plan: Plan,
  options: PlanOptions,
): Promise<Report> {
  const { dryRun = false, ...rest } = options;
  // The library checks each of them.
  const items = plan.items.map(({ value }) => value as ImportedItem);
  try {
    const report = await (dryRun
      ? rehearse(engine, items, rest)
      : engine.items.import(items, rest));
    const { warnings, ...counts } = report;
    return { ...counts, skipped: plan.skipped, warnings: [...plan.warnings, ...warnings], dryRun };
  } catch (error) {
    throw error instanceof FoldworkError ? placed(error, plan) : error;
  }
}

/** Does the import, and rolls it back. */
async function rehearse(
  engine: ScopedEngine,
  items: readonly ImportedItem[],
  options: PlanOptions,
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

/** The same record twice is harmless. Of two that differ, either could be the one that is meant. */
function requireOneOfEach(items: Plan["items"]): void {
  const first = new Map<unknown, Plan["items"][number]>();
  for (const item of items) {
    const { id } = item.value;
    const earlier = first.get(id);
    if (!earlier) first.set(id, item);
    else if (id !== undefined && !isDeepStrictEqual(earlier.value, item.value)) {
      const problem = `the id ${JSON.stringify(id)} is also on ${earlier.place}, with other content`;
      throw refusal(item.place, `${problem}; remove one of them`);
    }
  }
}

function placed(error: FoldworkError, { items }: Plan): FoldworkError {
  const details: { index?: number; issues?: { path: PropertyKey[]; message: string }[] } =
    error.details;
  const [issue] = details.issues ?? [];
  const [, index = details.index, ...path] = issue?.path ?? [];
  const place = typeof index === "number" ? items[index]?.place : undefined;
  if (place === undefined) return error;
  const field = path.length > 0 ? `${path.map(String).join(".")}: ` : "";
  return refusal(place, issue ? field + issue.message : error.message, error.code);
}
