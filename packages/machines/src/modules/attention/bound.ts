// While an owner is bound to an item, the binding's rights apply to what it does to that item from outside.

import { propertyOf } from "@foldwork/events";
import { type Binding, type Item, items, type Rows } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import type { CommandOperation, Operation } from "../../kernel/operation.ts";
import { bindingsOn } from "../bindings/lapses.ts";
import { submit } from "../items/queue.ts";
import type { Search } from "../items/ready.ts";
import {
  forbidden,
  type Right,
  requireLinkable,
  requireRight,
  requireUpdatable,
  rightsOf,
} from "./rights.ts";

/** The right that each command on an item takes. */
const rightsByCommand: Readonly<Record<string, Right>> = {
  "items.addEvidence": "addEvidence",
  "items.comment": "addEvidence",
  "items.update": "update",
  "items.escalate": "escalate",
  "items.block": "block",
  "items.close": "close",
  "items.renew": "renew",
  "items.finish": "finish",
  "items.submit": "finish",
  "items.fail": "finish",
};

/** The modes that allow each command for which a handle has no method. */
const modesByCommand: Readonly<Record<string, readonly Binding["mode"][]>> = {
  "items.claim": ["pursue"],
  "items.confirm": ["review", "falsify", "judge"],
  "items.reject": ["review", "falsify", "judge"],
};

const searches = /^(items\.(ready|readyCount|unblocking|claimNext|claimMany)|jobs\.claim)$/;

/** An active one comes before a paused one, which has no rights. */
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

const allows = ({ status, mode }: Binding, command: string): boolean =>
  status === "active" && (modesByCommand[command]?.includes(mode) ?? false);

/** The operation as this owner may use it. */
export function withinBindings<Own extends Operation>(operation: Own, owner: string): Own {
  if (searches.test(operation.name)) return searchingAs(operation, owner);
  const command: Operation = operation;
  if (command.kind === "query" || !/^(items|edges|jobs)\./.test(command.name)) return operation;
  const run = async (ctx: CommandContext, input: unknown): Promise<unknown> =>
    (await permitted(ctx.rows, command, owner, input)).run(ctx, input);
  return { ...operation, run };
}

/** Finds the items assigned to the owner too, and passes over the items that the owner's bindings keep it from claiming. */
function searchingAs<Own extends Operation>(operation: Own, owner: string): Own {
  async function allowsBound(rows: Rows, { id }: Item): Promise<boolean> {
    const binding = await bindingOf(rows, owner, id);
    return !binding || allows(binding, "items.claim");
  }
  const narrowed = (input: unknown): Search => Object.assign({ allowsBound, owner }, input);
  const search: Operation = operation;
  if (search.kind === "query")
    return { ...operation, run: (rows: Rows, input: unknown) => search.run(rows, narrowed(input)) };
  const { hasWork } = search;
  const claim: Pick<CommandOperation, "run" | "hasWork"> = {
    run: (ctx, input) => search.run(ctx, narrowed(input)),
    hasWork: hasWork && ((rows, input, faults) => hasWork(rows, narrowed(input), faults)),
  };
  return { ...operation, ...claim };
}

/** Gives the command to run, which for a binding that may not close is `submit` in place of `finish`. */
async function permitted(
  rows: Rows,
  command: CommandOperation,
  owner: string,
  input: unknown,
): Promise<Pick<CommandOperation, "run">> {
  const { name, args } = command;
  const boundTo = (id: unknown): Promise<Binding | undefined> => bindingOf(rows, owner, id);
  const kind = propertyOf(input, "kind");
  for (const end of name.startsWith("edges.") ? ["from", "to"] : []) {
    // A `blocks` edge changes nothing for the blocker.
    const binding =
      kind === "blocks" && end === "from" ? undefined : await boundTo(propertyOf(input, end));
    if (!binding) continue;
    requireRight(binding, "link");
    requireLinkable(binding, kind);
  }
  for (const made of [propertyOf(input, "items") ?? propertyOf(input, "jobs") ?? input].flat()) {
    for (const parent of [propertyOf(made, "parent") ?? []].flat()) {
      const binding = await boundTo(parent);
      if (binding) requireRight(binding, "createChild");
    }
  }

  // Whatever its binding, an owner can give an item back.
  if (args?.[0] !== "id" || name === "items.release") return command;
  const binding = await boundTo(propertyOf(input, "id"));
  if (!binding) return command;
  // A holder can always leave a note for the next.
  if (name === "items.comment" && (await rows.get(items, binding.itemId))?.lease?.owner === owner)
    return command;
  requireUpdatable(binding, propertyOf(input, "autoClose"));
  const right = rightsByCommand[name];
  if (right) requireRight(binding, right);
  else if (!allows(binding, name)) {
    const why = binding.status === "active" ? `its mode is ${binding.mode}` : "it is paused";
    throw forbidden(binding, `may not use ${name}: ${why}`);
  }
  return name === "items.finish" && !rightsOf(binding).includes("close") ? submit : command;
}
