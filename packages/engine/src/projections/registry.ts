// Matches projections' definitions to their stored tables in the catalog.

import { FoldworkError, quote } from "@foldwork/events";
import {
  type AnyProjection,
  builtInProjections,
  type Definition,
  definitionOf,
  isBuiltInName,
  itemWords,
  reports,
} from "@foldwork/projections";
import { parseFact } from "../store/facts.ts";
import type { Application, CatalogEntry, StubbedLog, Transaction } from "../store/port.ts";
import { Target } from "./target.ts";

/** The projections that this engine has the code for. */
export class ProjectionRegistry {
  readonly all: readonly Definition[];
  readonly #byIdentity: ReadonlySet<Definition>;

  constructor(users: readonly AnyProjection[], generated: readonly AnyProjection[] = []) {
    const own = [...new Set(users)].map(definitionOf);
    const reserved = own.find(({ name }) => isBuiltInName(name));
    if (reserved) throw misnamed(reserved, "has a name that is reserved for a built-in module");
    this.all = [...builtInProjections, ...generated].map(definitionOf).concat(own);
    for (const projection of this.all) checkName(projection, this.all);
    for (const projection of own) checkLookups(projection);
    this.#byIdentity = new Set(this.all);
  }

  resolve(projection: Definition): Definition {
    if (this.#byIdentity.has(projection)) return projection;
    const known = this.all.find((other) => isSame(other, projection));
    if (known) return known;
    throw new FoldworkError(
      "invalid_input",
      `projection ${quote(projection.name)} version ${projection.version} is not known to this engine; pass it${projection.name.startsWith("records.") ? "s family in `records`" : ""} to openEngine`,
    );
  }

  named(names: readonly string[]): Definition[] {
    const missing = names.find((name) => !this.all.some((known) => known.name === name));
    if (missing === undefined) return this.all.filter((known) => names.includes(known.name));
    const choices = [...new Set(this.all.map((known) => known.name))].join(", ");
    throw new FoldworkError(
      "not_found",
      `there is no definition of projection ${quote(missing)}; pass it to openEngine, or in the command's --config. Known are: ${choices}`,
    );
  }
}

export type Targets = ReadonlyMap<Definition, Target>;

export function targetsOf(
  definitions: readonly Definition[],
  application: Application,
  onlyOwnDialect = false,
): Targets {
  const targets = definitions
    .filter(
      ({ options: { table } }) => table && (!onlyOwnDialect || application.describe(table.target)),
    )
    .map((one) => new Target(one, application));
  for (const { name, definition } of targets) {
    const rival = targets.find(
      (other) => other.name === name && other.definition.name !== definition.name,
    );
    if (rival) {
      const both = `${quote(definition.name)} and ${quote(rival.definition.name)}`;
      throw new FoldworkError(
        "invalid_input",
        `projections ${both} both write the table ${quote(name)}`,
      );
    }
  }
  return new Map(targets.map((target) => [target.definition, target]));
}

type Versioned = Pick<CatalogEntry, "name" | "version">;

export function isSame(a: Versioned, b: Versioned): boolean {
  return a.name === b.name && a.version === b.version;
}

export function liveEntry(
  catalog: readonly CatalogEntry[],
  projection: Versioned,
): CatalogEntry | undefined {
  return catalog.find((entry) => !entry.shadow && isSame(entry, projection));
}

/**
 * Points a projection's SQL view at its highest version. `catalog` must already include the change.
 * A projection with a typed table gets no view, since the two could have the same name.
 */
export function updateView(
  transaction: Transaction,
  catalog: readonly CatalogEntry[],
  { name, options }: Definition,
): Promise<void> {
  if (options.table || name === itemWords.name) return transaction.setView(name, undefined);
  const versions = catalog.filter((entry) => !entry.shadow && entry.name === name);
  return transaction.setView(name, versions.sort((a, b) => b.version - a.version)[0]);
}

/**
 * What a process must know about a projection, whose code it may lack, before it removes or redacts
 * events.
 */
interface Folding {
  readonly types: readonly string[];
  readonly followsCompaction: boolean;
}

const foldingFact = ({ name, version }: Versioned): string => `folding:${name}@${version}`;

export async function recordFolding(
  transaction: Transaction,
  definition: Definition,
): Promise<void> {
  if (builtInProjections.some((builtIn) => isSame(builtIn, definition))) return;
  const { layout, options } = definition;
  const folding: Folding = {
    types: [...layout.events.keys()],
    followsCompaction: options.followsCompaction ?? false,
  };
  const [name, text] = [foldingFact(definition), JSON.stringify(folding)];
  if ((await transaction.fact(name)) !== text) await transaction.setFact(name, text);
}

/**
 * Returns the stored `Folding` of a projection. Format 1 did not record it, so it is `undefined`
 * for a table that has not been written since the migration.
 */
export async function foldingOf(log: StubbedLog, entry: Versioned): Promise<Folding | undefined> {
  return parseFact((await log.fact(foldingFact(entry))) ?? "null") ?? undefined;
}

function checkName(projection: Definition, all: readonly Definition[]): void {
  const { name } = projection;
  for (const other of all) {
    if (other === projection || other.name.toLowerCase() !== name.toLowerCase()) continue;
    // In SQLite, two names that differ only in case would share one view.
    if (other.name !== name || isSame(other, projection))
      throw misnamed(projection, "has the same name as another");
  }
}

/** A definition cannot reach itself, but it can reach one with its name, as an earlier link of its own chain of `on`. */
function checkLookups({ name, layout }: Definition): void {
  const all = layout.parts.map(({ definition }) => definition);
  const refuse = (problem: string): FoldworkError =>
    new FoldworkError("invalid_input", `projection ${quote(name)} ${problem}`);
  const cyclic = all.find((one) =>
    one.layout.parts.slice(0, -1).some(({ definition }) => definition.name === one.name),
  );
  if (cyclic) throw refuse(`has a cycle of lookups: ${quote(cyclic.name)} leads back to itself`);
  const twice = all.find((one) => all.some((other) => other !== one && isSame(other, one)));
  if (twice) throw refuse(`looks up two definitions of ${quote(twice.name)}; use one`);
}

function misnamed({ name }: Definition, problem: string): FoldworkError {
  return new FoldworkError("invalid_input", `projection ${quote(name)} ${problem}; rename it`);
}

/**
 * False for a rebuild's shadow table, for telemetry, which is not folded from the log, and for the
 * index of items' words, which only a search keeps up.
 */
export function isLiveProjection({ shadow, name }: CatalogEntry): boolean {
  return !shadow && name !== reports.name && name !== itemWords.name;
}
