// Decides which of an item's parts an imported line may change, and resolves the conflicts.

import { completionSchema, sameJson } from "@foldwork/events";
import type { Item } from "@foldwork/projections";
import type { Base, Content, History } from "./import-history.ts";
import type { Conflict, ImportLine, MergeOptions } from "./import-input.ts";
import { digestsOf, ownFields, type Parts, replaced, sidesOf } from "./import-parts.ts";
import { isPolicyMet, isTighter } from "./policy.ts";

export type Verdict = Pick<Conflict, "outcome" | "reason">;

/**
 * Whether the line can express this part, so that a missing value means the default. An external
 * tracker's line has no `ownFields` unless it came from a Foldwork export.
 */
export function canExpress({ origin, versions }: ImportLine, name: string): boolean {
  return origin === undefined || versions !== undefined || !ownFields.some((one) => one === name);
}

/**
 * Carries unresolved conflicts into this merge. Each such part keeps the ancestor that it had. The
 * part also keeps the file's recorded value if the line predates the conflict and has not changed
 * the part.
 */
export function withOpenConflicts(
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

/** Resolves a part that both sides changed. `isLater` means that the file's change is newer. */
export function resolveConflict(winner: MergeOptions["winner"], isLater: boolean): Verdict {
  if (winner)
    return { outcome: winner === "theirs" ? "replaced" : "kept", reason: "that was asked for" };
  return isLater
    ? { outcome: "replaced", reason: "the file changed it later" }
    : { outcome: "left", reason: "it was changed both here and in the file" };
}

/** Returns a verdict if the import may not change this part, whichever side changed it last. */
export function vetoOf(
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

/** Returns one conflict for each distinct verdict, listing the parts that share the verdict. */
export function groupConflicts(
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
