import type { Item, JobStep } from "@foldwork/engine";
import type { JSX } from "preact";
import { useScene } from "../scene.ts";
import { Act, jsonOf, payloadField, reasonField } from "./action.tsx";

/** The buttons for the actions that the item's current state allows. */
export function ItemActions({
  item,
  steps,
}: {
  item: Item;
  steps: readonly JobStep[];
}): JSX.Element {
  const { id, status, lease, job } = item;
  const { name, role } = useScene().caller;
  const about = { on: item.title, holder: lease?.owner };
  const isLive = item.closedAt === null;
  const isOpenItem = status === "open" && job === undefined;
  const held = lease && (role === "admin" ? { force: true } : { token: lease.token });
  const awaited = steps.findLast((step) => step.kind === "waitFor" && step.status === "waiting");
  return (
    <div class="actions">
      {(status === "failed" || status === "cancelled") && (
        <Act
          {...about}
          label="Retry"
          operation="items.reopen"
          run={({ items }) => items.reopen(id)}
        />
      )}
      {(status === "in_review" || (isOpenItem && item.completion.kind !== "self")) && (
        <Act
          {...about}
          label="Confirm"
          operation="items.confirm"
          fields={[{ name: "text", label: "Note" }]}
          run={({ items }, { text }) => items.confirm(id, { owner: name ?? "", text })}
        />
      )}
      {status === "in_review" && (
        <Act
          {...about}
          label="Reject"
          operation="items.reject"
          fields={[{ ...reasonField, required: true }]}
          run={({ items }, { reason = "" }) => items.reject(id, { reason })}
        />
      )}
      {isOpenItem && (
        <Act
          {...about}
          label="Complete"
          operation="items.close"
          run={({ items }) => items.close(id)}
        />
      )}
      {isLive && job !== undefined && (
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
      {status === "blocked" && (
        <Act
          {...about}
          label="Unblock"
          operation="items.unblock"
          run={({ items }) => items.unblock(id)}
        />
      )}
      {isLive && status !== "blocked" && (
        <Act
          {...about}
          label="Hold"
          operation="items.block"
          fields={[reasonField]}
          run={({ items }, { reason }) => items.block(id, { ...held, reason })}
        />
      )}
      {isLive && (
        <Act
          {...about}
          label="Cancel"
          operation="items.close"
          fields={[reasonField]}
          run={({ items }, { reason }) => items.close(id, { ...held, reason, status: "cancelled" })}
        />
      )}
    </div>
  );
}
