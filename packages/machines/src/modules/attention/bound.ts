// While an owner is bound to an item, the binding's rights limit what that owner may do to the item
// as an external caller. An operation's traits say which rights it needs.

import { propertyOf } from "@foldwork/events";
import { type Binding, type Item, items, type Rows } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import type { CommandOperation, Operation } from "../../kernel/operation.ts";
import type { Traits } from "../../kernel/traits.ts";
import { bindingsOn } from "../bindings/lapses.ts";
import { claim } from "../items/queue.ts";
import type { Search } from "../items/ready.ts";
import { forbidden, requireLinkable, requireRight, requireUpdatable, rightsOf } from "./rights.ts";

/**
 * The owner's binding to an item. An active binding is preferred to a paused one, which has no
 * rights.
 */
export async function bindingOf(
  rows: Rows,
  owner: string,
  id: unknown,
): Promise<Binding | undefined> {
  const item = typeof id === "string" ? await rows.get(items, id) : undefined;
  if (!item?.bindings) return undefined;
  const own = (await bindingsOn(rows, item.id)).filter(({ target }) => target === owner);
  return own.find(({ status }) => status === "active") ?? own[0];
}

/** Whether the binding is active in one of the modes that the command lists. */
const hasModeFor = ({ status, mode }: Binding, { binding }: Traits): boolean =>
  status === "active" && typeof binding === "object" && binding.includes(mode);

/** Wraps an operation so that it does only what this owner's bindings allow. */
export function withinBindings(operation: Operation, owner: string): Operation {
  if (operation.searchesItems) return searchingAs(operation, owner);
  const { subject, createsItems } = operation;
  const reachesItems = subject === "item" || subject === "edge" || createsItems;
  if (operation.kind === "query" || !reachesItems) return operation;
  const run = async (ctx: CommandContext, input: unknown): Promise<unknown> => {
    if (subject === "edge") await requireMayLink(ctx.rows, owner, input);
    if (createsItems) await requireMayCreate(ctx.rows, owner, input);
    const command =
      subject === "item" ? await allowedOnItem(ctx.rows, owner, input, operation) : operation;
    return command.run(ctx, input);
  };
  return { ...operation, run };
}

/**
 * Wraps a search so that it also finds the items assigned to the owner, and skips the items that
 * the owner's bindings forbid claiming.
 */
function searchingAs(search: Operation, owner: string): Operation {
  async function allowsBound(rows: Rows, { id }: Item): Promise<boolean> {
    const binding = await bindingOf(rows, owner, id);
    return !binding || hasModeFor(binding, claim);
  }
  const narrowed = (input: unknown): Search => Object.assign({ allowsBound, owner }, input);
  if (search.kind === "query")
    return { ...search, run: (rows: Rows, input: unknown) => search.run(rows, narrowed(input)) };
  const { hasWork } = search;
  return {
    ...search,
    run: (ctx: CommandContext, input: unknown) => search.run(ctx, narrowed(input)),
    hasWork: hasWork && ((rows, input, faults) => hasWork(rows, narrowed(input), faults)),
  };
}

async function requireMayLink(rows: Rows, owner: string, edge: unknown): Promise<void> {
  const kind = propertyOf(edge, "kind");
  // A `blocks` edge changes nothing for the blocker.
  for (const end of kind === "blocks" ? ["to"] : ["from", "to"]) {
    const binding = await bindingOf(rows, owner, propertyOf(edge, end));
    if (!binding) continue;
    requireRight(binding, "link");
    requireLinkable(binding, kind);
  }
}

async function requireMayCreate(rows: Rows, owner: string, input: unknown): Promise<void> {
  for (const item of [propertyOf(input, "items") ?? propertyOf(input, "jobs") ?? input].flat()) {
    for (const parent of [propertyOf(item, "parent") ?? []].flat()) {
      const binding = await bindingOf(rows, owner, parent);
      if (binding) requireRight(binding, "createChild");
    }
  }
}

/**
 * Throws unless the owner's binding allows the command. Returns the command to run, which may be
 * its `ifMayNotClose`.
 */
async function allowedOnItem(
  rows: Rows,
  owner: string,
  input: unknown,
  command: CommandOperation,
): Promise<Pick<CommandOperation, "run">> {
  const { name, binding: needed, holderMay, ifMayNotClose } = command;
  if (needed === "ignored") return command;
  const binding = await bindingOf(rows, owner, propertyOf(input, "id"));
  if (!binding) return command;
  if (holderMay && (await rows.get(items, binding.itemId))?.lease?.owner === owner) return command;
  requireUpdatable(binding, propertyOf(input, "autoClose"));
  if (typeof needed === "string") requireRight(binding, needed);
  else if (!hasModeFor(binding, command)) {
    const why = binding.status === "active" ? `its mode is ${binding.mode}` : "it is paused";
    throw forbidden(binding, `may not use ${name}: ${why}`);
  }
  return ifMayNotClose && !rightsOf(binding).includes("close") ? ifMayNotClose : command;
}
