import type { Affected, Binding, BindingContext } from "@foldwork/engine";
import { type Presentation, type Printer, printLine } from "../derive/run.ts";
import { counted } from "../text.ts";

const binding: Printer<Binding> = {
  noun: "binding",
  columns: {
    id: (binding) => binding.id,
    target: (binding) => binding.target,
    item: (binding) => binding.itemId,
    mode: (binding) => binding.mode,
    status: (binding) => binding.status,
    until: (binding) => binding.pausedUntil,
  },
  show(binding, { out }) {
    const { id, itemId: item, target, status, mode, authority, context, revision } = binding;
    return out.fields(binding, {
      ...{ id, item, target, status, until: binding.pausedUntil },
      "superseded by": binding.supersededBy,
      ...{ mode, authority },
      context: `${counted(context.maxChars, "character")}, ${context.includeParents ? "with" : "without"} parents`,
      ...{ created: binding.createdAt, updated: binding.updatedAt, revision },
    });
  },
  line: ({ id, target, itemId, status, pausedUntil }) =>
    `${id} (${target} on ${itemId}) is ${status}${pausedUntil ? ` until ${pausedUntil}` : ""}`,
};

const context: Printer<BindingContext> = {
  noun: "binding",
  show: (value, { out }) => out.value(value, ...value.text.split("\n")),
};

export const attention: Presentation = {
  printers: { Binding: binding, BindingContext: context },
  specials: {
    "attention.createGoal": {
      ...printLine((goal: { binding: Binding }) => binding.line?.(goal.binding) ?? ""),
      whenMissing: "create",
    },
    "attention.prune": printLine(({ count }: Affected) => `Pruned ${counted(count, "binding")}.`),
  },
};
