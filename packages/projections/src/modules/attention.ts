import {
  AttentionBound,
  AttentionPaused,
  AttentionPruned,
  AttentionResumed,
  AttentionStopped,
  AttentionSuperseded,
  type Authority,
  authorities,
  type BindingStatus,
  bindingStatuses,
  contextPolicySchema,
  type Event,
  type Mode,
  modes,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable, remove } from "../kernel/define.ts";
import {
  begunBy,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  wakeIndex,
  whole,
} from "./shared.ts";

/** Controls how much a binding's context includes about its item. */
export interface ContextPolicy {
  /** The maximum length of the text, in code points; 4,096 by default and 64 at least. */
  readonly maxChars: number;
  /** Whether the context includes the item's parents; true by default. */
  readonly includeParents: boolean;
}

/** Directs a target, such as an agent, to attend to an item. */
export interface Binding extends Tracked {
  readonly id: string;
  readonly itemId: string;
  readonly target: string;
  readonly mode: Mode;
  readonly authority: Authority;
  readonly context: ContextPolicy;
  readonly status: BindingStatus;
  /** When a timed pause ends. */
  readonly pausedUntil: string | null;
  /** The id of the binding that replaced this one. */
  readonly supersededBy: string | null;
  readonly revision: number;
  /** The `seq` of the event that created the binding. */
  readonly seq: number;
}

export const bindingSchema: z.ZodType<Binding> = titled("Binding", {
  id: text,
  itemId: text,
  target: text,
  mode: z.enum(modes),
  authority: z.enum(authorities),
  context: contextPolicySchema,
  status: z.enum(bindingStatuses),
  pausedUntil: maybeText,
  supersededBy: maybeText,
  revision: whole,
  seq: whole,
  ...trackedShape,
});

const blank: Mutable<Binding> = {
  id: "",
  itemId: "",
  target: "",
  mode: "pursue",
  authority: "add_evidence",
  context: { maxChars: 0, includeParents: true },
  status: "active",
  pausedUntil: null,
  supersededBy: null,
  revision: 1,
  seq: 0,
  ...untracked,
};

const key = (event: Event<{ id: string }>): string => event.data.id;

function move(
  binding: Mutable<Binding>,
  status: BindingStatus,
  event: Event<{ id: string; until?: string | null; lapsedAt?: string }>,
): void {
  binding.status = status;
  binding.pausedUntil = event.data.until ?? null;
  binding.revision += 1;
  binding.updatedAt = event.data.lapsedAt ?? event.at;
}

export const bindings = defineProjection({
  name: "attention",
  version: 1,
  schema: bindingSchema,
  initial: () => blank,
  indexes: {
    status: { by: (binding) => [binding.status, binding.seq], across: "namespaces" },
    target: (binding) => [binding.target, binding.status, binding.seq],
    item: (binding) => [binding.itemId, binding.status, binding.seq],
    ended: ({ status, updatedAt }) =>
      status === "stopped" || status === "superseded" ? [updatedAt] : undefined,
    wake: wakeIndex((binding: Binding) => binding.pausedUntil),
  },
})
  .on(AttentionBound, {
    key,
    reduce: (binding, event) => {
      Object.assign(binding, event.data, begunBy(event), { seq: event.seq });
    },
  })
  .on(AttentionPaused, { key, reduce: (binding, event) => move(binding, "paused", event) })
  .on(AttentionResumed, { key, reduce: (binding, event) => move(binding, "active", event) })
  .on(AttentionStopped, { key, reduce: (binding, event) => move(binding, "stopped", event) })
  .on(AttentionSuperseded, {
    key,
    reduce: (binding, event) => {
      binding.supersededBy = event.data.by;
      move(binding, "superseded", event);
    },
  })
  .on(AttentionPruned, { keys: (event) => event.data.ids, reduce: () => remove });
