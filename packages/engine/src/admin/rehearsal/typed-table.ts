// Finds what would keep a projection's rows out of its typed table, without writing to it.

import { defaultScope, messageOf, quote } from "@foldwork/events";
import { first } from "@foldwork/machines";
import type { Key } from "@foldwork/projections";
import { isStoreFailure } from "../../async/outages.ts";
import { sha256 } from "../../log/chain.ts";
import type { Target } from "../../projections/target.ts";
import { mapped, mismatches, pagesOf } from "../../projections/target-mismatches.ts";
import { refusalOfTakeOver, writerOf } from "../../projections/target-writers.ts";
import type { Runtime } from "../../runtime.ts";
import type { Verdict } from "../../store/application.ts";
import type { Scratch, StoreSnapshot, TableReader, TableWriter } from "../../store/port.ts";
import { placeOf } from "../compare.ts";
import type { ProblemList } from "./report.ts";
import { counted } from "./report.ts";

export async function tryTypedTable(
  runtime: Runtime,
  snapshot: StoreSnapshot,
  target: Target,
  rows: TableReader,
  scratch: Scratch,
  problems: ProblemList,
): Promise<void> {
  const { name, version } = target.definition;
  const rivals = [...runtime.tables.targets.values()]
    .filter((other) => other.name === target.name)
    .map(({ definition }) => definition);
  // Only the highest version writes the table.
  if (
    [...rivals, writerOf(target.name, snapshot.state)].some(
      (other) => other?.name === name && other.version > version,
    )
  )
    return;
  const cause = { kind: "constraint", name } as const;
  const table = `table ${quote(target.name)}`;
  const causeOf = (error: unknown): string => {
    if (isStoreFailure(error)) throw error;
    return messageOf(target.failure(error).cause);
  };
  const lack = await target.page(snapshot, undefined, 0).then(() => undefined, causeOf);
  if (lack)
    return problems.add(
      cause,
      "",
      undefined,
      () =>
        `${table} of projection ${quote(name)} cannot be read (${lack}); run your migration first, or let this role select from it`,
    );

  let [differs, changesRows] = [false, false];
  try {
    // Wrong and stray rows come before missing ones.
    const mismatch = await first(mismatches(runtime.connection, snapshot, target, rows));
    [differs, changesRows] = [mismatch !== undefined, mismatch?.actual !== undefined];
  } catch (error) {
    // The trial below finds the row that cannot be mapped, or whose key is taken.
    differs = Boolean(causeOf(error));
  }
  const refusal = refusalOfTakeOver(target, snapshot.state, changesRows);
  if (refusal)
    return problems.add(
      cause,
      "",
      undefined,
      () => `projection ${quote(name)} could not take over ${table}: ${refusal}`,
    );
  if (!differs) return;

  const refuse = (key: Key, why: string): void =>
    problems.add(
      cause,
      "",
      key,
      (count) =>
        `${table} would refuse ${counted(count, "row")} of projection ${quote(name)}, which would halt. At key ${quote(key)}: ${why}; change the row or the table`,
    );
  const trial = await target.beginTrial(
    snapshot,
    [...runtime.tables.targets.values()].map((one) => one.name),
  );
  const taken = await scratch.createTable();
  try {
    for await (const page of pagesOf(rows)) {
      const wanted = page.flatMap((stored) => {
        try {
          const { expected, origin } = mapped(target, stored);
          return expected ? { values: expected, key: origin.key } : [];
        } catch (error) {
          refuse(placeOf(stored).key, messageOf(error));
          return [];
        }
      });
      while (wanted.length > 0) {
        const some = wanted.splice(0, target.maxRows);
        const verdicts = await trial.add(some.map(({ values }) => values));
        for (const [place, { key }] of some.entries()) {
          const why = verdicts[place]?.refusal ?? (await takeUnique(taken, verdicts[place]));
          if (why) refuse(key, why);
        }
      }
    }
  } finally {
    trial.close();
  }
}

/** Records a row's values in the unique indexes. Returns the refusal if an earlier row has one of them. */
async function takeUnique(
  taken: TableWriter,
  { unique = [] }: Verdict = {},
): Promise<string | undefined> {
  const ids = unique.map(({ index, values }) => sha256(JSON.stringify([index, values])));
  const clash = unique[(await taken.get(ids)).findIndex((found) => found !== undefined)];
  if (clash) return `another row has the same value in unique index ${quote(clash.index)}`;
  const putRows = ids.map((id) => ({ id, ...defaultScope, key: "", row: "" }));
  await taken.apply({ putRows, deleteRows: [], putEntries: [], deleteEntries: [], counts: [] });
  return undefined;
}
