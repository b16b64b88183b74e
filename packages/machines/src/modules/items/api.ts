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
  /** The live ones by default. */
  readonly status?: ItemStatus | readonly ItemStatus[];
  /** Without `status`: every status. */
  readonly includeFinished?: boolean;
  /** Only items that have all of these. */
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
  /** Only claimed items that have had no change or evidence for so long. A renewal is neither. */
  readonly staleMs?: number;
}

/** A namespace's whole work graph at one `seq`. A feed `after` that carries on from it. */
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
  /** With nothing to take, wait so long for work. Nothing is written meanwhile. Not in a transaction. */
  readonly waitMs?: number;
}

/** The queries on items. */
export interface ItemQueries {
  /** The item, or `undefined`. */
  get(id: string): Promise<Item | undefined>;
  /** Items by `updatedAt`, then id. */
  list(filter?: ItemFilter): Promise<Page<Item>>;
  /** The items that can be claimed now, by priority, then `createdAt`, then id. */
  ready(filter?: ReadyFilter & Pick<ItemFilter, "priority"> & ListOptions): Promise<Page<Item>>;
  /** The ready items, by how many live ones wait for each, at any distance. */
  unblocking(
    filter?: Omit<ReadyFilter, keyof CountOptions> & PageOptions,
  ): Promise<Page<{ readonly item: Item; readonly unblocks: number }>>;
  /** The most live descendants of an item that must be done one after another, in that order. */
  longestChain(id: string, page?: PageOptions): Promise<Page<Item>>;
  /** The items, finished ones too, in whose title, description or comments each word begins a word. */
  search(words: string, filter?: SearchFilter & PageOptions): Promise<Page<Item>>;
  /** The id of the one item whose id ends so, or `undefined`. Several are a `conflict`. */
  resolve(ending: string): Promise<string | undefined>;
  /** An item's descendants, with counts. */
  tree(id: string, options?: { depth?: number }): Promise<Tree>;
  /** These items, those within `depth` edges of them, and the edges among them all. */
  around(ids: readonly string[], options?: { depth?: number }): Promise<Graph>;
  /** How much was finished lately, how long it had waited, and what is ready but not being taken. */
  activity(options?: { windowMs?: number }): Promise<Activity>;
  /** What was made, finished, stuck or newly ready after a `seq`, or from a time on. */
  changes(options: { since: number | Date | string; limit?: number }): Promise<Changes>;
  /** What the last import said of an item, or `undefined` if it left no such record. */
  origin(id: string): Promise<Origin | undefined>;
  /** What an export must say of an item, so that a later import can tell which changes the file has seen. */
  version(id: string): Promise<Version>;
  /** Every reason why an item is not ready. */
  explain(id: string, claim?: Skills): Promise<Explanation>;
  /** The outputs of an item's completed blockers and children, by their ids. */
  inputs(id: string): Promise<Record<string, Json>>;
  /** The item with its parents, evidence and inputs, and a text for a prompt. */
  context(id: string): Promise<ItemContext>;
  /** An item's events, oldest first. */
  history(id: string, page?: PageOptions): Promise<Page<LoggedEvent>>;
  /** An item's evidence, oldest first. */
  evidence(id: string, page?: PageOptions & { readonly since?: number }): Promise<Page<Evidence>>;
  /** How many items have each status. */
  counts(filter?: CountOptions): Promise<Record<ItemStatus, number>>;
  /** How many items can be claimed now. */
  readyCount(filter?: CountOptions & Skills): Promise<number>;
  /** Every item and edge of the namespace, read at one `seq`. */
  snapshot(): Promise<Snapshot>;
}

type Options = RevisionOptions & CommandOptions;

/** The items of the work graph. Each command returns the item as it then stands. */
export interface Items extends ItemQueries {
  /** Makes an `open` item, with its edges. */
  create(item: NewItem & CommandOptions, options?: CommandOptions): Promise<Item>;
  /** Makes several items, in order and in one transaction. */
  createMany(items: readonly NewItem[], options?: CommandOptions): Promise<readonly Item[]>;
  /** Patches a live item. `null` clears a field; a patch that changes nothing appends nothing. */
  update(id: string, patch: ItemPatch & Options, options?: Options): Promise<Item>;
  /** Takes a lease on a ready item. */
  claim(id: string, options: ClaimOptions & Skills & Options): Promise<ClaimedItem>;
  /** Takes a lease on the first ready item, or gives `undefined`. */
  claimNext(
    options: ClaimOptions & ClaimFilter & WaitOptions & CommandOptions,
  ): Promise<ClaimedItem | undefined>;
  /** Takes a lease on each of the first ready items, in one transaction. */
  claimMany(
    options: BatchOptions & ClaimFilter & WaitOptions & Pick<Lease, "graceMs"> & CommandOptions,
  ): Promise<readonly ClaimedItem[]>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(id: string, options: RenewOptions & Options): Promise<Item>;
  /** Gives a claimed item back, and with `delayMs` puts it off. It does not use up an attempt. */
  release(id: string, options: HolderOptions & { delayMs?: number } & Options): Promise<Item>;
  /** Ends an attempt: `open` after the retry delay, or `failed` when no attempt is left. */
  fail(id: string, options: FailOptions & Options): Promise<Item>;
  /** What a worker does when its handler returns: completes the item, or submits it for review. */
  finish(id: string, options: TokenOptions & Result & Options): Promise<Item>;
  /** Hands a claimed item in for review. */
  submit(id: string, options: TokenOptions & Result & Options): Promise<Item>;
  /** Records a confirmation. The one that meets the policy of an item in review also completes it. */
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
  /** Lifts a hold, also from the descendants that it reached, unless `cascade` is false. */
  unblock(id: string, options?: { cascade?: boolean } & Options): Promise<Item>;
  /** Finishes a live item. To complete, it must not be gated or have a live child. */
  close(id: string, options?: CloseOptions & Options): Promise<Item>;
  /** Makes a finished item `open`. What waits on it waits again. */
  reopen(id: string, options?: Options): Promise<Item>;
  /** Puts something on record about an item, whatever its status. */
  addEvidence(id: string, evidence: NewEvidence, options?: Options): Promise<Evidence>;
  /** Adds evidence of the kind `comment`. */
  comment(id: string, text: string, options?: { author?: string } & Options): Promise<Evidence>;
  /** Adds many items and their edges, in any order, in one transaction. `update` also changes those that are there. */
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
