import type { ItemStatus, Json, JsonInput, Lease, LoggedEvent, Priority } from "@foldwork/events";
import type {
  Binding,
  ClaimedItem,
  Edge,
  Evidence,
  Item,
  Page,
  PageOptions,
} from "@foldwork/projections";
import type { RevisionOptions } from "../../kernel/checks.ts";
import type { CommandOptions, Progress } from "../../kernel/command-context.ts";
import type {
  BatchOptions,
  ClaimOptions,
  FailOptions,
  RenewOptions,
  TokenOptions,
} from "../../kernel/lease.ts";
import type { CountOptions, ListOptions, OrderOptions } from "../../kernel/query.ts";
import type { Activity } from "./activity.ts";
import type { ItemContext } from "./context.ts";
import type { Explanation } from "./explain.ts";
import type { Graph } from "./graph.ts";
import type { Origin, Version } from "./import-base.ts";
import type { ImportedItem, ImportReport } from "./import-input.ts";
import type {
  CloseOptions,
  CompletionInput,
  Confirmation,
  HolderOptions,
  ItemPatch,
  NewEvidence,
  NewItem,
} from "./inputs.ts";
import type { ClaimFilter, ReadyFilter } from "./ready.ts";
import type { Changes } from "./recent.ts";
import type { Tree } from "./tree.ts";
import type { SearchFilter } from "./words.ts";

/** Which items to list. */
export interface ItemFilter extends ListOptions, OrderOptions {
  /** The live statuses by default. */
  readonly status?: ItemStatus | readonly ItemStatus[];
  /** Include every status. Ignored if `status` is given. */
  readonly includeFinished?: boolean;
  /** Only items that have all of these labels. */
  readonly labels?: readonly string[];
  readonly owner?: string;
  /** Only live items whose `dueAt` has passed. */
  readonly overdue?: boolean;
  /** Only jobs of this name. */
  readonly job?: string;
  readonly group?: string;
  readonly assignedTo?: string;
  readonly priority?: Priority | readonly Priority[];
  /** Only descendants of this item, at any depth. */
  readonly under?: string;
  /** Only live items that wait for a blocker, of their own or of an ancestor. */
  readonly gated?: boolean;
  /** Only claimed items with no change or new evidence for this long. Renewals do not count. */
  readonly staleMs?: number;
}

/**
 * A namespace's whole work graph at one `seq`. Pass that as a feed's `after` to continue from it.
 */
export interface Snapshot {
  readonly seq: number;
  readonly items: readonly Item[];
  readonly edges: readonly Edge[];
  /** The active and paused bindings. */
  readonly attention: readonly Binding[];
  /** The ids of the ready items, in order. */
  readonly ready: readonly string[];
}

type Skills = Pick<ReadyFilter, "skills" | "owner">;
type Result = Pick<CloseOptions, "output">;

/** Lets a claim wait. */
export interface WaitOptions {
  /**
   * If nothing is ready, wait up to this long for work. Nothing is written while waiting. Not
   * allowed in a transaction.
   */
  readonly waitMs?: number;
}

/** The queries on items. */
export interface ItemQueries {
  /** Returns the item, or `undefined`. */
  get(id: string): Promise<Item | undefined>;
  /** Lists items, sorted by `updatedAt`, then id. */
  list(filter?: ItemFilter): Promise<Page<Item>>;
  /** Lists the items that can be claimed now, by priority, then `createdAt`, then id. */
  ready(filter?: ReadyFilter & Pick<ItemFilter, "priority"> & ListOptions): Promise<Page<Item>>;
  /** Lists the ready items, sorted by how many live items wait for each, directly or not. */
  unblocking(
    filter?: Omit<ReadyFilter, keyof CountOptions> & PageOptions,
  ): Promise<Page<{ readonly item: Item; readonly unblocks: number }>>;
  /** Lists, in order, the longest chain of an item's live descendants that must run in sequence. */
  longestChain(id: string, page?: PageOptions): Promise<Page<Item>>;
  /**
   * Finds items, including finished ones, by their title, description and comments. Each search
   * word must match the start of a word.
   */
  search(words: string, filter?: SearchFilter & PageOptions): Promise<Page<Item>>;
  /**
   * Returns the id that equals `ending`, or else the only id that ends with it, or `undefined`.
   * Throws `conflict` if several match.
   */
  resolve(ending: string): Promise<string | undefined>;
  /** Returns an item's descendants, with counts. */
  tree(id: string, options?: { depth?: number }): Promise<Tree>;
  /** Returns the given items, the items within `depth` edges of them, and the edges among them. */
  around(ids: readonly string[], options?: { depth?: number }): Promise<Graph>;
  /** Returns recent throughput, waiting times, and the ready work that nobody is claiming. */
  activity(options?: { windowMs?: number }): Promise<Activity>;
  /**
   * Returns the items that were created, finished, stuck or newly ready since a `seq` or a time.
   */
  changes(options: { since: number | Date | string; limit?: number }): Promise<Changes>;
  /**
   * Returns what the last import recorded about an item, or `undefined` if nothing was recorded.
   */
  origin(id: string): Promise<Origin | undefined>;
  /**
   * Returns the version that an export must write for an item, so that a later import can tell
   * which changes the file includes.
   */
  version(id: string): Promise<Version>;
  /** Returns every reason why an item is not ready. */
  explain(id: string, claim?: Skills): Promise<Explanation>;
  /** Returns the outputs of an item's completed blockers and children, by id. */
  inputs(id: string): Promise<Record<string, Json>>;
  /** Returns the item with its parents, evidence and inputs, and a text for a prompt. */
  context(id: string): Promise<ItemContext>;
  /** Lists an item's events, oldest first. */
  history(id: string, page?: PageOptions): Promise<Page<LoggedEvent>>;
  /** Lists an item's evidence, oldest first. */
  evidence(id: string, page?: PageOptions & { readonly since?: number }): Promise<Page<Evidence>>;
  /** Counts the items in each status. */
  counts(filter?: CountOptions): Promise<Record<ItemStatus, number>>;
  /** Counts the items that can be claimed now. */
  readyCount(filter?: CountOptions & Skills): Promise<number>;
  /** Returns every item and edge of the namespace, read at one `seq`. */
  snapshot(): Promise<Snapshot>;
}

type Options = RevisionOptions & CommandOptions;

/** The items of the work graph. A command that changes an item returns the updated item. */
export interface Items extends ItemQueries {
  /** Creates an `open` item, with its edges. */
  create(item: NewItem & CommandOptions, options?: CommandOptions): Promise<Item>;
  /** Creates several items, in order and in one transaction. */
  createMany(items: readonly NewItem[], options?: CommandOptions): Promise<readonly Item[]>;
  /** Patches a live item. `null` clears a field; a patch that changes nothing appends nothing. */
  update(id: string, patch: ItemPatch & Options, options?: Options): Promise<Item>;
  /** Takes a lease on a ready item. */
  claim(id: string, options: ClaimOptions & Skills & Options): Promise<ClaimedItem>;
  /** Takes a lease on the first ready item, or returns `undefined` if none is ready. */
  claimNext(
    options: ClaimOptions & ClaimFilter & WaitOptions & CommandOptions,
  ): Promise<ClaimedItem | undefined>;
  /** Takes a lease on each of the first ready items, in one transaction. */
  claimMany(
    options: BatchOptions & ClaimFilter & WaitOptions & Pick<Lease, "graceMs"> & CommandOptions,
  ): Promise<readonly ClaimedItem[]>;
  /** Extends a lease to at least `leaseMs` from now. */
  renew(id: string, options: RenewOptions & Options): Promise<Item>;
  /** Releases a claimed item without using up an attempt. `delayMs` delays the next claim. */
  release(id: string, options: HolderOptions & { delayMs?: number } & Options): Promise<Item>;
  /** Fails an attempt. The item is retried after a delay, or is `failed` if no attempt is left. */
  fail(id: string, options: FailOptions & Options): Promise<Item>;
  /**
   * Completes a claimed item, or submits it for review if its policy requires. A worker calls this
   * when its handler returns.
   */
  finish(id: string, options: TokenOptions & Result & Options): Promise<Item>;
  /** Submits a claimed item for review. */
  submit(id: string, options: TokenOptions & Result & Options): Promise<Item>;
  /** Records a confirmation. If that meets the policy of an item in review, completes the item. */
  confirm(id: string, confirmation: Confirmation & Options, options?: Options): Promise<Item>;
  /** Tightens a live item's completion policy. */
  escalate(id: string, options: { completion: CompletionInput } & Options): Promise<Item>;
  /** Sends an item in review back to `open`. */
  reject(id: string, options: { reason: string } & Options): Promise<Item>;
  /** Puts a live item on hold, and with `cascade` its live descendants too. */
  block(
    id: string,
    options?: { reason?: string; cascade?: boolean } & HolderOptions & Options,
  ): Promise<Item>;
  /** Unblocks an item and, unless `cascade` is false, the descendants that its block reached. */
  unblock(id: string, options?: { cascade?: boolean } & Options): Promise<Item>;
  /** Finishes a live item. To be completed, the item must not be gated or have a live child. */
  close(id: string, options?: CloseOptions & Options): Promise<Item>;
  /** Reopens a finished item. The items that depend on it wait for it again. */
  reopen(id: string, options?: Options): Promise<Item>;
  /** Gives up on a failed item. It becomes `cancelled`, and is no longer a problem. */
  dismiss(id: string, options?: { reason?: string } & Options): Promise<Item>;
  /** Records evidence about an item, whatever its status. */
  addEvidence(id: string, evidence: NewEvidence, options?: Options): Promise<Evidence>;
  /** Adds evidence of the kind `comment`. */
  comment(id: string, text: string, options?: { author?: string } & Options): Promise<Evidence>;
  /**
   * Adds many items and their edges, in any order, in one transaction. With `update`, also merges
   * changes into existing items.
   */
  import(
    items: readonly ImportedItem[],
    options?: {
      update?: boolean;
      overwrite?: boolean;
      resolve?: "theirs" | "ours";
      otherLines?: readonly { readonly id: string; readonly line: JsonInput }[];
      onProgress?(progress: Progress): void;
    } & CommandOptions,
  ): Promise<ImportReport>;
}
