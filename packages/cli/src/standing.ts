// Where an owner stands: what it holds, what it is bound to, and what has come for it.

import type { BindingContext, Item, View } from "@foldwork/engine";

export interface Standing {
  readonly held: readonly Item[];
  /** Its leases that have run out, which anyone may now claim. */
  readonly lapsed: readonly Item[];
  readonly binding?: BindingContext;
  /** How many signals it has not read. */
  readonly mail: number;
}

/** The owner's leases on items that are no jobs, whether or not they have run out. */
export async function leasesOf({ items }: Pick<View, "items">, owner: string): Promise<Item[]> {
  const { rows } = await items.list({ owner, status: "in_progress" });
  return rows.filter(({ job }) => job === undefined);
}

export async function standingOf(
  view: Pick<View, "items" | "attention" | "mailboxes">,
  owner: string,
): Promise<Standing> {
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
