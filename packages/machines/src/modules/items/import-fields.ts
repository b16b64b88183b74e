import { completionSchema, sameJson } from "@foldwork/events";
import type { Item } from "@foldwork/projections";
import type { Base, Content, History } from "./import-history.ts";
import type { Conflict, Given, MergeOptions } from "./import-input.ts";
import { digestsOf, ownFields, type Parts, replaced, sidesOf } from "./import-parts.ts";
import { isPolicyMet, isTighter } from "./policy.ts";

export type Verdict = Pick<Conflict, "outcome" | "reason">;

/** A line that was never through an export of ours has no place for these fields. */
export function canSay({ origin, versions }: Given, name: string): boolean {
  return origin === undefined || versions !== undefined || !ownFields.some((one) => one === name);
}

/** A part that is still in conflict keeps the ancestor that it had, and the file's side unless the line has moved on. */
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

export function settle(winner: MergeOptions["winner"], isLater: boolean): Verdict {
  if (winner)
    return { outcome: winner === "theirs" ? "replaced" : "kept", reason: "that was asked for" };
  return isLater
    ? { outcome: "replaced", reason: "the file changed it later" }
    : { outcome: "left", reason: "it was changed both here and in the file" };
}

/** Why the file cannot have its way with this part, whoever changed it last. */
export function obstacleTo(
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

export function grouped(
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
