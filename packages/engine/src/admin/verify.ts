import { hasCode, validateNow } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { definitionOf, itemWords } from "@foldwork/projections";
import { Chain } from "../log/chain.ts";
import { forgottenIn } from "../log/forgotten.ts";
import { readLinks } from "../log/stubs.ts";
import { isLiveProjection, liveEntry } from "../projections/registry.ts";
import { pastHead } from "../projections/table-set.ts";
import type { Runtime } from "../runtime.ts";
import { damagedCheckpoint } from "../store/consumer-row.ts";
import type { CatalogEntry, Scratch, State, StoreSnapshot, StubbedLog } from "../store/port.ts";
import type { Difference } from "./compare.ts";
import { differencesOf } from "./compare.ts";
import { longOptions, progressIn, runLong } from "./long.ts";
import { MisfitCounter } from "./misfits.ts";
import type { Comparison } from "./scratch-fold.ts";
import { compareWithLog, ScratchFold } from "./scratch-fold.ts";

/** What `verify` found. */
export interface VerifyReport {
  readonly ok: boolean;
  /** The head at which the store was compared. */
  readonly seq: number;
  /** The first 1,000 differences found. */
  readonly differences: readonly Difference[];
  /**
   * The stored projections that were not checked, because this engine lacks their definition or
   * they await a rebuild after a redaction, compaction or erasure. One with a typed table is also
   * listed until it has been built.
   */
  readonly unchecked: readonly { readonly name: string; readonly version: number }[];
  /**
   * How many gaps the log has, and how many events were removed and redacted. Absent if nothing was
   * ever forgotten.
   */
  readonly forgotten?: {
    readonly gaps: number;
    readonly removed: number;
    readonly redacted: number;
  };
}

const maxDifferences = 1000;

export async function verify(runtime: Runtime, given: unknown = {}): Promise<VerifyReport> {
  const options = validateNow(longOptions, given, "verify");
  const { connection } = runtime;
  return runLong(runtime, options.signal, async (signal) => {
    const head = await connection.head();
    const damage: string[] = [];
    for await (const problem of connection.findCorruption?.(head) ?? []) {
      signal.throwIfAborted();
      damage.push(problem);
    }
    // Progress counts one third each for the chain, the replay and the comparison.
    const report = progressIn(3, head, { signal, onProgress: options.onProgress });
    return compareWithLog(connection, (scratch) => new Verifier(runtime, scratch, report, damage));
  });
}

class Verifier implements Comparison<VerifyReport> {
  readonly #runtime: Runtime;
  readonly #definitions: readonly Definition[];
  readonly #fold: ScratchFold;
  readonly #misfits: MisfitCounter;
  readonly #report: (third: number, seq: number) => void;
  readonly #chain = new Chain();
  #chainedThrough = 0;
  readonly #differences: Difference[] = [];

  /** `damage` is what the store has found wrong with its own structures. */
  constructor(
    runtime: Runtime,
    scratch: Scratch,
    report: (third: number, seq: number) => void,
    damage: readonly string[],
  ) {
    this.#runtime = runtime;
    this.#definitions = [...runtime.projectionRegistry.all, definitionOf(itemWords)];
    this.#fold = new ScratchFold(scratch, { onPage: (seq) => report(1, seq) });
    this.#misfits = new MisfitCounter(runtime.eventRegistry);
    this.#report = report;
    for (const message of damage) this.#add({ kind: "log", message });
  }

  /** Checks the chain and the events up to the head, and replays each table up to its stored checkpoint. */
  async advance(log: StubbedLog, state: State): Promise<void> {
    for await (const page of readLinks(log, this.#chainedThrough, state.head)) {
      for (const link of page.links) {
        const message = this.#chain.add(link);
        if (message)
          this.#add({ kind: "log", seq: "seq" in link ? link.seq : link.first, message });
      }
      await this.#misfits.check(
        log,
        page.links.filter((link) => "seq" in link),
      );
      this.#chainedThrough = page.through;
      this.#report(0, page.through);
    }
    const tables = this.#tablesIn(state).filter(({ entry }) => entry.checkpoint <= state.head);
    await this.#fold.advance(
      log,
      tables.map(({ definition, entry }) => [definition, entry.checkpoint]),
    );
  }

  async finish(snapshot: StoreSnapshot): Promise<VerifyReport> {
    const { head, catalog } = snapshot.state;
    const message = this.#chain.end();
    if (message) this.#add({ kind: "log", seq: head, message });
    for (const { error, count, seqs } of this.#misfits.found) {
      const others = count > 1 ? ` (and ${count - 1} more of that type)` : "";
      this.#add({ kind: "event", seq: seqs[0], message: error.message + others });
    }
    for (const row of await snapshot.consumers()) {
      const { realm, namespace, isDamaged } = row;
      if (isDamaged)
        this.#add({ kind: "consumer", realm, namespace, message: damagedCheckpoint(row).message });
    }
    const tables = this.#tablesIn(snapshot.state);
    for (const [done, { definition, entry }] of tables.entries()) {
      await this.#compare(snapshot, definition, entry);
      this.#report(2, Math.floor((head * (done + 1)) / tables.length));
    }
    const unbuilt = [...this.#runtime.tables.targets.keys()].filter(
      (one) => !liveEntry(catalog, one),
    );
    const unchecked = [
      ...catalog.filter(
        (entry) => isLiveProjection(entry) && !tables.some((table) => table.entry === entry),
      ),
      ...unbuilt,
    ].map(({ name, version }) => ({ name, version }));
    return {
      ok: this.#differences.length === 0,
      seq: head,
      differences: this.#differences,
      unchecked,
      ...(this.#chain.seal && { forgotten: this.#chain.forgotten }),
    };
  }

  #tablesIn(state: State): { definition: Definition; entry: CatalogEntry }[] {
    return this.#definitions.flatMap((definition) => {
      const entry = liveEntry(state.catalog, definition);
      return entry && !forgottenIn(state).stale.includes(entry.id) ? { definition, entry } : [];
    });
  }

  async #compare(
    snapshot: StoreSnapshot,
    definition: Definition,
    entry: CatalogEntry,
  ): Promise<void> {
    const fail = (message: string, seq?: number): void =>
      void this.#add({ kind: "table", projection: definition.name, seq, message });
    if (entry.checkpoint > snapshot.state.head)
      return fail(pastHead(entry, snapshot.state.head).message);
    const halt = this.#fold.halts.get(definition);
    if (halt) return fail(halt.error.message, halt.seq);
    try {
      for await (const difference of differencesOf(
        this.#runtime,
        snapshot,
        definition,
        entry,
        await this.#fold.rowsOf(definition),
      ))
        if (!this.#add(difference)) return;
    } catch (error) {
      if (!hasCode(error, "corrupt")) throw error;
      fail(error.message);
    }
  }

  /** Records a difference, up to the maximum. Returns whether there is room for more. */
  #add(difference: Difference): boolean {
    return (
      this.#differences.length < maxDifferences &&
      this.#differences.push(difference) < maxDifferences
    );
  }
}
