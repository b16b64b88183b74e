// The store remembers which code each of the user's tables was folded by, so that a reducer that
// changes under the same version is noticed. One fingerprint is the table's owner. Other code may
// still fold into the table, as in a rolling deploy, but then marks its rows as mixed in the same
// commit. `admin/code-changes.ts` decides who the owner is, and checks mixed rows.
import { hostname } from "node:os";
import { propertyOf } from "@foldwork/events";
import {
  builtInProjections,
  type Definition,
  type Index,
  isBuiltInName,
  itemWords,
} from "@foldwork/projections";
import { sha256 } from "../log/chain.ts";
import type { CatalogEntry, State, Transaction } from "../store/port.ts";

const fact = "fingerprints";

export interface Fingerprint {
  /** A digest of the events, and the settings of each index. No bundler changes these. */
  readonly shape: readonly string[];
  /** A digest of the shape and of the text of the functions. */
  readonly code: string;
}

/** What the store knows of one table. `shape` is the table's as it was built, and `code` is its owner's. */
export interface Provenance extends Fingerprint {
  /** Whether the rows are known to be the owner's fold. A fold by other code turns "checking" back to "mixed". */
  readonly rows: "current" | "mixed" | "checking";
  /** The last few owners before this one. */
  readonly older?: readonly string[];
  /** Until this time other code may be running, so a process of the owner shows that it is alive. */
  readonly contestedUntilMs?: number;
  readonly holder?: { readonly id: string; readonly untilMs: number };
  /** Set for a version that was built beside another, until an application that has it sends a command. */
  readonly isAhead?: true;
}

type Versioned = Pick<CatalogEntry, "name" | "version">;
type Provenances = Readonly<Record<string, Provenance | undefined>>;

const keyOf = ({ name, version }: Versioned): string => `${name}@${version}`;
const digestLength = 16;
const digestOf = (parts: unknown): string => sha256(JSON.stringify(parts)).slice(0, digestLength);
const fingerprints = new WeakMap<Definition, Fingerprint | undefined>();

export function signatureOf({ name, countedParts, reaches }: Index): string {
  return `${name}:${countedParts}:${reaches.length}`;
}

/** A built-in projection has no fingerprint, since a release raises its version. */
export function fingerprintOf(definition: Definition): Fingerprint | undefined {
  if (!fingerprints.has(definition))
    fingerprints.set(
      definition,
      [...builtInProjections, itemWords].includes(definition) ? undefined : compute(definition),
    );
  return fingerprints.get(definition);
}

function compute({ name, options, indexes, reducers, layout }: Definition): Fingerprint {
  const copies = layout.parts
    .slice(0, -1)
    .map(({ prefix, definition }) => ({ prefix, ...compute(definition) }));
  const handled = [...reducers].sort(([a], [b]) => (a < b ? -1 : 1));
  const shape = [
    digestOf([
      ...handled.map(([type, { event }]) => [type, event.version]),
      ...copies.map((copy) => [copy.prefix, copy.shape[0]]),
    ]),
    ...indexes.map(signatureOf).sort(),
  ];
  const functions = [
    options.initial,
    options.table?.row,
    options.search,
    ...copies.map(({ code }) => code),
    ...Object.values(options.indexes ?? {}).map(
      (index) => propertyOf(index, "by") ?? propertyOf(index, "each") ?? index,
    ),
    ...handled.flatMap(([, { key, keys, where, lookup = {}, reduce, event }]) => [
      key,
      keys,
      where,
      ...Object.values(lookup).map(([, keyOf]) => keyOf),
      reduce,
      ...Object.values(event.upcast),
    ]),
  ];
  // The functions of a family of records are Foldwork's own.
  return { shape, code: digestOf([shape, isBuiltInName(name) ? [] : functions.map(String)]) };
}

export function isSameShape(a: Fingerprint, b: Fingerprint): boolean {
  return a.shape.length === b.shape.length && a.shape.every((part, at) => part === b.shape[at]);
}

/** The fact is a digest and then JSON. A damaged one counts as none, so each table is checked against the log again. */
function parse(text = ""): Provenances {
  const [digest, json] = [text.slice(0, digestLength), text.slice(digestLength)];
  return digest === digestOf(json) ? JSON.parse(json) : {};
}

let lastParsed: { text: string | undefined; all: Provenances } = { text: undefined, all: {} };

export function provenanceOf({ facts }: State, table: Versioned): Provenance | undefined {
  const text = facts[fact];
  if (text !== lastParsed.text) lastParsed = { text, all: parse(text) };
  return lastParsed.all[keyOf(table)];
}

/** Changes a table's provenance. `change` returns `undefined` to forget it. */
export async function changeProvenance(
  transaction: Transaction,
  table: Versioned,
  change: (before: Provenance | undefined) => Provenance | undefined,
): Promise<void> {
  // Read the fact again, since this transaction may have changed it.
  const all = parse(await transaction.fact(fact));
  const json = JSON.stringify({ ...all, [keyOf(table)]: change(all[keyOf(table)]) });
  if (json !== JSON.stringify(all)) await transaction.setFact(fact, digestOf(json) + json);
}

/** Whether a process that runs the owner's code has lately shown that it is alive. */
export function hasLiveOwner({ holder }: Provenance, { nowMs }: State): boolean {
  if (!holder || holder.untilMs <= nowMs) return false;
  const [host, pid] = holder.id.split(":");
  try {
    // Signal 0 only asks whether the process exists.
    return host !== hostname() || process.kill(Number(pid), 0);
  } catch (error) {
    return propertyOf(error, "code") !== "ESRCH";
  }
}

const maxOlder = 8;

/** Returns `before` with this code as its owner. */
export function ownedBy(code: string, before: Provenance): Provenance {
  if (before.code === code) return before;
  const older = [before.code, ...(before.older ?? []).filter((one) => one !== code)].slice(
    0,
    maxOlder,
  );
  return { ...before, code, older, holder: undefined, rows: "mixed" };
}

/** Records that this code has created the projection's table, or has rebuilt it from the start. */
export async function noteBuilt(transaction: Transaction, definition: Definition): Promise<void> {
  const own = fingerprintOf(definition);
  if (!own) return;
  const { state } = transaction;
  const versions = state.catalog.filter(({ name, shadow }) => name === definition.name && !shadow);
  const isNewVersion =
    versions.length > 0 && versions.every(({ version }) => version !== definition.version);
  await changeProvenance(transaction, definition, (before) => {
    if (!before) return { ...own, rows: "current", isAhead: isNewVersion || undefined };
    if (before.code !== own.code && hasLiveOwner(before, state))
      return { ...before, shape: own.shape, rows: "mixed" };
    return { ...ownedBy(own.code, before), shape: own.shape, rows: "current" };
  });
}

/**
 * Records that this code has moved the table's checkpoint. `sawEvents` says whether that was past
 * an event that it folds, and `isDeployed` whether an application runs it.
 */
export function noteFolded(
  transaction: Transaction,
  definition: Definition,
  { sawEvents, isDeployed }: { sawEvents: boolean; isDeployed: boolean },
): Promise<void> | undefined {
  const own = fingerprintOf(definition);
  const known = own && provenanceOf(transaction.state, definition);
  if (!own || !known) return undefined;
  const mixes =
    known.code !== own.code && known.rows !== "mixed" && (sawEvents || !isSameShape(known, own));
  if (!mixes && !(isDeployed && known.isAhead)) return undefined;
  return changeProvenance(
    transaction,
    definition,
    (before) =>
      before && {
        ...before,
        rows: mixes && before.code !== own.code ? "mixed" : before.rows,
        isAhead: isDeployed ? undefined : before.isAhead,
      },
  );
}
