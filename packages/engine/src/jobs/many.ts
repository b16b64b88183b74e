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
import { digest, type Item, items, Rows, rowId } from "@foldwork/projections";
import { readCurrent } from "../read/reads.ts";
import { internalWork } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { engineOperation, submitTraced } from "../write/host.ts";
import type { Options } from "../write/options.ts";
import { digestOf } from "../write/work.ts";

/** Which items to retry or cancel. */
export interface ManyFilter
  extends Pick<ItemFilter, "job" | "group" | "labels" | "allNamespaces" | "allRealms">,
    Pick<CommandOptions, "actor" | "meta" | "signal" | "requestId"> {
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
  /** Cancels the live items that match, and aborts their handlers. With the status `failed`, dismisses those. The filter must not be empty. */
  cancelMany(filter: ManyFilter & { readonly reason?: string }): Promise<Affected>;
}

const { retryInput, cancelInput, nextBatch, retryOne, cancelOne } = itemBatches;

export const manyOperations = {
  retryMany: engineOperation({
    name: "items.retryMany",
    kind: "command",
    right: "admin",
    summary: "Reopen the failed items that match, a batch at a time",

    input: retryInput,
    output: affected,
    cli: { examples: ["--job resize --dry-run", "--group team:core"] },
    run: (host, input, options) => inBatches(host, "items.retryMany", input, options, retryOne),
  }),
  cancelMany: engineOperation({
    name: "items.cancelMany",
    kind: "command",
    right: "admin",
    summary: "Cancel the live items that match, a batch at a time",

    input: cancelInput,
    output: affected,
    cli: { examples: ["--job resize --dry-run", "--under release"] },
    run: (host, { reason, status = [...liveStatuses], ...input }, options) =>
      inBatches(host, "items.cancelMany", { ...input, status }, options, (ctx, item) =>
        cancelOne(ctx, item, { reason }),
      ),
  }),
};

/** What one batch did, and where the next begins. */
interface Step {
  readonly count: number;
  readonly after?: string;
  readonly through: string;
}

/** Under a `requestId` each batch records its step, so a repeat follows the same steps and does only those that are left. */
async function inBatches(
  host: Host,
  name: string,
  selection: itemBatches.BulkFilter,
  options: Options,
  change: (ctx: CommandContext, item: Item) => Promise<boolean>,
): Promise<Affected> {
  const { runtime, access } = host;
  if (options.expectedHead !== undefined)
    throw new FoldworkError(
      "invalid_input",
      "expectedHead is for one transaction, and this takes several",
    );
  const changeAll = async (ctx: CommandContext, found: readonly Item[]): Promise<number> => {
    let changed = 0;
    for (const { id, realm, namespace } of found) {
      const scoped = ctx.within({ realm, namespace });
      const item = await scoped.rows.get(items, id);
      if (item && selection.status.includes(item.status) && (await change(scoped, item))) changed++;
    }
    return changed;
  };

  // Each item is processed once, even if it fails again meanwhile. Items created meanwhile are skipped.
  const seen = new Set<string>();
  let last: Step | undefined;
  for (let number = 0; !last || last.after !== undefined; number++) {
    throwIfAborted(options.signal);
    const { count = 0, after } = last ?? {};
    const { rows, next, through } = await readCurrent(runtime, async (source) => {
      const through: string = last?.through ?? source.now;
      return {
        ...(await nextBatch(new Rows(source, access), selection, { after, through })),
        through,
      };
    });
    const found = rows.filter((item) => seen.size < seen.add(rowId(item, item.id)).size);
    const step = (changed: number): Step => ({ count: count + changed, after: next, through });
    const requestId = options.requestId && digest([options.requestId, number]);
    if (selection.dryRun || (found.length === 0 && !requestId)) last = step(found.length);
    else
      last = await submitTraced(host, {
        ...internalWork(name, access, (ctx) => changeAll(ctx, found).then(step), {
          ...options,
          requestId,
        }),
        digest: digestOf(options, () => selection),
      });
  }
  return { count: last.count };
}
