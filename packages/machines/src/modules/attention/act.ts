// The handle through which a target acts on its item. Each command is checked against the binding
// under the write lock.

import { field, type Link, propertiesOf, validateNow } from "@foldwork/events";
import type { Binding, Edge, Evidence, Item } from "@foldwork/projections";
import { z } from "zod";
import type { RevisionOptions } from "../../kernel/checks.ts";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type { RenewOptions, TokenOptions } from "../../kernel/lease.ts";
import {
  type CommandOperation,
  operation,
  query,
  withInputArgument,
} from "../../kernel/operation.ts";
import { asOfNow, recordExpiredPauses } from "../bindings/lapses.ts";
import { linkInput, link as linkItems } from "../edges/commands.ts";
import * as items from "../items/commands.ts";
import type {
  CloseOptions,
  CompletionInput,
  ItemPatch,
  NewEvidence,
  NewItem,
} from "../items/inputs.ts";
import { newEvidence } from "../items/inputs.ts";
import * as itemQueue from "../items/queue.ts";
import { release as releaseItem } from "../items/queue.ts";
import { loadBinding, reassign as reassignBinding } from "./commands.ts";
import { type BindingContext, contextOf, contextSchema } from "./context.ts";
import {
  forbidden,
  type Right,
  requireLinkable,
  requireRight,
  requireUpdatable,
  rightsOf,
} from "./rights.ts";

type Options = RevisionOptions & CommandOptions;
type Token = { readonly token?: number };

/**
 * Acts on a binding's item as its target. A call beyond the binding's rights throws `forbidden`.
 */
export interface BindingHandle {
  context(): Promise<BindingContext>;
  /** Adds evidence, with the target as its author. */
  addEvidence(evidence: Omit<NewEvidence, "author">, options?: Options): Promise<Evidence>;
  update(patch: Omit<ItemPatch, "cascade" | "group"> & Options, options?: Options): Promise<Item>;
  escalate(options: { completion: CompletionInput } & Options): Promise<Item>;
  release(options: Token & Options): Promise<Item>;
  renew(options: RenewOptions & Options): Promise<Item>;
  /**
   * Submits the claimed item for review. If the binding may `close`, an item that needs no review
   * is completed instead.
   */
  finish(options: TokenOptions & Pick<CloseOptions, "output"> & Options): Promise<Item>;
  block(options?: { reason?: string } & Token & Options): Promise<Item>;
  createChild(
    item: Omit<NewItem, "parent" | "blockedBy"> & CommandOptions,
    options?: CommandOptions,
  ): Promise<Item>;
  /**
   * Adds an edge. One end must be the bound item, and the kind must not be `blocks` or
   * `supersedes`.
   */
  link(edge: Link & CommandOptions, options?: CommandOptions): Promise<Edge>;
  /** Hands the item to another target, and returns the new binding. */
  reassign(options: { target: string } & Options): Promise<Binding>;
  /** Adds evidence of the kind `closure_request`, for someone who may close the item. */
  requestClosure(options?: { reason?: string } & Options): Promise<Evidence>;
  close(options?: Omit<CloseOptions, "force" | "cascade"> & Options): Promise<Item>;
}

type Given = Record<string, unknown>;

const onItem = ({ itemId }: Binding, given: Given): Given => ({ ...given, id: itemId });

const { expectedRevision } = field;
const byBinding = { bindingId: field.id };

export const context = query({
  name: "attention.act.context",
  summary: "Show the context of an active binding",
  args: ["bindingId"],
  input: z.strictObject(byBinding),
  output: contextSchema,
  async run(rows, { bindingId: id }) {
    const binding = (await asOfNow(rows))(await loadBinding(rows, { id }));
    requireRight(binding, "context");
    return contextOf(rows, binding);
  },
});

export const addEvidence = {
  ...handleCommand("addEvidence", items.addEvidence, {
    fields: { expectedRevision, evidence: newEvidence.omit({ author: true }).loose().prefault({}) },
    buildInput: (binding, given) =>
      onItem(binding, {
        ...given,
        evidence: { ...propertiesOf(given.evidence), author: binding.target },
      }),
  }),
  args: ["bindingId", "evidence"],
};

export const update = withInputArgument(
  handleCommand("update", items.update, {
    forbiddenKeys: ["id", "cascade", "group"],
    buildInput(binding, given) {
      requireUpdatable(binding, given.autoClose);
      return onItem(binding, given);
    },
  }),
);
export const escalate = handleCommand("escalate", items.escalate, { forbiddenKeys: ["id"] });
export const release = handleCommand("release", releaseItem, { forbiddenKeys: ["id", "force"] });
export const renew = handleCommand("renew", itemQueue.renew, { forbiddenKeys: ["id"] });
export const finish = handleCommand("finish", itemQueue.finish, {
  forbiddenKeys: ["id"],
  substitute: (binding) => (rightsOf(binding).includes("close") ? undefined : itemQueue.submit),
});
export const block = handleCommand("block", items.block, {
  forbiddenKeys: ["id", "force", "cascade"],
});
export const close = handleCommand("close", items.close, {
  forbiddenKeys: ["id", "force", "cascade"],
});

export const reassign = handleCommand("reassign", reassignBinding, {
  forbiddenKeys: ["id"],
  buildInput: ({ id }, given) => ({ ...given, id }),
});

export const createChild = withInputArgument(
  handleCommand("createChild", items.create, {
    summary: "Create a child of the item",
    forbiddenKeys: ["parent", "blockedBy"],
    buildInput: ({ itemId }, given) => ({ ...given, parent: itemId }),
  }),
);

export const link = withInputArgument(
  handleCommand("link", linkItems, {
    summary: "Link the item to another",
    fields: {
      ...linkInput.shape,
      from: field.id.describe("one end"),
      to: field.id.describe("the other"),
    },
    buildInput(binding, given) {
      requireLinkable(binding, given.kind);
      if (given.from === binding.itemId || given.to === binding.itemId) return given;
      throw forbidden(binding, "may link only its own item");
    },
  }),
);

export const requestClosure = handleCommand("requestClosure", items.addEvidence, {
  summary: "Ask for the item to be closed",
  fields: { expectedRevision, reason: field.reason.nullish() },
  forbiddenKeys: ["id"],
  buildInput: (binding, { reason, ...given }) =>
    onItem(binding, {
      ...given,
      evidence: { kind: "closure_request", text: reason, author: binding.target },
    }),
});

interface HandleCommandOptions<Command> {
  /** Returns a substitute command with the same input, if the binding may not run the original. */
  substitute?(binding: Binding): Command | undefined;
  readonly summary?: string;
  /** Input keys that the caller may not pass, because the binding sets or forbids them. */
  readonly forbiddenKeys?: readonly string[];
  /** The input fields. By default, the wrapped command's fields without the forbidden keys. */
  readonly fields?: z.ZodRawShape;
  /** Builds the wrapped command's input. By default, adds the item's id. */
  buildInput?(binding: Binding, given: Given): Given;
}

/** Wraps a command as a method of the handle, which only a binding with `right` may call. */
function handleCommand<Valid, Result>(
  right: Right,
  command: CommandOperation<Valid, Result>,
  {
    summary = command.summary,
    forbiddenKeys = [],
    fields,
    buildInput = onItem,
    substitute,
  }: HandleCommandOptions<CommandOperation<Valid, Result>>,
): CommandOperation<{ bindingId: string } & Given, Result> {
  const name = `attention.act.${right}`;
  const allowed = Object.entries(
    command.input instanceof z.ZodObject ? command.input.shape : {},
  ).filter(([key]) => !forbiddenKeys.includes(key));
  return operation({
    name,
    kind: "command",
    right: "work",
    subject: "binding",
    repeatable: command.repeatable,
    summary: `${summary}, as a binding's target`,
    args: ["bindingId"],
    // The schema is loose so that `run` sees a forbidden key, and refuses it as `forbidden`.
    input: z.looseObject({ ...(fields ?? Object.fromEntries(allowed)), ...byBinding }),
    output: command.output,
    cli: { names: command.cli?.names },
    async run(ctx, { bindingId, ...given }) {
      await recordExpiredPauses(ctx);
      const binding = await loadBinding(ctx.rows, { id: bindingId });
      requireRight(binding, right);
      const key = forbiddenKeys.find((one) => given[one] !== undefined);
      if (key) throw forbidden(binding, `may not give ${key} to ${right}`);
      return (substitute?.(binding) ?? command).run(
        ctx,
        validateNow(command.input, buildInput(binding, given), name),
      );
    },
  });
}
