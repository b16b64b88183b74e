import { hasCode, validateNow } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { Chain } from "../log/chain.ts";
import { forgottenIn } from "../log/forgotten.ts";
import { readLinks } from "../log/stubs.ts";
import { isLiveProjection, isSame, liveEntry } from "../projections/registry.ts";
import { Halt, replay } from "../projections/replay.ts";
import { scratchTable, type Table } from "../projections/table.ts";
import { pastHead } from "../projections/table-set.ts";
import type { Runtime } from "../runtime.ts";
import type {
  CatalogEntry,
  Log,
  Scratch,
  State,
  StoreSnapshot,
  StubbedLog,
} from "../store/port.ts";
import { compareTables, compareTarget, type Difference } from "./compare.ts";
import { longOptions, runLong } from "./long.ts";

/** What `verify` found. */
export interface VerifyReport {
  readonly ok: boolean;
  /** The head at which the store was compared. */
  readonly seq: number;
  /** The first 1,000 differences found. */
  readonly differences: readonly Difference[];
  /**
   * The stored projections that were not checked, because this engine lacks their definition or
   * they await a rebuild after a redaction, compaction or erasure.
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
    const scratch = await connection.scratch();
    try {
      const early = await connection.read(async ({ state }) => state);
      // Progress counts one third each for the chain, the replay and the comparison.
      const total = early.head * 3;
      let done = 0;
      const report = (third: number, seq: number): void => {
        signal.throwIfAborted();
        // The first two phases run again for events committed meanwhile. Progress must not go back.
        done = Math.max(done, early.head * third + Math.min(seq, early.head));
        options.onProgress?.({ done, total });
      };
      // Do most of the work outside a snapshot, since a long one keeps the store from reclaiming
      // space.
      const ahead = new Verifier(runtime, scratch, report);
      await ahead.advance(connection, early);
      const problems: string[] = [];
      for await (const problem of connection.findCorruption?.(early.head) ?? [])
        problems.push(problem);
      return await connection.read((snapshot) => {
        // If events were removed or redacted meanwhile, start over inside the snapshot, which
        // further changes cannot affect.
        const isCurrent = forgottenIn(snapshot.state).seq === forgottenIn(early).seq;
        const check = isCurrent ? ahead : new Verifier(runtime, scratch, report);
        for (const problem of problems) check.damaged(problem);
        return check.finish(snapshot);
      }, "long");
    } finally {
      await scratch.close();
    }
  });
}

class Verifier {
  readonly #runtime: Runtime;
  readonly #definitions: readonly Definition[];
  readonly #scratch: Scratch;
  readonly #report: (third: number, seq: number) => void;
  readonly #chain = new Chain();
  #chainedThrough = 0;
  readonly #tables = new Map<Definition, Table>();
  readonly #failed = new Set<Definition>();
  readonly #differences: Difference[] = [];

  constructor(runtime: Runtime, scratch: Scratch, report: (third: number, seq: number) => void) {
    this.#runtime = runtime;
    this.#definitions = runtime.projectionRegistry.all;
    this.#scratch = scratch;
    this.#report = report;
  }

  /** Checks the chain up to the head, and replays each table up to its stored checkpoint. */
  async advance(log: StubbedLog, state: State): Promise<void> {
    for await (const page of readLinks(log, this.#chainedThrough, state.head)) {
      for (const link of page.links) {
        const message = this.#chain.add(link);
        if (message)
          this.#add({ kind: "log", seq: "seq" in link ? link.seq : link.first, message });
      }
      this.#chainedThrough = page.through;
      this.#report(0, page.through);
    }
    const targets = await this.#targets(state);
    for (const checkpoint of new Set(targets.map(({ entry }) => entry.checkpoint))) {
      const tables = targets
        .filter(({ entry }) => entry.checkpoint === checkpoint)
        .map(({ table }) => table);
      await this.#replay(log, tables, checkpoint);
    }
  }

  damaged(problem: string): void {
    this.#add({ kind: "log", message: problem });
  }

  async finish(snapshot: StoreSnapshot): Promise<VerifyReport> {
    const { head, catalog } = snapshot.state;
    await this.advance(snapshot, snapshot.state);
    const message = this.#chain.end();
    if (message) this.#add({ kind: "log", seq: head, message });
    const targets = await this.#targets(snapshot.state);
    for (const [done, { entry, table }] of targets.entries()) {
      await this.#compare(snapshot, entry, table);
      this.#report(2, Math.floor((head * (done + 1)) / targets.length));
    }
    const unchecked = catalog
      .filter(
        (entry) =>
          isLiveProjection(entry) &&
          (forgottenIn(snapshot.state).stale.includes(entry.id) ||
            !this.#definitions.some((definition) => isSame(entry, definition))),
      )
      .map(({ name, version }) => ({ name, version }));
    return {
      ok: this.#differences.length === 0,
      seq: head,
      differences: this.#differences,
      unchecked,
      ...(this.#chain.seal && { forgotten: this.#chain.forgotten }),
    };
  }

  async #targets(state: State): Promise<{ entry: CatalogEntry; table: Table }[]> {
    const { catalog, head } = state;
    const targets = [];
    for (const definition of this.#definitions) {
      const entry = liveEntry(catalog, definition);
      if (entry && entry.checkpoint > head) this.#fail(definition, pastHead(entry, head).message);
      if (!entry || this.#failed.has(definition) || forgottenIn(state).stale.includes(entry.id))
        continue;
      let table = this.#tables.get(definition);
      if (!table || table.checkpoint > entry.checkpoint)
        table = await scratchTable(this.#scratch, definition);
      this.#tables.set(definition, table);
      targets.push({ entry, table });
    }
    return targets;
  }

  async #replay(log: Log, tables: readonly Table[], through: number): Promise<void> {
    try {
      await replay(log, tables, through, { onPage: (seq) => this.#report(1, seq) });
    } catch (error) {
      if (!(error instanceof Halt)) throw error;
      this.#fail(error.table.definition, error.error.message, error.seq);
      await this.#replay(
        log,
        tables.filter((table) => table !== error.table),
        through,
      );
    }
  }

  async #compare(snapshot: StoreSnapshot, entry: CatalogEntry, table: Table): Promise<void> {
    await table.flush();
    try {
      for await (const difference of compareTables(
        entry.name,
        table.openStore(),
        snapshot.table(entry),
      )) {
        if (!this.#add(difference)) return;
      }
      const { connection, tables } = this.#runtime;
      const target = tables.targets.get(table.definition);
      for await (const difference of target
        ? compareTarget(connection, snapshot, target, entry, table.openStore())
        : []) {
        if (!this.#add(difference)) return;
      }
    } catch (error) {
      if (!hasCode(error, "corrupt")) throw error;
      this.#fail(table.definition, error.message);
    }
  }

  #fail(definition: Definition, message: string, seq?: number): void {
    if (!this.#failed.has(definition))
      this.#add({ kind: "table", projection: definition.name, seq, message });
    this.#failed.add(definition);
  }

  /** Records a difference, up to the maximum. Returns whether there is room for more. */
  #add(difference: Difference): boolean {
    return (
      this.#differences.length < maxDifferences &&
      this.#differences.push(difference) < maxDifferences
    );
  }
}
