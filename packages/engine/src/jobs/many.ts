// Retries or cancels many items. These commands take several transactions, so a `tx` does not have
// them.

import type { ItemStatus } from "@foldwork/events";
import { FoldworkError, liveStatuses, throwIfAborted } from "@foldwork/events";
import {
  type Affected,
  affected,
  type CommandContext,
  type CommandOptions,
  type ItemFilter,
  type Items,
  itemBatches,
} from "@foldwork/machines";
import { type Item, items, Rows, rowId } from "@foldwork/projections";
import { readCurrent } from "../read/reads.ts";
import { internalWork } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { engineOperation, submitTraced } from "../write/host.ts";
import type { Options } from "../write/options.ts";

/** Which items to retry or cancel. */
export interface ManyFilter
  extends Pick<ItemFilter, "job" | "group" | "labels" | "allNamespaces" | "allRealms">,
    Pick<CommandOptions, "actor" | "meta" | "signal"> {
  /** Only descendants of this item, at any depth. */
  readonly under?: string;
  readonly status?: ItemStatus | readonly ItemStatus[];
  /** Count the matching items, and change nothing. */
  readonly dryRun?: boolean;
}

/** The item operations, plus the commands that change many items in batches. */
export interface EngineItems extends Items {
  /** Reopens the failed items that match, or with `status` the cancelled ones. */
  retryMany(filter?: ManyFilter): Promise<Affected>;
  /** Cancels the live items that match, and aborts their handlers. The filter must not be empty. */
  cancelMany(filter: ManyFilter & { readonly reason?: string }): Promise<Affected>;
}

const { retryInput, cancelInput, nextBatch, retryOne, cancelOne } = itemBatches;

export const manyOperations = {
  retryMany: engineOperation({
    name: "items.retryMany",
    kind: "command",
    right: "admin",
    summary: "Reopen the failed items that match, a batch at a time",
    inBatches: true,
    input: retryInput,
    output: affected,
    cli: { examples: ["--job resize --dry-run", "--group team:core"] },
    run: (host, input, options) => inBatches(host, input, options, retryOne),
  }),
  cancelMany: engineOperation({
    name: "items.cancelMany",
    kind: "command",
    right: "admin",
    summary: "Cancel the live items that match, a batch at a time",
    inBatches: true,
    input: cancelInput,
    output: affected,
    cli: { examples: ["--job resize --dry-run", "--under release"] },
    run: (host, { reason, status = [...liveStatuses], ...input }, options) =>
      inBatches(host, { ...input, status }, options, (ctx, item) =>
        cancelOne(ctx, item, { reason }),
      ),
  }),
};

async function inBatches(
  host: Host,
  selection: itemBatches.BulkFilter,
  options: Options,
  change: (ctx: CommandContext, item: Item) => Promise<boolean>,
): Promise<Affected> {
  const { runtime, access } = host;
  if (options.requestId !== undefined || options.expectedHead !== undefined) {
    throw new FoldworkError(
      "invalid_input",
      "requestId and expectedHead are for one transaction, and this takes several",
    );
  }
  const changeAll = async (ctx: CommandContext, found: readonly Item[]): Promise<number> => {
    let changed = 0;
    for (const { id, realm, namespace } of found) {
      const scoped = ctx.within({ realm, namespace });
      const item = await scoped.rows.get(items, id);
      if (item && selection.status.includes(item.status) && (await change(scoped, item))) changed++;
    }
    return changed;
  };

  let count = 0;
  let after: string | undefined;
  // Each item is processed once, even if it fails again meanwhile. Items created meanwhile are
  // skipped.
  const seen = new Set<string>();
  let through: string | undefined;
  do {
    throwIfAborted(options.signal);
    const { rows, next } = await readCurrent(runtime, (source) => {
      through ??= source.now;
      return nextBatch(new Rows(source, access), selection, { after, through });
    });
    const found = rows.filter((item) => seen.size < seen.add(rowId(item, item.id)).size);
    const work = internalWork("items", access, (ctx) => changeAll(ctx, found), options);
    if (selection.dryRun) count += found.length;
    else if (found.length > 0) count += await submitTraced(host, work);
    after = next;
  } while (after !== undefined);
  return { count };
}
