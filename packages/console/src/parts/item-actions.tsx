// The actions that move an item on. Each is offered only where it can work.
import type { Explanation, Item, JobStep } from "@foldwork/engine";
import { redactedText } from "@foldwork/events";
import type { JSX } from "preact";
import { useScene } from "../scene.ts";
import { counted } from "../words.ts";
import { Act, jsonOf, payloadField, reasonField, type Subject } from "./action.tsx";

export function itemSubject(item: Item): Subject<Item> {
  return {
    noun: "item",
    name: item.title,
    row: item,
    read: ({ items }) => items.get(item.id),
    essenceOf({ revision, updatedAt, lease, readySince, dependents, bindings, slot, ...rest }) {
      // A job goes from claim to claim by itself, and an operator must be able to stop it meanwhile.
      const isUnderWay =
        rest.job !== undefined && (rest.status === "open" || rest.status === "in_progress");
      const { title, description, input, priority, labels, unwinding, rejection } = rest;
      return isUnderWay
        ? [title, description, input, priority, labels, unwinding?.status, rejection]
        : [rest, lease?.token];
    },
  };
}

export const guardOf = ({ revision }: Item): { expectedRevision: number } => ({
  expectedRevision: revision,
});

interface Props {
  readonly item: Item;
  readonly why: Explanation;
  readonly steps: readonly JobStep[];
}

export function ItemActions({ item, why, steps }: Props): JSX.Element {
  const { id, status, lease, job, waitingOn } = item;
  const { name, role } = useScene().caller;
  const about = { on: itemSubject(item), isHolder: lease?.owner === name };
  const isLive = item.closedAt === null;
  const isOpenItem = status === "open" && job === undefined;
  const { counted: confirmers = [], needed = 0 } = why.confirmations ?? {};
  const mayConfirm =
    status === "in_review" || (isOpenItem && item.rejection === null && confirmers.length < needed);
  const mayComplete =
    (isOpenItem || status === "in_review") &&
    needed <= confirmers.length &&
    Object.values(waitingOn).every((count) => count === 0);
  const holding = (now: Item): object => ({
    ...guardOf(now),
    ...(now.lease && (role === "admin" ? { force: true } : { token: now.lease.token })),
  });
  const note = lease ? `${lease.owner} holds this item, and will lose its lease.` : undefined;
  const awaited = steps.findLast((step) => step.kind === "waitFor" && step.status === "waiting");
  return (
    <>
      {(status === "failed" || status === "cancelled") && !(job && item.title === redactedText) && (
        <Act
          {...about}
          label="Retry"
          operation="items.reopen"
          run={({ items }, _, now) => items.reopen(id, guardOf(now))}
        />
      )}
      {status === "failed" && (
        <Act
          {...about}
          label="Dismiss"
          operation="items.dismiss"
          note="It becomes cancelled, and is no longer a problem."
          fields={[reasonField]}
          run={({ items }, { reason }, now) => items.dismiss(id, { ...guardOf(now), reason })}
        />
      )}
      {mayConfirm && !(needed > 0 && confirmers.includes(name ?? "")) && (
        <Act
          {...about}
          label="Confirm"
          operation="items.confirm"
          fields={[{ name: "text", label: "Note" }]}
          run={async ({ items }, { text }, now) => {
            const confirmed = await items.confirm(id, { owner: name ?? "", text }, guardOf(now));
            if (confirmed.closedAt) return confirmed;
            const policy = policyOf(confirmed, await items.explain(id).catch(() => why));
            return `Your confirmation was recorded, but the item is not complete. ${policy ?? ""}`;
          }}
        />
      )}
      {status === "in_review" && (
        <Act
          {...about}
          label="Reject"
          operation="items.reject"
          fields={[{ ...reasonField, required: true }]}
          run={({ items }, { reason = "" }, now) => items.reject(id, { ...guardOf(now), reason })}
        />
      )}
      {mayComplete && (
        <Act
          {...about}
          label="Complete"
          operation="items.close"
          run={({ items }, _, now) => items.close(id, guardOf(now))}
        />
      )}
      {isLive && job !== undefined && !item.unwinding && (
        <Act
          {...about}
          label="Signal"
          operation="jobs.signal"
          fields={[
            {
              name: "signal",
              label: "Name",
              required: true,
              value: awaited?.signal ?? awaited?.name,
            },
            payloadField,
          ]}
          run={async ({ jobs }, { signal = "", payload }) =>
            jobs.signal(id, signal, jsonOf(payload))
          }
        />
      )}
      {status === "blocked" && !steps.some(needsRepair) && (
        <Act
          {...about}
          label="Unblock"
          operation="items.unblock"
          run={({ items }, _, now) => items.unblock(id, guardOf(now))}
        />
      )}
      {isLive && status !== "blocked" && (
        <Act
          {...about}
          label="Hold"
          operation="items.block"
          note={note}
          fields={[reasonField]}
          run={({ items }, { reason }, now) => items.block(id, { ...holding(now), reason })}
        />
      )}
      {isLive && item.unwinding?.status !== "cancelled" && (
        <Act
          {...about}
          label="Cancel"
          operation="items.close"
          note={note}
          fields={[reasonField]}
          run={({ items }, { reason }, now) =>
            items.close(id, { ...holding(now), reason, status: "cancelled" })
          }
        />
      )}
    </>
  );
}

export const needsRepair = ({ status, undo }: JobStep): boolean =>
  status === "repair_required" || undo === "repair_required";

/** Says how far an item's completion policy is met, and who is missing. */
export function policyOf(
  { completion, confirmedBy }: Item,
  { confirmations }: Explanation,
): string | undefined {
  if (!confirmations) return undefined;
  const { counted: owners, needed } = confirmations;
  const who =
    completion.kind === "quorum"
      ? `${counted(needed - owners.length, "more owner")} who never claimed it`
      : completion.kind === "supervisor"
        ? completion.key
        : `an owner named ${completion.kind}:…`;
  const others = confirmedBy.filter((owner) => !owners.includes(owner));
  return [
    `Policy ${completion.kind}: ${owners.length} of ${needed}${owners.length > 0 ? `, by ${owners.join(", ")}` : ""}.`,
    owners.length < needed && `Missing: ${who}.`,
    others.length > 0 && `Not counted: ${others.join(", ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
