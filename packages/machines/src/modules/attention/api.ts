import type { Authority, BindingStatus, Mode } from "@foldwork/events";
import type { Binding, ContextPolicy, Item, Page } from "@foldwork/projections";
import type { RevisionOptions } from "../../kernel/checks.ts";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type { Affected, PruneOptions } from "../../kernel/prune.ts";
import type { ListOptions } from "../../kernel/query.ts";
import type { NewItem } from "../items/inputs.ts";
import type { BindingHandle } from "./act.ts";
import type { BindingContext } from "./context.ts";

/** Which bindings to list. */
export interface BindingFilter extends ListOptions {
  readonly target?: string;
  readonly itemId?: string;
  /** Every status by default. */
  readonly status?: BindingStatus | readonly BindingStatus[];
}

/** The queries on attention. An expired pause shows as ended, even before that is recorded. */
export interface AttentionQueries {
  /** The binding, or `undefined`. */
  get(id: string): Promise<Binding | undefined>;
  /** Bindings, oldest first. */
  list(filter?: BindingFilter): Promise<Page<Binding>>;
  /** The item, its parents, its evidence, the binding's rights and a text for a prompt. */
  context(id: string): Promise<BindingContext>;
}

type Options = RevisionOptions & CommandOptions;

/** The settings of a new binding. */
export interface NewBinding {
  /** A UUIDv7 by default. */
  readonly id?: string;
  /** The target, as `kind:id`. A target has at most one active binding in a namespace. */
  readonly target: string;
  /** `pursue` by default. */
  readonly mode?: Mode;
  /** `add_evidence` by default. */
  readonly authority?: Authority;
  readonly context?: Partial<ContextPolicy>;
}

/** The commands and queries on bindings, which say which target attends to which item. */
export interface Attention extends AttentionQueries {
  /** Creates an item and its binding atomically. */
  createGoal(
    goal: NewBinding & { item: NewItem } & CommandOptions,
    options?: CommandOptions,
  ): Promise<{ readonly item: Item; readonly binding: Binding }>;
  /** Binds a target to a live item. */
  bind(
    binding: NewBinding & { itemId: string } & CommandOptions,
    options?: CommandOptions,
  ): Promise<Binding>;
  /** Pauses a binding, which frees its target, indefinitely or `until` a time. */
  pause(id: string, options?: { until?: Date | string | null } & Options): Promise<Binding>;
  /** Makes a paused binding active, if its target is free. */
  resume(id: string, options?: Options): Promise<Binding>;
  /** Supersedes a binding, and returns a new one with the same settings for this target. */
  reassign(id: string, options: { target: string } & Options): Promise<Binding>;
  /** Ends a binding. */
  stop(id: string, options?: Options): Promise<Binding>;
  /** Removes the rows of superseded and stopped bindings. */
  prune(options?: PruneOptions & CommandOptions): Promise<Affected>;
  /** Records the timed pauses that have expired. An item worker does this too. */
  tick(options?: CommandOptions): Promise<Affected>;
  /** A handle that can do only what the binding allows. */
  act(id: string): BindingHandle;
}
