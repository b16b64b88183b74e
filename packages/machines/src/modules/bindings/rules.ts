import {
  AttentionBound,
  AttentionPaused,
  AttentionResumed,
  AttentionStopped,
  AttentionSuperseded,
  type BindingStatus,
  FoldworkError,
  quote,
} from "@foldwork/events";
import type { Binding } from "@foldwork/projections";
import * as checks from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";

type Facts = Pick<Binding, "id" | "itemId" | "target">;
type Settings = Facts & Pick<Binding, "mode" | "authority" | "context">;

/** Creates a binding. Here and in the other rules, `occupant` is the target's active binding. */
export function bind(settings: Settings, occupant: Binding | undefined): Decision {
  requireFree(occupant);
  const { mode, authority, context } = settings;
  return [AttentionBound.of({ ...facts(settings), mode, authority, context })];
}

export function pause(binding: Binding, until: string | null, now: string): Decision {
  requireStatus(binding, "pause", "active", "paused");
  if (until !== null && until <= now) {
    throw new FoldworkError("invalid_input", `until: ${until} has passed; it is now ${now}`);
  }
  if (binding.status === "paused" && binding.pausedUntil === until) return [];
  return [AttentionPaused.of({ ...facts(binding), until })];
}

export function resume(binding: Binding, occupant: Binding | undefined): Decision {
  requireStatus(binding, "resume", "paused");
  requireFree(occupant);
  return [AttentionResumed.of(facts(binding))];
}

/**
 * Ends a timed pause that has expired: the binding resumes, or stays paused if its target has
 * another active binding. Returns the event, and the row that the event will produce.
 */
export function lapse(
  binding: Binding,
  targetTaken: boolean,
): { decision: Decision; after: Binding } {
  const lapsedAt = binding.pausedUntil ?? binding.updatedAt;
  const data = { ...facts(binding), lapsedAt };
  const status = targetTaken ? "paused" : "active";
  return {
    decision: [
      targetTaken ? AttentionPaused.of({ ...data, until: null }) : AttentionResumed.of(data),
    ],
    after: Object.freeze({
      ...binding,
      status,
      pausedUntil: null,
      revision: binding.revision + 1,
      updatedAt: lapsedAt,
    }),
  };
}

export function reassign(
  binding: Binding,
  next: Pick<Binding, "id" | "target">,
  occupant: Binding | undefined,
): Decision {
  requireStatus(binding, "reassign", "active", "paused");
  return [
    AttentionSuperseded.of({ ...facts(binding), by: next.id }),
    ...bind({ ...binding, ...next }, occupant?.id === binding.id ? undefined : occupant),
  ];
}

export function stop(binding: Binding): Decision {
  requireStatus(binding, "stop", "active", "paused");
  return [AttentionStopped.of(facts(binding))];
}

export function name({ id }: Pick<Binding, "id">): string {
  return `binding ${quote(id)}`;
}

function facts({ id, itemId, target }: Facts): Facts {
  return { id, itemId, target };
}

function requireFree(occupant: Binding | undefined): void {
  if (!occupant) return;
  throw new FoldworkError(
    "conflict",
    `${quote(occupant.target)} already has the active ${name(occupant)}, on item ${quote(occupant.itemId)}; pause, reassign or stop that first`,
    { id: occupant.id, itemId: occupant.itemId, target: occupant.target },
  );
}

function requireStatus(binding: Binding, action: string, ...allowed: BindingStatus[]): void {
  checks.requireStatus(name(binding), binding.status, action, ...allowed);
}
