// Summarizes an owner's state: its leases, its active binding and its unread signals.

import type { BindingContext, Item, View } from "@foldwork/engine";
import { everyRow } from "./arguments.ts";

interface OwnerState {
  readonly held: readonly Item[];
  /** The items whose leases have expired, which anyone may claim. */
  readonly lapsed: readonly Item[];
  readonly binding?: BindingContext;
  /** The number of signals that the owner has not read. */
  readonly mail: number;
}

/** Returns the items leased to the owner, except jobs, whether or not the leases have expired. */
export async function leasesOf({ items }: Pick<View, "items">, owner: string): Promise<Item[]> {
  const leased: Item[] = [];
  for await (const item of everyRow((page) =>
    items.list({ owner, status: "in_progress", ...page }),
  ))
    if (item.job === undefined) leased.push(item);
  return leased;
}

export async function ownerStateOf(
  view: Pick<View, "items" | "attention" | "mailboxes">,
  owner: string,
): Promise<OwnerState> {
  const [leased, bindings, mailbox] = await Promise.all([
    leasesOf(view, owner),
    view.attention.list({ target: owner, status: "active", limit: 1 }),
    view.mailboxes.get(owner),
  ]);
  const [active] = bindings.rows;
  const lapsed = leased.filter(({ lease }) => Date.parse(lease?.expiresAt ?? "") <= Date.now());
  return {
    held: leased.filter((item) => !lapsed.includes(item)),
    lapsed,
    binding: active && (await view.attention.context(active.id)),
    mail: (mailbox?.pending?.count ?? 0) + (mailbox?.processing?.count ?? 0),
  };
}
