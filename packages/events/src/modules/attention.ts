import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";

export const modes = ["pursue", "coordinate", "review", "falsify", "judge", "observe"] as const;
export const authorities = [
  "add_evidence",
  "request_closure",
  "close_own_review_item",
  "close_if_policy_allows",
] as const;
export const bindingStatuses = ["active", "paused", "superseded", "stopped"] as const;

/** What a binding's target is expected to do with its item. */
export type Mode = (typeof modes)[number];
/** How much a binding's target may do toward closing its item. */
export type Authority = (typeof authorities)[number];
/** A binding's status. `superseded` and `stopped` are final. */
export type BindingStatus = (typeof bindingStatuses)[number];

export const bindingStream = (id: string): string => `attention/${id}`;
const stream = ({ id }: { id: string }): string => bindingStream(id);

const facts = z.object({ id: z.string(), itemId: z.string(), target: z.string() });
/** When a timed pause expired. Set only on an event that the expiry caused. */
const lapsedAt = z.string().optional();

export const contextPolicySchema = z.object({ maxChars: z.number(), includeParents: z.boolean() });

/** A target was bound to an item. */
export const AttentionBound = defineEvent({
  type: "attention.bound",
  schema: facts.extend({
    mode: z.enum(modes),
    authority: z.enum(authorities),
    context: contextPolicySchema,
  }),
  stream,
});

/** A binding was paused, or its timed pause expired while its target had another active binding. */
export const AttentionPaused = defineEvent({
  type: "attention.paused",
  schema: facts.extend({ until: z.string().nullable(), lapsedAt }),
  stream,
});

/** A paused binding is active again. */
export const AttentionResumed = defineEvent({
  type: "attention.resumed",
  schema: facts.extend({ lapsedAt }),
  stream,
});

/** A binding was reassigned. `by` is the id of the binding that replaces it. */
export const AttentionSuperseded = defineEvent({
  type: "attention.superseded",
  schema: facts.extend({ by: z.string() }),
  stream,
});

/** A binding was stopped, or its item finished. */
export const AttentionStopped = defineEvent({ type: "attention.stopped", schema: facts, stream });

/** The rows of ended bindings were removed. */
export const AttentionPruned = defineEvent({
  type: "attention.pruned",
  schema: z.object({ ids: z.array(z.string()).readonly() }),
  stream: () => "attention",
});
