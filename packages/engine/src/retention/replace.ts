// Replaces events' data and `meta` in the log, one slice at a time, and updates the built-in rows.

import type { Scope } from "@foldwork/events";
import { rowId } from "@foldwork/projections";
import { readEach } from "../log/read.ts";
import { foldingOf } from "../projections/registry.ts";
import type { CatalogEntry } from "../store/checkpoint-tracker.ts";
import { dropReports } from "../write/report-recorder.ts";
import type { WriteScope } from "../write/write-scope.ts";
import type { EventSelection } from "./copies.ts";
import { isChosen } from "./copies.ts";
import type { Forgetting } from "./forgetting.ts";
import {
  directlyUpdatedProjections,
  otherTables,
  restartConsumers,
  sliceBounds,
} from "./forgetting.ts";
import { replacementOf, withoutMeta } from "./replacement.ts";
import type { Replacement } from "./rewrite.ts";
import { planRedaction } from "./rewrite.ts";
import { RowPatch } from "./row-patch.ts";

/** Runs under the lock before a selection is changed, and may throw to stop. */
type Precondition = (writeScope: WriteScope, selection: EventSelection) => Promise<void>;

/** Redacts the selected events, and returns how many changed. */
export async function redactAll(
  forgetting: Forgetting,
  selections: readonly EventSelection[],
  before?: Precondition,
): Promise<number> {
  const { runtime } = forgetting;
  const cursor = { index: 0, after: 0 };
  let count = 0;
  const slice = async (writeScope: WriteScope): Promise<void> => {
    const { transaction } = writeScope.batch;
    const deadline = performance.now() + sliceBounds.ms;
    const replacements: Replacement[] = [];
    let bytes = 0;
    const isFull = (): boolean =>
      replacements.length >= sliceBounds.events ||
      bytes >= sliceBounds.bytes ||
      performance.now() > deadline;
    const subjects: (Scope & { subject: string })[] = [];
    // The log is rewritten only at the end of the slice, so a second selection of the same stream
    // must wait for the next slice.
    const visited = new Set<string>();
    for (
      let selection = selections[cursor.index];
      selection && !visited.has(rowId(selection, selection.stream));
      selection = isFull() ? undefined : selections[cursor.index]
    ) {
      const { realm, namespace, stream, onlyMeta } = selection;
      visited.add(rowId(selection, stream));
      await before?.(writeScope, selection);
      const patch = new RowPatch(onlyMeta ? [] : directlyUpdatedProjections(runtime));
      let rest = 0;
      const stretch = {
        realm,
        namespace,
        stream,
        after: cursor.after,
        through: transaction.state.head,
        hashes: true,
      };
      for await (const event of readEach(transaction, stretch)) {
        const replacement = !isChosen(event, selection)
          ? undefined
          : onlyMeta
            ? withoutMeta(event)
            : replacementOf(runtime, event);
        patch.add(event, replacement);
        if (replacement) replacements.push(replacement);
        bytes += event.data.length;
        if (!patch.isEmpty || !isFull()) continue;
        rest = event.seq;
        break;
      }
      await patch.apply(writeScope);
      for (const subject of onlyMeta ? [] : new Set([stream, stream.replace(/^(item|run)\//, "")]))
        subjects.push({ realm, namespace, subject });
      cursor.after = rest;
      if (rest === 0) cursor.index++;
    }
    await dropReports(transaction, subjects);
    if (replacements.length === 0) return;
    const types = new Set(replacements.map(({ event }) => event.type));
    const stale: CatalogEntry[] = [];
    for (const entry of otherTables(runtime, transaction))
      if ((await foldingOf(transaction, entry))?.types.some((type) => types.has(type)) ?? true)
        stale.push(entry);
    await restartConsumers(
      transaction,
      replacements.reduce((last, { event }) => Math.max(last, event.seq), 0),
      new Set(replacements.map(({ event }) => event.realm)),
    );
    await forgetting.seal(writeScope, {
      rewrite: await planRedaction(transaction, replacements),
      stale,
    });
    count += replacements.length;
  };
  while (cursor.index < selections.length) await forgetting.slice(slice);
  return count;
}
